# SPDX-License-Identifier: GPL-2.0
"""Reads and writes the Test Anything Protocol."""
import re
from collections.abc import Callable, Mapping

from .steps import Failure


def judge(output: str) -> tuple[int, list[str]]:
    """Count the passes and list the failures. A skip, or a result that never came, is a failure."""
    results = re.findall(r"^(?:not )?ok\b.*", output, re.MULTILINE)
    failures = [line for line in results if re.search(r"^not|#\s*(?i:skip|todo)\b", line)]
    passed = len(results) - len(failures)
    planned = sum(map(int, re.findall(r"^1\.\.(\d+)", output, re.MULTILINE)))
    if not results or planned != len(results):
        failures.append(f"{planned} tests were planned and {len(results)} ran")
    return passed, failures + re.findall(r"^Bail out!.*", output, re.MULTILINE)


def run(checks: Mapping[str, Callable[[], object]]) -> int:
    """Report on each check, which raises Failure to fail. Return an exit status."""
    status = 0
    print(f"1..{len(checks)}", flush=True)
    for number, (name, check) in enumerate(checks.items(), 1):
        try:
            check()
            print(f"ok {number} {name}", flush=True)
        except Failure as error:
            status = 1
            print(f"not ok {number} {name}", *str(error).splitlines(), sep="\n# ", flush=True)
    return status
