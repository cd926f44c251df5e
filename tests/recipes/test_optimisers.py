# SPDX-License-Identifier: GPL-2.0
"""BOLT and AutoFDO take our profiles, and their programs take fewer branches."""
import bz2
import re
from pathlib import Path

import pytest
from brbe.paths import BUILD
from brbe.steps import capture
from recipes import Cooked, cook, find

pytestmark = pytest.mark.slow

LLVM = Path("/usr/lib/llvm-19/bin")
# The recipes train on other files.
INPUT = "sample2.ref"


def taken_in_boot(machine, folder: Path, command: str) -> int:
    plugin = str(BUILD / "tools/taken.so").replace(",", ",,")
    result = machine(share=folder, qemu_args=["-plugin", plugin]).run(["sh", "-c", command])
    assert result.returncode == 0, f"{command} failed: {result.stderr}"
    return int(find(r"^taken branches: (\d+)", result.qemu_output))


def expect_fewer_branches(machine, folder: Path, optimised: str) -> None:
    boot = taken_in_boot(machine, folder, ":")
    before, after = (taken_in_boot(machine, folder, f"./{program} <{INPUT} >{program}.out") - boot
                     for program in ("bzip2", optimised))
    print(f"{optimised}: {before:,} taken branches before, {after:,} after "
          f"({after / before - 1:+.1%}; emulated)")
    output = (folder / f"{optimised}.out").read_bytes()
    assert output == (folder / "bzip2.out").read_bytes(), "the outputs differ"
    assert bz2.decompress(output) == (folder / INPUT).read_bytes(), "the output is wrong"
    # Two runs of one program differ by far less.
    assert after < 0.99 * before, "that is not 1% fewer"


def test_bolt(machine):
    cooked = cook("BOLT")
    entries = int(find(r"samples and (\d+) LBR entries", cooked.output))
    wrong = int(find(r"traces mismatching disassembled function contents: (\d+)", cooked.output))
    print(f"perf2bolt: {entries:,} entries, {wrong} mismatching traces")
    assert entries > 100_000 and not wrong, cooked.output
    expect_fewer_branches(machine, cooked.folder, "bzip2.bolt")


def hottest(cooked: Cooked, profile: str) -> list[str]:
    text = capture([LLVM / "llvm-profdata", "merge", "--sample", "--text", profile], cooked.folder)
    totals = re.findall(r"^(\S+):(\d+):\d+$", text, re.MULTILINE)
    return [name for name, total in sorted(totals, key=lambda pair: -int(pair[1])) if int(total)]


def test_autofdo(machine):
    cooked = cook("AutoFDO")
    assert "warning" not in cooked.output, cooked.output
    functions = hottest(cooked, "bzip2.prof")
    assert "BZ2_compressBlock" in functions[:3], f"the hottest functions are {functions[:3]}"
    expect_fewer_branches(machine, cooked.folder, "bzip2.autofdo")


def test_a_kernel_profile():
    cooked = cook("A kernel profile")
    functions = hottest(cooked, "kernel.prof")
    # The kernel patches its own code, so a few ranges cannot match the file.
    astray = sum(map(float, re.findall(
        r"([\d.]+)%\S* of samples are from ranges that "
        r"(?:are not on instruction boundary|do cross function|have range start after)",
        cooked.output)))
    print(f"kernel: {len(functions)} functions, {astray:.2f}% of ranges unlike the file")
    assert {"pipe_read", "pipe_write"} <= set(functions[:10]), f"the hottest are {functions[:10]}"
    assert astray < 2, cooked.output
    code = capture([LLVM / "clang", "--target=aarch64-linux-gnu", "-O2", "-g", "-Werror",
                    "-fprofile-sample-use=kernel.prof", "-S", "-emit-llvm", "-o-", "-xc", "-"],
                   cooked.folder, stdin="void pipe_write(volatile int *p) {" + "\n++*p;" * 99 + "}")
    assert int(find(r'"function_entry_count", i64 (-?\d+)', code)) > 0, "clang found no samples"
