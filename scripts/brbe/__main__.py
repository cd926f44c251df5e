# SPDX-License-Identifier: GPL-2.0
"""The Makefile's way in: python3 -m brbe TARGET [ARGUMENT]. Variables come in the environment."""
import sys
from collections.abc import Callable
from pathlib import Path

from . import apply, export, kernel, lint, mail, package, perf, qemu, rootfs, sources, tree
from .cache import locked
from .paths import BUILD, REPO, from_variable
from .series import Series
from .steps import Failure, exit_with, say


def required(variable: str) -> Path:
    if path := from_variable(variable):
        return path
    raise Failure(f"this target needs {variable}=path")


def git_tree(name: str) -> Path:
    return from_variable("TREE") or REPO / "trees" / name


def series() -> None:
    with locked(BUILD / "series"):
        mails = mail.write(Series(REPO), kernel.upstream(), BUILD / "series")
    say(f"[series] {len(mails)} patches are in build/series")


TARGETS: dict[str, Callable[..., int | None]] = {
    "apply": lambda: apply.apply(Series(REPO), required("KERNEL")),
    "deb": lambda: say(f"[deb] {package.deb(from_variable('CONFIG'))}"),
    "dist": lambda: say(f"[dist] {package.dist()}"),
    "headers": kernel.headers,
    "host-perf": perf.for_host,
    "kernel": kernel.build,
    "kernel-export": lambda: export.export(REPO, git_tree("linux")),
    "kernel-source": kernel.source,
    "kernel-tree": lambda: tree.create(REPO, *kernel.unpatched(), git_tree("linux")),
    "lint": lint.run,
    "mutant": lambda: kernel.mutant(required("PATCH")),
    "qemu": qemu.build,
    "qemu-export": lambda: export.export(REPO / "qemu", git_tree("qemu")),
    "qemu-tree": lambda: tree.create(REPO / "qemu", sources.qemu(), {}, git_tree("qemu")),
    "rootfs": rootfs.build,
    "series": series,
}

exit_with(lambda: TARGETS[sys.argv[1]](*sys.argv[2:]))
