# SPDX-License-Identifier: GPL-2.0
"""Compiles each new kernel file with W=1 and sparse, as kbuild does an external module's.

That uses the main kernel's generated headers and leaves its objects alone.
"""
import re
from functools import partial

from brbe import kernel, tap
from brbe.cache import scratch
from brbe.kbuild import kbuild
from brbe.paths import REPO
from brbe.series import Series
from brbe.steps import Failure, exit_with


def check(tree, path):
    source = tree.src / path
    with scratch() as work:
        (work / source.name).symlink_to(source)
        (work / "Kbuild").write_text(f"obj-y := {source.stem}.o\nccflags-y := -I{source.parent}\n")
        output = tree.make(f"checking {path}", f"M={work}", "W=1", "C=1", f"{source.stem}.o")
    if "CHECK" not in output or re.search(r"\b(warning|error):", output):
        raise Failure(output)


def main():
    base, overlay = kernel.patched()
    paths = [path for path in Series(REPO).new_files
             if path.endswith(".c") and not path.startswith("tools/")]
    with kbuild("kernel", base, kernel.compiled(overlay)) as tree:
        tree.name = "warnings"
        return tap.run({path: partial(check, tree, path) for path in paths})


exit_with(main)
