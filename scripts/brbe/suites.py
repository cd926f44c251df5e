# SPDX-License-Identifier: GPL-2.0
"""Runs the test suites, two at a time, and adds up their results."""
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from . import tap
from .steps import Failure, capture, environment, log_of, step, tail


def _prerequisites(suites: tuple[str, ...]) -> list[str]:
    rules = capture(["make", "--print-data-base", "--dry-run"])
    return list(dict.fromkeys(
        word for suite in suites
        for line in re.findall(rf"^{re.escape(suite)}:(?!.*=)(.*)", rules, re.MULTILINE)
        for word in line.replace("|", " ").split()))


def _run(suite: str) -> tuple[int, int]:
    start = time.monotonic()
    exit_failure = []
    try:
        step(suite, "running", ["make", suite])
    except Failure:
        exit_failure = [f"`make {suite}` failed"]
    output = log_of(suite).read_text(errors="replace")
    passed, failures = tap.judge(output)
    failures = failures or exit_failure
    report = [f"[{suite}] {passed} ok, {len(failures)} not ok, {time.monotonic() - start:.0f} s"]
    if failures:
        report += [*(f"  {failure}" for failure in failures),
                   f"  The end of {log_of(suite)}:", tail(output, 20)]
    print("\n".join(report), flush=True)
    return passed, len(failures)


def run(*suites: str) -> int:
    # Built first, or two suites might build the same thing at once. A suite whose
    # prerequisite fails to build will fail by itself.
    if needed := _prerequisites(suites):
        subprocess.run(["make", "--keep-going", *needed], env=environment())
    with ThreadPoolExecutor(2) as pool:
        counts = list(pool.map(_run, suites))
    passed, failed = sum(count[0] for count in counts), sum(count[1] for count in counts)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0
