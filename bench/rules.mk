# SPDX-License-Identifier: GPL-2.0

$(BUILD)/bench/workload: $(wildcard bench/guest/*.[chS]) bench/marks.h $(SHARED_HEADERS) | build-packages
	@mkdir -p $(@D)
	@$(CROSS_COMPILE)gcc -O2 -g -Wall -Werror -D_GNU_SOURCE -static -pthread -I$(SELFTESTS) \
		-o $@ $(filter %.c %.S,$^)

$(BUILD)/bench/plugin.so: bench/plugin.c bench/marks.h | qemu
	@mkdir -p $(@D)
	@gcc -O2 -g -Wall -Werror -shared -fPIC -isystem $(BUILD)/qemu-src/include/qemu \
		$$(pkgconf --cflags glib-2.0) -o $@ $<

$(BUILD)/bench/record $(BUILD)/bench/redis: $(BUILD)/bench/%: bench/guest/%
	@install -D $< $@

.PHONY: bench bench-tools bench-emulator
bench-tools: qemu rootfs $(addprefix $(BUILD)/bench/,workload record redis plugin.so)
bench: $(if $(ON_MAINLINE),,kernel-unpatched)
bench: bench-tools kernel kernel-mainline ## Measure costs beside mainline and the unpatched kernel (ONLY=rows)
	@$(PYTHON) bench/run.py $${ONLY:+"--row=$$ONLY"}
	$(if $(ONLY),,@$(MAKE) bench-emulator)
bench-emulator: profile-parts ## Measure brbe-profile's CPU time beside qemu-user's
	@$(PYTHON) bench/emulator.py
