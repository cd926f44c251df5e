# SPDX-License-Identifier: GPL-2.0
"""Checks that the selftests catch each mutation of the driver: mutants.py [NAME-PATTERN]

One kernel holds all the mutations, and a parameter chooses one at run time.
"""
import difflib
import re
import sys
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial

from brbe import kernel, tap
from brbe.cache import scratch
from brbe.paths import BUILD
from brbe.steps import Failure, exit_with
from mutations import DRIVER, MUTATIONS, Mutation
from selftests import MACHINE, Run

OUT = BUILD / "mutants"
CHOOSER = "int brbe_mutant;\ncore_param(brbe_mutant, brbe_mutant, int, 0644);\n"


def mutated(text: str, mutation: Mutation, number: int) -> str:
    if text.count(mutation.old) != 1:
        raise Failure(f"the mutation '{mutation.name}' no longer fits {mutation.path}")
    chosen = f"({{ extern int brbe_mutant; brbe_mutant == {number}; }})"
    return text.replace(mutation.old,
                        mutation.new.replace("MUTANT", chosen).replace("OLD", mutation.old))


def build() -> None:
    _, files = kernel.patched()
    before = {mutation.path: files[mutation.path].content.decode() for mutation in MUTATIONS}
    after = {**before, DRIVER: before[DRIVER] + CHOOSER}
    for number, mutation in enumerate(MUTATIONS, 1):
        after[mutation.path] = mutated(after[mutation.path], mutation, number)
    with scratch() as work:
        (work / "diff").write_text("".join(
            line for path in before for line in difflib.unified_diff(
                before[path].splitlines(True), after[path].splitlines(True),
                f"a/{path}", f"b/{path}")))
        kernel.mutant(work / "diff", OUT)


def expect_caught(mutation: Mutation, number: int) -> None:
    """Each test must pass, and then fail in the same machine once the mutation is chosen."""
    program = f"{mutation.program} {mutation.tests}"
    choose = f"echo {number} >/sys/module/kernel/parameters/brbe_mutant"
    machine = replace(MACHINE, kernel=OUT / "Image", cpu=mutation.cpu, mode=mutation.mode)
    output = Run(machine, (f"{program}; {choose}", program)).output()
    count = len(mutation.tests.split())
    results = re.findall(r"^((?:not )?ok) \d+ \S+$", output, re.MULTILINE)
    if results != ["ok"] * count + ["not ok"] * count:
        raise Failure(output)
    for reason, test in re.findall(r"^# (.*)\nnot ok \d+ (.*)", output, re.MULTILINE):
        print(f"# {test}: {reason}")


def main(pattern: str = "*") -> int:
    build()
    return tap.run({mutation.name: partial(expect_caught, mutation, number)
                    for number, mutation in enumerate(MUTATIONS, 1)
                    if fnmatch(mutation.name, pattern)})


if __name__ == "__main__":
    exit_with(partial(main, *sys.argv[1:]))
