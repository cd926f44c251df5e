# SPDX-License-Identifier: GPL-2.0
"""Cross-builds tools/perf from the patched source, with only what its branch tests need."""
import shutil
import sys
from pathlib import Path

from brbe.apt import Apt
from brbe.cache import ccache_environment, locked, once, publish
from brbe.paths import BUILD
from brbe.steps import JOBS, exit_with, step

LIBRARIES = ("libelf-dev", "libelf1", "zlib1g-dev", "zlib1g")
LEFT_OUT = """AUXTRACE CAPSTONE DEMANGLE DWARF JEVENTS JVMTI LIBAUDIT LIBBABELTRACE LIBBPF LIBCAP
    LIBCRYPTO LIBDEBUGINFOD LIBDW_DWARF_UNWIND LIBLLVM LIBNUMA LIBPERL LIBPFM4 LIBPYTHON
    LIBTRACEEVENT LIBUNWIND LIBZSTD LZMA SDT SHELLCHECK SLANG""".split()
INSTALLED = BUILD / "tools/perf"


def libraries(work: Path) -> Path:
    """Debian 12's, to suit the cross compiler's C library"""
    apt = Apt(work, "bookworm", arch="arm64")
    for package in LIBRARIES:
        apt.unpack(package, work / "root")
    return work / "root"


def build(source: Path, obj: Path) -> None:
    root = once("tools/perf-libraries", libraries)
    obj.mkdir(exist_ok=True)
    # DEBUG=1 is -O0: quick to build, and the workloads keep their every branch.
    step("perf", "building tools/perf",
         ["make", "-C", source / "tools/perf", "-f", "Makefile.perf", f"-j{JOBS}", f"O={obj}",
          "ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-", "CC=ccache aarch64-linux-gnu-gcc",
          "DEBUG=1", f"EXTRA_CFLAGS=-O0 -g1 -isystem {root}/usr/include",
          f"LDFLAGS=-L{root}/usr/lib/aarch64-linux-gnu -L{root}/lib/aarch64-linux-gnu "
          f"-Wl,-rpath-link={root}/lib/aarch64-linux-gnu",
          *(f"NO_{feature}=1" for feature in LEFT_OUT), f"{obj}/perf"],
         env=ccache_environment(source.parent))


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
