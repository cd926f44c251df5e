# SPDX-License-Identifier: GPL-2.0
# It is built on the libraries of the driver's and of KVM's kselftests.
build/stress/stress: $(wildcard tests/stress/*.[ch] $(KVM_SELFTESTS)/*/aarch64/*) \
		build/selftests/run_kselftest.sh | kvm-selftests
	@mkdir -p $(@D)
	@$(CROSS_COMPILE)gcc -O2 -g -Wall -Werror -D_GNU_SOURCE -DCONFIG_64BIT -fno-PIE -no-pie \
		-fno-strict-aliasing -isystem build/usr/include -I$(SELFTESTS) \
		$(addprefix -Ibuild/linux/,tools/include tools/arch/arm64/include \
			$(addprefix $(KVM_SELFTESTS)/,.. include include/aarch64)) \
		-I$(OBJ)/kvm/tools/arch/arm64/include/generated -o $@ \
		tests/stress/*.c $(SELFTESTS)/snapshot_probe.c $(SELFTESTS)/snapshot_symbols.c \
		$(OBJ)/selftests/kselftest/arm64/brbe/*.o $(OBJ)/kvm/lib/*.o $(OBJ)/kvm/lib/aarch64/*.o

STRESS := qemu kernel-debug rootfs build/stress/stress

.PHONY: stress test-stress
stress: $(STRESS) kernel-kcsan ## Stress the driver under KASAN and KCSAN (SEED=n SEEDS=count)
	@$(ALONE) tests/stress
test-stress: $(STRESS) ## Run one short seed of that, under KASAN
	@$(QUICK) tests/stress
