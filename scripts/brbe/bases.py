# SPDX-License-Identifier: GPL-2.0
"""The kernels that the series is for, and the one that BASE= chooses."""
import os
import re
import sys
from pathlib import Path

_TABLE = dict(re.findall(r"(?m)^(\w+) := (.+)",
                         (Path(__file__).resolve().parents[2] / "configs/bases.mk").read_text()))
# The release of each base that the series was last tested on.
TESTED = {_TABLE[name].rpartition(".")[0]: _TABLE[name] for name in ("LTS", "MAINLINE")}
TESTED_QEMU = _TABLE["QEMU_RELEASE"]
LTS, MAINLINE = BASES = tuple(TESTED)
OLDEST_SUBLEVEL = {LTS: int(_TABLE["OLDEST_SUBLEVEL"]), MAINLINE: 0}

BASE = os.environ.get("BASE") or LTS
if BASE not in BASES:
    sys.exit(f"error: BASE must be {LTS} or {MAINLINE}, not {BASE}")


def kvm_folder(base: str) -> str:
    """What KVM's selftests call the architecture."""
    return "arm64" if base == MAINLINE else "aarch64"


def paths_on(base: str, text: str) -> str:
    """Spell each path in the text as that base does. The checkout spells them as LTS does."""
    return re.sub(r"(tools/testing/selftests/kvm/(?:include/|lib/)?)(?:aarch64|arm64)/",
                  rf"\1{kvm_folder(base)}/", text)
