# SPDX-License-Identifier: GPL-2.0
MATRIX_PACKAGES := sparse clang lld llvm gcc-arm-linux-gnueabihf python3-sphinx python3-yaml quilt

.PHONY: matrix
matrix: qemu kernel headers rootfs ## Check other configs, each patch, other trees, packages (slow; ONLY=regex)
	@scripts/install-packages $(MATRIX_PACKAGES) $(DEB_PACKAGES)
	@PYTHONPATH="$$PYTHONPATH:tests/tools" $(PYTHON) tests/matrix/run.py "$$ONLY"
