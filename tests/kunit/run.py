# SPDX-License-Identifier: GPL-2.0
"""Boots with the driver's KUnit suites enabled, and reports each case in flat TAP."""
import json
import subprocess
import sys

from brbe.cache import scratch
from brbe.paths import BUILD
from brbe.steps import exit_with
from brbe.vm import Machine


def cases(group, prefix=""):
    for case in group["test_cases"]:
        yield prefix + case["name"], case["status"]
    for inner in group["sub_groups"]:
        yield from cases(inner, f"{prefix}{inner['name']}: ")


def main():
    console = BUILD / "logs/kunit-console.log"
    Machine(cpu="sdei=on", append="kunit.enable=1 kunit.filter_glob=arm_brbe*",
            log=console).run(["true"])
    with scratch() as work:
        parser = subprocess.run(
            [sys.executable, "-B", BUILD / "linux/tools/testing/kunit/kunit.py", "parse",
             f"--json={work / 'json'}", console], stdout=subprocess.PIPE, text=True)
        results = list(cases(json.loads((work / "json").read_text())))
    print(f"1..{len(results)}")
    for number, (name, status) in enumerate(results, 1):
        print("ok" if status == "PASS" else "not ok", number, name)
    if parser.returncode:
        print("", *parser.stdout.splitlines(), sep="\n# ")
    return int(bool(parser.returncode) or {status for _, status in results} != {"PASS"})


exit_with(main)
