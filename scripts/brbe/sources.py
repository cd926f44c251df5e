# SPDX-License-Identifier: GPL-2.0
"""Upstream's source trees and tools, fetched once. Nothing may write to them."""
import re
from pathlib import Path

from .apt import Apt
from .cache import once
from .steps import step

DEBIAN_12 = ("bookworm", "bookworm-security")
DEBIAN_13 = ("trixie", "trixie-security")


def _unpack_linux(apt: Apt, package: str, work: Path) -> Path:
    root = apt.unpack(package, work / "package")
    step("fetch", f"unpacking {package}",
         ["tar", "--no-same-owner", "-xf", root / f"usr/src/{package}.tar.xz"], cwd=work)
    return work / package


def linux(suites: tuple[str, ...] = DEBIAN_12) -> Path:
    return once(f"sources/linux-{suites[0]}",
                lambda work: _unpack_linux(Apt(work, *suites), "linux-source-6.12", work))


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


def backport(package: str) -> Path:
    """The files of a package that is too old in Debian 12."""
    return once(f"backports/{package}",
                lambda work: Apt(work, "bookworm-backports").unpack(package, work / "package"))
