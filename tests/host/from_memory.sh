#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# from_memory.sh COMMAND: run a selftest that suspends the emulated machine.
# 9p does not survive that, and every file is on 9p. So run from a copy in memory, and write
# to the console.
set -e
mkdir /tmp/root
cd /tmp/root
mkdir lib sys dev
mount --bind /sys sys
mount --bind /dev dev
cp /mnt/arm64/brbe_power /usr/bin/busybox .
cp /lib/ld-linux-aarch64.so.1 /lib/aarch64-linux-gnu/libc.so.6 \
	/lib/aarch64-linux-gnu/libresolv.so.2 lib
echo 0 >/run/job/status
exec chroot . ./busybox sh -c "$1; ./busybox poweroff -nf" >/dev/console 2>&1
