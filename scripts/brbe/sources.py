# SPDX-License-Identifier: GPL-2.0
"""Upstream's source trees and tools, fetched once. Nothing may write to them."""
import re
from pathlib import Path

from .apt import Apt, own_suite
from .cache import once
from .steps import step


def with_updates(suite: str) -> tuple[str, str]:
    return suite, f"{suite}-security"


def _unpack_linux(apt: Apt, package: str, work: Path) -> Path:
    root = apt.unpack(package, work / "package")
    step("fetch", f"unpacking {package}",
         ["tar", "--no-same-owner", "-xf", root / f"usr/src/{package}.tar.xz"], cwd=work)
    return work / package


def linux(suite: str = "") -> Path:
    """Linux 6.12 as a release of Debian has it, by default this machine's."""
    suite = suite or own_suite()
    return once(f"sources/linux-{suite}", lambda work: _unpack_linux(
        Apt(work, *with_updates(suite)), "linux-source-6.12", work))


def mainline() -> Path:
    """The newest kernel that Debian packages."""
    def make(work: Path) -> Path:
        apt = Apt(work, "trixie-backports")
        newest = max(apt.names("linux-source-"),
                     key=lambda name: [int(part) for part in re.findall(r"\d+", name)])
        return _unpack_linux(apt, newest, work)
    return once("sources/linux-mainline", make)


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
