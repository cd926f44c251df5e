# The kernels that the series is for, as the releases that it was last tested on. LTS is the
# default. A base is called by its first two numbers: in BASE=, and as a folder of patches/.
LTS := 6.12.122
MAINLINE := 7.3.8

# Earlier releases of LTS lack changes to perf's sched_task().
OLDEST_SUBLEVEL := 112
