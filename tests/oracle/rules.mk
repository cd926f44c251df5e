# SPDX-License-Identifier: GPL-2.0
PACKAGES += cpio device-tree-compiler

$(BUILD)/oracle/plugin.so: $(wildcard tests/oracle/plugin/*) tests/oracle/protocol.h | qemu
	@mkdir -p $(@D)
	@gcc -O2 -g -flto -Wall -Werror -shared -fPIC -fvisibility=hidden \
		-isystem $(BUILD)/qemu-src/include/qemu $$(pkgconf --cflags glib-2.0) \
		-o $@ $(filter %.c,$^)

# Position-independent, so that each exec moves the code.
$(BUILD)/oracle/program: $(wildcard tests/oracle/program/*) tests/oracle/protocol.h \
		$(SHARED_HEADERS) | build-packages
	@mkdir -p $(@D)
	@$(CROSS_COMPILE)gcc -O2 -g -Wall -Werror -D_GNU_SOURCE -static-pie -pthread \
		-I$(SELFTESTS) -o $@ $(filter %.c,$^)

.PHONY: oracle test-oracle test-oracle-full
oracle: qemu kernel rootfs $(BUILD)/oracle/plugin.so $(BUILD)/oracle/program
test-oracle: oracle ## Check sampled stacks against a log of what really ran
	@$(QUICK) tests/oracle
test-oracle-full: oracle ## Check ten million stacks in that way (slow)
	@$(SLOW) tests/oracle
