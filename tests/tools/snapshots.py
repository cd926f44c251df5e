# SPDX-License-Identifier: GPL-2.0
"""bpf_get_branch_snapshot(): its kselftest, and the recipe."""
import re
from dataclasses import replace

from brbe import tap
from brbe.paths import BUILD
from brbe.vm import Machine
from recipes import cook, expect

MACHINE = Machine(share=BUILD / "selftests")
BTF = replace(MACHINE, kernel=BUILD / "btf/Image")
AWKWARD_NVHE = replace(
    MACHINE, mode="nvhe", append="irqchip.gicv3_pseudo_nmi=1",
    cpu="brbe-records=32,brbe-irq-delay=40,brbe-record-isb=on,brbe-lazy-sync=on")
# Every test but the one that needs the kernel's BTF
WITHOUT_BTF = ("brbe_snapshot", "[!f]*", "filter*", "from_[!f]*", "from_fexit_of_program")


def selftest(machine: Machine, program: str, *patterns: str) -> None:
    result = machine.run([f"arm64/{program}", *patterns])
    passed, failed = tap.judge(result.stdout)
    expect(not failed and not result.returncode, result.stdout + result.stderr)
    wasted = re.findall(r"^# (.*) entries wasted.*\n(?:#.*\n)*ok \d+ from_(\w+)",
                        result.stdout, re.MULTILINE)
    print(f"# {passed} passed; wasted entries:", ", ".join(f"{name} {n}" for n, name in wasted))


def recipe() -> None:
    trace = cook("How a kernel function reached its error").read("why.txt")
    expect("kill() returned -3" in trace, trace)
    sources = re.findall(r"bpf_trace_printk: ([^\s+]+)\S* -> ", trace)
    expect(len(sources) == 64 and "__arm64_sys_kill" in sources[:10], trace)
    expect({"find_vpid", "pid_task"} <= set(sources), f"the failed search is missing:\n{trace}")
