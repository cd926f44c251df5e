# SPDX-License-Identifier: GPL-2.0
"""Boots with the driver's KUnit suites enabled."""
import json
import re
import subprocess
import sys

import pytest
from brbe.cache import scratch
from brbe.paths import BUILD, REPO

pytestmark = pytest.mark.xdist_group("kunit")


def cases_in(source):
    return sorted(name for path in source.glob("drivers/perf/arm_brbe*test.c")
                  for name in re.findall(r"KUNIT_CASE\w*\((\w+)", path.read_text()))


def run_kunit(machine, source):
    """Each case's status, and what the kernel's own parser said."""
    booted = machine(cpu="sdei=on",
                     append="kunit.enable=1 kunit.autorun=1 kunit.filter_glob=arm_brbe*")
    booted.run(["true"])
    with scratch() as work:
        parser = subprocess.run(
            [sys.executable, "-B", BUILD / "linux/tools/testing/kunit/kunit.py", "parse",
             f"--json={work / 'json'}", booted.log], stdout=subprocess.PIPE, text=True)
        suites = json.loads((work / "json").read_text())["sub_groups"]
    statuses = {case["name"]: case["status"] for suite in suites for case in suite["test_cases"]}
    assert sorted(statuses) == cases_in(source), parser.stdout
    assert not parser.returncode or set(statuses.values()) != {"PASS"}, parser.stdout
    return statuses, parser.stdout


@pytest.fixture(scope="module")
def results(machine):
    return run_kunit(machine, REPO)


@pytest.mark.parametrize("case", cases_in(REPO))
def test_case(results, case):
    statuses, output = results
    assert statuses[case] == "PASS", output
