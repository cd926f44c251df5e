# SPDX-License-Identifier: GPL-2.0
"""The kernels that the series is for, and the one that BASE= chooses."""
import os
import re
import sys
from pathlib import Path

_TABLE = Path(__file__).resolve().parents[2] / "configs/bases.mk"
OLDEST_SUBLEVEL = {base: int(sublevel) for base, sublevel
                   in re.findall(r"(?m)^\w+ := (\d+\.\d+)\.(\d+)$", _TABLE.read_text())}
LTS, MAINLINE = BASES = tuple(OLDEST_SUBLEVEL)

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
