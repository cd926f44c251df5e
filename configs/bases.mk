# The kernels that the series is for, as the releases that it was last tested on. LTS is the
# default. A base is called by its first two numbers: in BASE=, and as a folder of patches/.
LTS := 6.12.123
MAINLINE := 7.3.11

# The release of QEMU that the model was last tested on.
QEMU_RELEASE := 10.0.13

# Earlier releases of LTS lack changes to perf's sched_task().
OLDEST_SUBLEVEL := 112
