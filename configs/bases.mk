# The kernels that the series is for, each as the oldest release that it accepts. LTS is the
# default. A base is called by its first two numbers: in BASE=, and as a folder of patches/.
LTS := 6.12.112
MAINLINE := 7.3.0
