# SPDX-License-Identifier: GPL-2.0
"""Cross-builds tools/perf from the patched source, with only what its branch tests need."""
import shutil
import sys
from pathlib import Path

from brbe import perf
from brbe.apt import Apt, own_suite
from brbe.cache import locked, once, publish
from brbe.paths import BUILD
from brbe.steps import exit_with

LIBRARIES = ("libelf-dev", "zlib1g-dev", "zlib1g")
LIBELF = {"bookworm": ("libelf1",), "trixie": ("libelf1t64", "libzstd1")}
INSTALLED = BUILD / "tools/perf"


def libraries(work: Path) -> Path:
    """From this machine's release, to suit the cross compiler's C library"""
    apt = Apt(work, own_suite(), arch="arm64")
    for package in *LIBRARIES, *LIBELF[own_suite()]:
        apt.unpack(package, work / "root")
    return work / "root"


def build(source: Path, obj: Path) -> None:
    root = once(f"tools/perf-libraries-{own_suite()}", libraries)
    folders = [root / "usr/lib/aarch64-linux-gnu", root / "lib/aarch64-linux-gnu"]
    perf.make(source, obj, "ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-",
              "CC=ccache aarch64-linux-gnu-gcc",
              "NO_AUXTRACE=1", "NO_CAPSTONE=1", "NO_DEMANGLE=1", "NO_LIBZSTD=1", "NO_SLANG=1",
              f"EXTRA_CFLAGS=-O0 -g1 -isystem {root}/usr/include",
              "LDFLAGS=" + " ".join(f"-L{path} -Wl,-rpath-link={path}" for path in folders))


def main(objects: str) -> None:
    source = (BUILD / "linux").resolve()
    obj = Path(objects)
    with locked(obj):
        build(source, obj)
        publish(obj / "perf", INSTALLED / "perf")
        # perf looks for its shell tests under the current folder.
        shutil.rmtree(INSTALLED / "tests", ignore_errors=True)
        shutil.copytree(source / "tools/perf/tests/shell", INSTALLED / "tests/shell")


if __name__ == "__main__":
    exit_with(lambda: main(*sys.argv[1:]))
