# SPDX-License-Identifier: GPL-2.0
"""Where things are."""
import os
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
BUILD = REPO / "build"
CONFIGS = REPO / "configs"
CACHE = Path(os.environ.get("BRBE_CACHE") or "~/.cache/linux-brbe").expanduser().resolve()


def from_variable(name: str) -> Path | None:
    """The path that the user gave to make as NAME=path."""
    value = os.environ.get(name)
    return Path(value).expanduser().resolve() if value else None
