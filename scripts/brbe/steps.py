# SPDX-License-Identifier: GPL-2.0
"""Runs other programs, and explains their failures."""
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from .paths import BUILD

Command = Sequence[str | Path]
JOBS = len(os.sched_getaffinity(0))


class Failure(Exception):
    """An error whose message tells the user all that they need."""


def unwind_on_signals() -> None:
    """So that QEMU does not outlive us, and nothing is left half done."""
    for stop in signal.SIGHUP, signal.SIGTERM:
        if signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)


def exit_with(main: Callable[[], int | None], failure_status: int = 1) -> None:
    """Run a script's main function, with no traceback for the user's own errors."""
    unwind_on_signals()
    try:
        sys.exit(main())
    except (Failure, OSError) as error:
        say(f"error: {error}")
        sys.exit(failure_status)
    except KeyboardInterrupt:
        sys.exit(130)


def say(text: str) -> None:
    """A reader that has gone away is no reason to stop."""
    with suppress(BrokenPipeError):
        os.write(2, os.fsencode(text + "\n"))


def tail(text: str, lines: int = 30) -> str:
    return "\n".join("  | " + line for line in text.splitlines()[-lines:])


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Neither our own make's flags nor the locale, which ccache hashes, may reach a build."""
    dropped = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "LANGUAGE", "LC_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return {**kept, "LANG": "C.UTF-8", **(extra or {})}


def capture(command: Command, cwd: Path | None = None, stdin: str = "",
            env: Mapping[str, str] | None = None, name: str = "") -> str:
    """Run a quick command and return its output, with no byte translated.

    An error quotes the command, or else the name.
    """
    done = subprocess.run(command, cwd=cwd, env=environment(env), capture_output=True,
                          input=stdin.encode(errors="surrogateescape"))
    if done.returncode:
        raise Failure(f"`{name or shlex.join(map(str, command))}` failed:\n"
                      + tail((done.stdout + done.stderr).decode(errors="replace")))
    return done.stdout.decode(errors="surrogateescape")


def log_of(name: str) -> Path:
    return BUILD / "logs" / f"{name}.log"


def step(name: str, what: str, command: Command, cwd: Path | None = None,
         env: Mapping[str, str] | None = None) -> str:
    """Run a slow command with its output in a log, and return that output."""
    log = log_of(name)
    log.parent.mkdir(parents=True, exist_ok=True)
    say(f"[{name}] {what}")
    start = time.monotonic()
    with log.open("wb") as output, subprocess.Popen(
            command, cwd=cwd, env=environment(env), stdin=subprocess.DEVNULL,
            stdout=output, stderr=subprocess.STDOUT) as process:
        while process.returncode is None:
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                _show_progress(name, log, int(time.monotonic() - start))
            except KeyboardInterrupt:
                process.terminate()
                raise
    text = log.read_text(errors="replace")
    if process.returncode:
        raise Failure(f"step {name} failed ({what}). The end of {log}:\n{tail(text)}")
    return text


def _show_progress(name: str, log: Path, seconds: int) -> None:
    lines = log.read_text(errors="replace").splitlines()
    where = f", line {len(lines)}: {' '.join(lines[-1].split())[:70]}" if lines else ""
    say(f"[{name}] {seconds // 60}:{seconds % 60:02}{where}")
