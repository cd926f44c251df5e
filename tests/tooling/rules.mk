# SPDX-License-Identifier: GPL-2.0
TESTS += test-tooling
PACKAGES += python3-pytest quilt sqop

.PHONY: test-tooling
test-tooling: qemu kernel rootfs host-perf ## Test the scripts and make targets
	@$(PYTHON) -m pytest -qq --no-summary -o console_output_style=classic -p no:cacheprovider tests/tooling
