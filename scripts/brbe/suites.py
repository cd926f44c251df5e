# SPDX-License-Identifier: GPL-2.0
"""Runs the test suites, two at a time, and adds up their results."""
import time
from concurrent.futures import ThreadPoolExecutor

from . import tap
from .steps import Failure, log_of, step, tail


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
    with ThreadPoolExecutor(2) as pool:
        counts = list(pool.map(_run, suites))
    passed, failed = sum(count[0] for count in counts), sum(count[1] for count in counts)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0
