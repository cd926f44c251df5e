# SPDX-License-Identifier: GPL-2.0
TESTS += test-warnings
PACKAGES += sparse

.PHONY: test-warnings
test-warnings: kernel ## Compile the series' new files with W=1 and sparse
	@$(PYTHON) tests/warnings/run.py
