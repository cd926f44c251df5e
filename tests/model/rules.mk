# SPDX-License-Identifier: GPL-2.0
MODEL_SOURCES := $(wildcard tests/model/*.S tests/model/*.c)

$(BUILD)/model/test.elf: $(MODEL_SOURCES) $(wildcard tests/model/*.h) tests/model/link.ld | build-packages
	@mkdir -p $(@D)
	@$(CROSS_COMPILE)gcc -O1 -Wall -Werror -march=armv8.5-a -mgeneral-regs-only \
		-mstrict-align -ffreestanding -fno-pie -fno-toplevel-reorder -static -nostdlib \
		-Wl,--build-id=none,--no-warn-rwx-segments -T tests/model/link.ld -o $@ $(MODEL_SOURCES)

$(BUILD)/model/test.img: $(BUILD)/model/test.elf
	@$(CROSS_COMPILE)objcopy -O binary $< $@

.PHONY: test-model
test-model: qemu $(BUILD)/model/test.img ## Check the emulator against the architecture, without Linux
	@$(QUICK) tests/model
