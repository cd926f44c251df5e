# SPDX-License-Identifier: GPL-2.0
"""The cache that all checkouts share, and the safe way from it into build/."""
import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .paths import BUILD, CACHE, SHARED
from .steps import say


def digest(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep every other make away from path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"[wait] another make is using {path}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder on the cache's file system."""
    (CACHE / "tmp").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE / "tmp") as folder:
        yield Path(folder)


def once(name: str, make: Callable[[Path], Path]) -> Path:
    """Return the entry NAME. If it is missing, make(scratch folder) returns what to store."""
    entry = CACHE / name
    if not entry.exists():
        with locked(entry), scratch() as work:
            if not entry.exists():
                make(work).rename(entry)
    return entry


def is_current(stamp: Path, key: str) -> bool:
    return stamp.exists() and stamp.read_text() == key


@contextmanager
def _replacing(destination: Path) -> Iterator[Path]:
    """Whoever has the old file open, or runs it, is not disturbed."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    new = destination.with_name(f".{destination.name}.{os.getpid()}")
    yield new
    new.replace(destination)


def publish(source: Path, destination: Path) -> None:
    with _replacing(destination) as new:
        shutil.copy(source, new)


def link(target: Path, destination: Path) -> None:
    if destination.resolve() != target:
        with _replacing(destination) as new:
            new.symlink_to(target)


def share(*names: str) -> None:
    """Show in this base's folder what is built once for all."""
    BUILD.mkdir(parents=True, exist_ok=True)
    for name in names:
        if BUILD != SHARED and not (BUILD / name).is_symlink():
            with _replacing(BUILD / name) as new:
                new.symlink_to(Path("..", name))


def ccache_environment(parent: Path) -> dict[str, str]:
    """Settings under which every pair parent/src and parent/obj shares its objects."""
    return {
        "CCACHE_DIR": os.environ.get("CCACHE_DIR", str(CACHE / "ccache")),
        "CCACHE_BASEDIR": str(parent),
        "CCACHE_NOHASHDIR": "1",
        # Without this, each file that is not cached is preprocessed twice.
        "CCACHE_DEPEND": "1",
        "CCACHE_MAXSIZE": "20G",
        "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime,time_macros",
    }
