# SPDX-License-Identifier: GPL-2.0
PACKAGES += qemu-user procps

.PHONY: test-profile test-profile-full
test-profile: profile-parts ## Test brbe-profile, beside qemu-user
	@$(QUICK) tests/profile
test-profile-full: profile-parts ## Also its Debian package (slow)
	@$(PYTEST) tests/profile
