# SPDX-License-Identifier: GPL-2.0
"""Fetches, builds, boots and packages the BRBE series."""
