# SPDX-License-Identifier: GPL-2.0

# It is built on the kselftests' walks and checker.
build/stress/stress: $(wildcard tests/stress/*.[ch]) build/selftests/run_kselftest.sh
	@mkdir -p $(@D)
	@$(CROSS_COMPILE)gcc -O2 -g -Wall -Werror -D_GNU_SOURCE -isystem build/usr/include \
		-I$(SELFTESTS) -Ibuild/linux/tools/include -o $@ $(filter %.c,$^) \
		$(OBJ)/selftests/kselftest/arm64/brbe/*.o

.PHONY: stress
stress: qemu kernel-debug rootfs build/stress/stress ## Stress the driver under KASAN and lockdep (SEED=n DURATION=seconds)
	@$(PYTHON) tests/stress/run.py
