# SPDX-License-Identifier: GPL-2.0
TESTS += test-kunit

.PHONY: test-kunit
test-kunit: qemu kernel rootfs ## Run the driver's KUnit suites
	@$(PYTHON) tests/kunit/run.py
