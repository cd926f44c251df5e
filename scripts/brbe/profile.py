# SPDX-License-Identifier: GPL-2.0
"""Records a branch profile of the user's arm64 program on the emulator.

In the machine, the user's folders and Debian's root are at the paths that they have here.
So the profile names every binary by a path that this machine's tools can open.
"""
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from .cache import scratch
from .paths import BUILD, REPO
from .steps import Failure, capture
from .vm import Machine, export

# The emulated machine has its own of these.
SYSTEM = [Path(name) for name in
          "/bin /dev /etc /lib /proc /sbin /sys /usr/bin /usr/lib /usr/libexec /usr/sbin".split()]
MOST_FOLDERS = 28
# Each default, and the options of perf record that displace it.
DEFAULTS = {
    "--event=cycles:u": ("-e", "--event"),
    "--branch-filter=any,u": ("-b", "-j", "--branch-any", "--branch-filter"),
    "--count=100003": ("-c", "-F", "--count", "--freq"),
}


def check_program(program: Path, root: Path) -> None:
    if not program.is_file():
        raise Failure(f"{program}: no such file")
    with program.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            raise Failure(f"{program} is not an ELF program")
    headers = capture(["readelf", "--file-header", "--program-headers", program])
    (architecture,) = re.findall(r"^  Machine:\s+(.+)", headers, re.MULTILINE)
    if architecture != "AArch64":
        raise Failure(f"{program} is for {architecture}, not for arm64")
    if not os.access(program, os.X_OK):
        raise Failure(f"{program} is not executable")
    for loader in re.findall(r"program interpreter: /(.+)\]", headers):
        if not (root / loader).exists():
            raise Failure(f"{program} needs the loader /{loader}, which Debian 13 lacks")


def perf_options(given: Sequence[str]) -> list[str]:
    if any(word.startswith(("-o", "--output")) for word in given):
        raise Failure("name the profile with --output (OUT=), not among perf's options")
    return [default for default, rivals in DEFAULTS.items()
            if not any(word.startswith(rivals) for word in given)] + list(given)


def _is_system(folder: Path) -> bool:
    return any(folder.is_relative_to(own) or own.is_relative_to(folder) for own in SYSTEM)


def folders_to_share(needed: Iterable[Path], arguments: Sequence[str]) -> list[Path]:
    """The needed folders, and those of the files that the arguments name, outermost only."""
    folders = {folder.resolve() for folder in needed}
    for folder in folders:
        if not folder.is_dir():
            raise Failure(f"{folder}: no such folder")
        if _is_system(folder):
            raise Failure(f"cannot share {folder}: the emulated machine has its own")
    for word in filter(os.path.exists, arguments):
        # A symbolic link is followed in the machine, so both of its ends must be there.
        for path in Path(os.path.abspath(word)), Path(word).resolve():
            folder = path if path.is_dir() else path.parent
            if not _is_system(folder):
                folders.add(folder)
    outermost = sorted(folder for folder in folders if not folders.intersection(folder.parents))
    if len(outermost) > MOST_FOLDERS:
        raise Failure(f"the files are in more than {MOST_FOLDERS} folders; --share one above them")
    return outermost


def record(machine: Machine, program: Path, arguments: Sequence[str], output: Path,
           options: Sequence[str] = (), shares: Sequence[Path] = (),
           libraries: Sequence[Path] = (), stdin: Path = Path(os.devnull)) -> int:
    """Write the profile to output, and return the program's exit status."""
    root, program, output = (BUILD / "rootfs").resolve(), program.resolve(), output.resolve()
    check_program(program, root)
    folders = folders_to_share([Path.cwd(), program.parent, output.parent, *shares, *libraries],
                               arguments)
    # Debian's own libraries come first, so that the user's cannot break perf itself.
    search = ":".join(["/lib/aarch64-linux-gnu", *(str(path.resolve()) for path in libraries)])
    perf = ["env", f"LD_LIBRARY_PATH={search}", "perf", "record", "--no-buildid-cache",
            f"--output={output}", *perf_options(options), "--", str(program), *arguments]
    exports = [word for number, folder in enumerate(folders)
               for word in export(f"folder{number}", folder)]
    before = _identity(output)
    with scratch() as job:
        shutil.copy(REPO / "scripts/guest/profile", job)
        (job / "stdin").write_bytes(stdin.read_bytes())
        result = replace(machine, share=job, qemu_args=[*machine.qemu_args, *exports]).run(
            ["bash", "profile", str(root),
             f"cd {shlex.quote(os.getcwd())} && exec {shlex.join(perf)}", *map(str, folders)],
            echo=True)
    missing = re.search(r"error while loading shared libraries: (.+?):", result.stderr)
    if missing and result.returncode == 127:
        raise Failure(f"{program} needs the library {missing[1]}. Name its folder with "
                      "--libraries (LIBS=), or add its package to configs/rootfs.packages")
    if _identity(output) in (before, None):
        raise Failure("perf record wrote no profile; its reason is above")
    return result.returncode


def _identity(path: Path) -> tuple[int, int] | None:
    """Tells a new profile from an old one, or from none."""
    if not path.exists() or not path.stat().st_size:
        return None
    return path.stat().st_ino, path.stat().st_mtime_ns
