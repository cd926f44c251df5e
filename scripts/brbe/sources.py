# SPDX-License-Identifier: GPL-2.0
"""Upstream's source trees and tools, fetched once. Nothing may write to them."""
from pathlib import Path

from . import usertree
from .apt import Apt, own_suite
from .bases import BASE, MAINLINE, TESTED
from .cache import digest, once
from .steps import JOBS, Failure, step


def suites(base: str = BASE, release: str = "") -> tuple[str, ...]:
    """Where Debian has that base: LTS in a release, by default this machine's."""
    if base == MAINLINE:
        return ("trixie-backports",)
    release = release or own_suite()
    return release, f"{release}-security"


def _unpack_linux(base: str, work: Path, *suites: str) -> Path:
    apt, package = Apt(work, *suites), f"linux-source-{base}"
    if package not in (offered := sorted(apt.names("linux-source-"))):
        raise Failure(f"Debian's {suites[0]} no longer has {package}; it has "
                      f"{', '.join(offered) or 'no other'}. Fetch linux-{TESTED[base]}.tar.xz "
                      "from kernel.org, and name it or its tree with SOURCE=path")
    root = apt.unpack(package, work / "package")
    step("fetch", f"unpacking {package}",
         ["tar", "--no-same-owner", "-xf", root / f"usr/src/{package}.tar.xz"], cwd=work)
    return work / package


def linux(base: str = BASE, release: str = "") -> Path:
    name = "mainline" if base == MAINLINE else release or own_suite()
    tree = once(f"sources/linux-{name}",
                lambda work: _unpack_linux(base, work, *suites(base, release)))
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


def sparse() -> Path:
    """The program. That of Debian 12 and 13 is too old for mainline."""
    def make(work: Path) -> Path:
        dsc = Apt(work, "forky", sources=True).download_source("sparse")
        step("fetch", "unpacking sparse", ["dpkg-source", "--no-copy", "-x", dsc, "src"], cwd=work)
        step("fetch", "compiling sparse", ["make", f"-j{JOBS}", "CC=gcc", "sparse"], work / "src")
        return work / "src/sparse"
    return once("tools/sparse", make)
