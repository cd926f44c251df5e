# SPDX-License-Identifier: GPL-2.0
"""Runs KVM's selftests on the emulator: kselftests.py quick|full|flavours [MACHINE-PATTERN]"""
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cache, partial

import released
from brbe import tap, vm
from brbe.paths import BUILD
from brbe.steps import Failure, exit_with, tail
from brbe.vm import Machine
from ring import expect

# A clock that leaps while the host reads a file would fire the selftests' timeout.
MACHINE = Machine(share=BUILD / "kvm", smp=2)
# The interrupt is late enough to tell a freeze by the hardware from one by KVM.
AWKWARD = f"{vm.AWKWARD},brbe-irq-delay=4000,brbe-drop-inject=on"
PSEUDO_NMI = "irqchip.gicv3_pseudo_nmi=1"
# A CPU that does only these still serves guests.
DROPS, TRIMS = "brbe-inject-drop-impdef=on", "brbe-inject-trim=2"
NOT_OFFERED = "KVM does not offer BRBE"
NO_STACKS = "Cannot sample the host's branches"


@dataclass(frozen=True)
class Program:
    """A command that must pass, but for the tests that must skip, and for these reasons."""
    command: str
    skips: tuple[str, ...] = ()
    says: str = ""

    def judge(self, output: str, status: int) -> None:
        skips = tuple(re.findall(r"^(?:1\.\.0|ok .*) # SKIP (?:- )?(.*)", output, re.MULTILINE))
        expect(skips == self.skips, f"these skipped: {skips}\n{tail(output)}")
        if status == 4 and "TAP version" not in output and skips:
            return
        reasons = re.findall(r"^(?:not ok|  (?!pid=)\S|# .*Expected).*", output, re.MULTILINE)
        expect(status == 0, "\n".join([f"exit status {status}", *reasons]))
        expect(self.says in output, f"it did not say: {self.says}\n{output}")
        expect("There are" not in output, f"the list of registers is not the blessed one\n{output}")
        if "TAP version" in output:
            _, failed = tap.judge(output)
            expect(len(failed) == len(skips), "\n".join(failed))


def regs(impdef: str = "keeps", unaligned: str = "keeps") -> Program:
    """That one test's own injections are unpredictable; see guest_junk_is_not_repeated()."""
    return Program("brbe_regs -T guest_injects_junk",
                   says=f"The CPU {impdef} type 0x30, and {unaligned} unaligned addresses")


REGS = regs()
TREE = (Program("set_id_regs"), Program("get-reg-list --config=vregs"),
        Program("get-reg-list --config=vregs+pmu"), Program("vpmu_counter_access"))
OFFERED = (Program("brbe_state"), REGS, Program("brbe_freeze"), Program("brbe_hidden"),
           Program("brbe_profile"))
NO_GUEST_BRBE = (Program("brbe_regs", (NOT_OFFERED,)), *TREE[:3])
HOST_ONLY = (*NO_GUEST_BRBE, Program("brbe_hidden"),
             Program("brbe_profile -T cpu", (NOT_OFFERED,) * 4))
# The least that shows that guests have no BRBE, and that the host can profile them
FAILED_CHECK = (NO_GUEST_BRBE[0], Program("brbe_hidden -t registers_follow_the_offer"),
                Program("brbe_profile -t guest_kernel_at_low_addresses"))
NEITHER = (*NO_GUEST_BRBE, Program("brbe_hidden", (NO_STACKS,)),
           Program("brbe_profile", (NO_STACKS,)))
NO_FGT = (*NO_GUEST_BRBE, Program("brbe_profile", (NO_STACKS,)),
          Program("brbe_hidden", ("Nothing can be trapped without FEAT_FGT",) * 5))

Runs = Iterator[tuple[str, Machine, tuple[Program, ...]]]


def quick() -> Runs:
    yield "vhe-64", MACHINE, OFFERED + TREE
    yield "nvhe-64-awkward", replace(MACHINE, mode="nvhe", cpu=AWKWARD), OFFERED
    yield "vhe-8-v1", replace(MACHINE, cpu="brbe-records=8,brbe-version=1"), (REGS, *TREE[:3])
    yield "protected", replace(MACHINE, mode="protected"), HOST_ONLY
    yield "vhe-off", replace(MACHINE, append="kvm-arm.brbe=off"), HOST_ONLY
    yield "vhe-no-fgt", replace(MACHINE, cpu="brbe-fgt=off"), NO_FGT
    yield "vhe-ignores", replace(MACHINE, cpu="brbe-inject-ignore=on"), HOST_ONLY
    yield "nvhe-trims-8", replace(MACHINE, mode="nvhe", cpu="brbe-inject-trim=8"), FAILED_CHECK
    yield "vhe-inject-off", replace(MACHINE, append="arm_brbe.inject=off"), FAILED_CHECK
    yield "vhe-16-drops", replace(MACHINE, cpu=f"brbe-records=16,{DROPS}"), (regs(impdef="drops"),)
    yield ("nvhe-16-trims-2", replace(MACHINE, mode="nvhe", cpu=f"brbe-records=16,{TRIMS}"),
           (regs(unaligned="trims"),))


def full() -> Runs:
    yield "nvhe-64", replace(MACHINE, mode="nvhe"), OFFERED + TREE
    yield "vhe-64-awkward-nmi", replace(MACHINE, cpu=AWKWARD, append=PSEUDO_NMI), OFFERED
    yield "vhe-32", replace(MACHINE, cpu="brbe-records=32"), OFFERED
    yield ("nvhe-16-v1-nmi", replace(MACHINE, mode="nvhe", append=PSEUDO_NMI,
                                     cpu="brbe-records=16,brbe-version=1"), OFFERED)
    yield "nvhe-off", replace(MACHINE, mode="nvhe", append="kvm-arm.brbe=off"), HOST_ONLY
    yield "nvhe-no-fgt", replace(MACHINE, mode="nvhe", cpu="brbe-fgt=off"), NO_FGT
    yield "vhe-unlike", replace(MACHINE, cpu="brbe-records-per-cpu=64:32"), HOST_ONLY
    yield "vhe-no-brbe", replace(MACHINE, cpu="brbe-records=0"), NEITHER
    yield "nvhe-ignores", replace(MACHINE, mode="nvhe", cpu="brbe-inject-ignore=on"), HOST_ONLY
    yield ("vhe-64-drops-trims-2", replace(MACHINE, cpu=f"{DROPS},{TRIMS}"),
           tuple(regs("drops", "trims") if program == REGS else program for program in OFFERED))


def flavours() -> Runs:
    for mode in "vhe", "nvhe", "protected":
        yield f"nobrbe-{mode}", replace(MACHINE, mode=mode, kernel=BUILD / "nobrbe/Image"), NEITHER


MATRICES = {"quick": quick, "full": full, "flavours": flavours}


@cache
def outputs(name: str, machine: Machine, programs: tuple[Program, ...]) -> list[str] | Failure:
    """Each program's output and then its status, all from one boot."""
    # The tests do a fixed amount of work, so perf must not lower its sample rate.
    script = "echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent; "
    script += "".join(f"./{program.command} 2>&1; echo @@$?@@; " for program in programs)
    try:
        output = machine.run(["sh", "-c", script]).stdout
    except Failure as error:
        return error
    (BUILD / "logs" / f"kvm-{name}.log").write_text(output)
    return output.split("@@")


def check(name: str, machine: Machine, programs: tuple[Program, ...], index: int) -> None:
    parts = outputs(name, machine, programs)
    if isinstance(parts, Failure):
        raise parts
    programs[index].judge(parts[2 * index], int(parts[2 * index + 1]))


def guest_junk_is_not_repeated() -> None:
    """The model must count the guest's own bad injections, and none by KVM."""
    log = BUILD / "kvm/junk.log"
    try:
        MACHINE.run(["sh", "-c", f"./brbe_regs -t guest_injects_junk >{log.name} 2>&1"])
        total = "0"
    except Failure as error:
        counted = re.search(r"unpredictable: (\d+) in total", str(error))
        if not counted:
            raise
        total = counted[1]
    output = log.read_text()
    expect(tap.judge(output) == (1, []), output)
    expect(f"injects {total} malformed" in output, f"the model counted {total}\n{output}")


def main(matrix: str, pattern: str = "*") -> int:
    checks: dict[str, Callable[[], object]] = {
        f"{name}: {program.command}": partial(check, name, machine, programs, index)
        for name, machine, programs in MATRICES[matrix]()
        for index, program in enumerate(programs)}
    if matrix == "quick":
        checks["junk: a guest's bad injection is not repeated"] = guest_junk_is_not_repeated
        checks["released: a vCPU that the first release saved restores whole"] = partial(
            released.restores_whole, MACHINE)
    chosen = {name: run for name, run in checks.items() if fnmatch(name.split(":")[0], pattern)}
    if not chosen:
        sys.exit(f"{pattern} matches none of: {' '.join({name.split(':')[0] for name in checks})}")
    return tap.run(chosen)


if __name__ == "__main__":
    exit_with(partial(main, *sys.argv[1:]))
