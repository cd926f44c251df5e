# SPDX-License-Identifier: GPL-2.0
"""Upstream's source trees and tools, fetched once. Nothing may write to them."""
from pathlib import Path

from . import usertree
from .apt import Apt, own_suite
from .bases import BASE, MAINLINE
from .cache import digest, once
from .steps import Failure, step


def with_updates(suite: str) -> tuple[str, str]:
    return suite, f"{suite}-security"


def _unpack_linux(base: str, work: Path, *suites: str) -> Path:
    apt, package = Apt(work, *suites), f"linux-source-{base}"
    if package not in (offered := sorted(apt.names("linux-source-"))):
        raise Failure(f"Debian's {suites[0]} no longer has {package}; it has "
                      f"{', '.join(offered) or 'no other'}. Fetch linux-{base}.y.tar.xz from "
                      f"kernel.org, and name it or its tree with SOURCE=path")
    root = apt.unpack(package, work / "package")
    step("fetch", f"unpacking {package}",
         ["tar", "--no-same-owner", "-xf", root / f"usr/src/{package}.tar.xz"], cwd=work)
    return work / package


def linux(base: str = BASE, suite: str = "") -> Path:
    """That base as Debian has it: mainline from backports, LTS from this machine's release."""
    if base == MAINLINE:
        tree = once("sources/linux-mainline",
                    lambda work: _unpack_linux(base, work, "trixie-backports"))
    else:
        suite = suite or own_suite()
        tree = once(f"sources/linux-{suite}",
                    lambda work: _unpack_linux(base, work, *with_updates(suite)))
    if (found := usertree.version(tree)[0]) != base:
        raise Failure(f"{tree} is Linux {found}, not {base}; remove it to have {base} fetched")
    return tree


def tarball(path: Path) -> Path:
    """The one folder that it holds."""
    def make(work: Path) -> Path:
        step("fetch", f"unpacking {path}", ["tar", "--no-same-owner", "-xf", path], cwd=work)
        folders = [*work.iterdir()]
        if len(folders) != 1 or not (folders[0] / "Makefile").is_file():
            raise Failure(f"{path} is not a tarball of Linux's source")
        return folders[0]
    status = path.stat()
    return once(f"sources/tarball-{digest(str(path), status.st_size, status.st_mtime_ns)}", make)


def qemu() -> Path:
    def make(work: Path) -> Path:
        dsc = Apt(work, "trixie", sources=True).download_source("qemu")
        step("fetch", "unpacking QEMU", ["dpkg-source", "--no-copy", "-x", dsc, "qemu"], cwd=work)
        return work / "qemu"
    return once("sources/qemu", make)


def meson() -> Path:
    """The folder of the Python package. Debian 12's own is too old for QEMU."""
    root = once("tools/meson", lambda work: Apt(work, "trixie").unpack("meson", work / "package"))
    return root / "usr/lib/python3/dist-packages"
