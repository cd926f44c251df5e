# SPDX-License-Identifier: GPL-2.0
"""The Makefile's way in: python3 -m brbe TARGET [ARGUMENT]. Variables come in the environment."""
import os
import sys
from collections.abc import Callable
from pathlib import Path

from . import export, kernel, mail, qemu, rootfs, sources, tree
from .paths import BUILD, REPO
from .series import Series
from .steps import Failure, exit_with, say


def path(variable: str, default: Path | None = None) -> Path:
    if value := os.environ.get(variable):
        return Path(value).expanduser().resolve()
    if default is None:
        raise Failure(f"this target needs {variable}=path")
    return default


def series() -> None:
    mails = mail.write(Series(REPO), sources.linux(), BUILD / "series")
    say(f"[series] {len(mails)} patches are in build/series")


LINUX_TREE, QEMU_TREE = REPO / "trees/linux", REPO / "trees/qemu"
TARGETS: dict[str, Callable[..., int | None]] = {
    "headers": kernel.headers,
    "kernel": kernel.build,
    "kernel-source": kernel.source,
    "kernel-tree": lambda: tree.create(REPO, sources.linux(), path("TREE", LINUX_TREE)),
    "kernel-export": lambda: export.export(REPO, path("TREE", LINUX_TREE)),
    "mutant": lambda: kernel.mutant(path("PATCH")),
    "qemu": qemu.build,
    "qemu-tree": lambda: tree.create(REPO / "qemu", sources.qemu(), path("TREE", QEMU_TREE)),
    "qemu-export": lambda: export.export(REPO / "qemu", path("TREE", QEMU_TREE)),
    "rootfs": rootfs.build,
    "series": series,
}

exit_with(lambda: TARGETS[sys.argv[1]](*sys.argv[2:]))
