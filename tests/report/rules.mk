# SPDX-License-Identifier: GPL-2.0
TESTS += test-report

.PHONY: test-report test-report-full
test-report: qemu kernel rootfs selftests ## Run brbe-report on good, faulty and missing hardware
	@$(PYTHON) tests/report/run.py quick
test-report-full: qemu kernel kernel-mainline rootfs selftests ## Run it on mainline, and on rarer machines (slow)
	@$(PYTHON) tests/report/run.py full
