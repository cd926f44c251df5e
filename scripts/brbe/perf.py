# SPDX-License-Identifier: GPL-2.0
"""Builds the series' perf, with little but what reading a branch profile takes."""
import shutil
from pathlib import Path

from . import kernel
from .cache import ccache_environment, digest, link, once
from .kbuild import kbuild
from .paths import BUILD
from .steps import JOBS, step
from .sync import Overlay, base_key

# AUXTRACE stays, because perf2bolt passes its options.
LEFT_OUT = """DWARF JEVENTS JVMTI LIBAUDIT LIBBABELTRACE LIBBPF LIBCAP LIBCRYPTO
    LIBDEBUGINFOD LIBDW_DWARF_UNWIND LIBLLVM LIBNUMA LIBPERL LIBPFM4 LIBPYTHON LIBTRACEEVENT
    LIBUNWIND LZMA RUST SDT SHELLCHECK""".split()
# DEBUG=1 is -O0: quick to build, and the test workloads keep their every branch.
OPTIONS = ("DEBUG=1", *(f"NO_{feature}=1" for feature in LEFT_OUT))
HOST = ("CC=ccache gcc", "EXTRA_CFLAGS=-O0 -g0", "WERROR=0")
SOURCES = tuple(f"tools/{name}/" for name in "arch build include lib perf scripts".split())
NOT_COMPILED = ("tools/perf/Documentation/", "tools/perf/tests/shell/")


def make(source: Path, obj: Path, *options: str) -> Path:
    obj.mkdir(exist_ok=True)
    step("perf", "building tools/perf (about a minute on 2 cores, the first time)",
         ["make", "-C", source / "tools/perf", "-f", "Makefile.perf", f"-j{JOBS}", f"O={obj}",
          *OPTIONS, *options, obj / "perf"],
         env=ccache_environment(source.parent))
    return obj / "perf"


def compiled(overlay: Overlay) -> Overlay:
    return {path: file for path, file in overlay.items()
            if path.startswith(SOURCES) and not path.startswith(NOT_COMPILED)}


def for_host() -> None:
    base, overlay = kernel.patched()
    overlay = compiled(overlay)

    def build(work: Path) -> Path:
        with kbuild("perf", base, overlay) as tree:
            return Path(shutil.copy(make(tree.src, tree.obj, *HOST), work))

    link(once(f"tools/perf-{digest(base_key(base), overlay, OPTIONS, HOST)}", build),
         BUILD / "bin/perf")
