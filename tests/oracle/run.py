# SPDX-License-Identifier: GPL-2.0
"""Checks sampled branch stacks against a log of what the emulator really ran."""
import argparse
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from boot import Hardware, Report, run_rounds
from brbe import tap
from brbe.paths import BUILD
from brbe.steps import Failure

STEADY = ("steady", "steady-calls", "steady-thread")
DENSE = ("dense", "dense-levels")
SCENARIOS = (*STEADY, *DENSE, "user", "switching", "exceptions", "kernel", "levels", "cpu-wide",
             "cpu-wide-user", "mixed", "mixed-user", "rotation", "frequency", "toggle", "throttle",
             "hotplug", "kvm", "sqlite")
# The workloads cause no SError and set no watchpoint.
KINDS = ("b", "br", "bl", "blr", "ret", "cond", "isb", "eret", "call", "trap", "inst_debug",
         "alignment", "inst_fault", "data_fault", "irq")
PLANTED = ("dropped_entry", "foreign_address", "forbidden_address", "stale_stack",
           "joined_history", "wrong_type", "wrong_priv", "wrong_cycles", "stray_bit")

# The number of CPUs and the kind of interrupt each meet every size, mode and temper.
FULL = [Hardware(8 << size, ("vhe", "nvhe")[mode], bool(unkind),
                 smp=(2, 4)[(size + mode + unkind) % 2], nmi=bool((size // 2 + mode + unkind) % 2))
        for size, mode, unkind in itertools.product(range(4), range(2), range(2))]
QUICK = [FULL[1], FULL[6], FULL[11], FULL[12]]
# The machines, the rounds in each, and the least number of stacks. A round of exceptions meets the
# rarest kinds only about once.
CAMPAIGNS = {"quick": (QUICK, SCENARIOS + ("exceptions",) * 4, 50_000),
             "full": (FULL, SCENARIOS + (*DENSE, "dense", "switching") * 3, 1_000_000)}


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def note(text: str) -> None:
    print("#", text, flush=True)


def fullness(counts: Counter[str], records: int) -> float:
    return counts["user_entries"] / max(counts["user_samples"] * records, 1)


def whole_share(counts: Counter[str]) -> float:
    """The stacks that are full, or reach back to their task's start or previous overflow."""
    return counts["user_whole"] / max(counts["user_samples"], 1)


def steady_counts(report: Report) -> Counter[str]:
    return sum((report.counts[name] for name in STEADY), Counter())


class Campaign:
    def __init__(self, kernel: Path, seed: int, scenarios: Sequence[str]) -> None:
        self.kernel = kernel
        self.seed = seed
        self.scenarios = scenarios
        self.reports: dict[Hardware, Report] = {}

    def total(self) -> Counter[str]:
        return sum((report.total() for report in self.reports.values()), Counter())

    def check_machine(self, hardware: Hardware) -> None:
        seed = self.seed * len(FULL) + FULL.index(hardware)
        report = self.reports[hardware] = run_rounds(hardware, self.kernel, seed, self.scenarios)
        total = report.total()
        steady = steady_counts(report)
        note(f"{hardware}: {total['samples']} samples, {total['stacks']} with entries")
        note(f"user-only stacks: {fullness(total, hardware.records):.1%} full in all rounds, "
             f"{fullness(report.counts['steady-thread'], hardware.records):.1%} in steady-thread, "
             f"{fullness(steady, hardware.records):.1%} in all steady rounds, "
             f"where {steady['user_whole']} of {steady['user_samples']} lost nothing")
        require(not total["faults"],
                f"{total['faults']} wrong stacks (--seed {self.seed} --machine {hardware}), "
                "among them:\n" + "\n".join(report.faults[:8]))

    def check_count(self, least: int) -> None:
        total = self.total()
        note(f"{total['samples']} samples, {total['stacks']} good stacks with entries "
             f"({total['kernel_stacks']} of events that record the kernel), "
             f"{total['entries']} entries, {total['steps']} steps in the logs")
        require(total["stacks"] >= least, f"only {total['stacks']} stacks")

    def check_variety(self) -> None:
        total = self.total()
        note(f"{total['across_switch']} stacks span a context switch and {total['across_cpus']} "
             f"a migration; {total['exact_cycles']} cycle counts were checked exactly and "
             f"{total['bounded_cycles']} against a range")
        note("entries: " + ", ".join(f"{total['kind:' + kind]} {kind}" for kind in KINDS))
        for scenario in SCENARIOS:
            stacks = sum(report.counts[scenario]["stacks"] for report in self.reports.values())
            require(stacks >= 100, f"{scenario} gave only {stacks} stacks")
        for kind in KINDS:
            require(total["kind:" + kind], f"no stack held an entry of the kind {kind}")
        require(total["throttles"], "no event was throttled")
        require(total["exact_cycles"] >= total["entries"] / 3, "too many cycle counts are zero")

    def kind_reports(self) -> dict[Hardware, Report]:
        reports = {each: report for each, report in self.reports.items() if not each.unkind}
        require(reports, "no kind machine ran")
        return reports

    def check_fullness(self) -> None:
        for hardware, report in self.kind_reports().items():
            counts = steady_counts(report)
            full = fullness(report.counts["steady-thread"], hardware.records)
            require(full >= 0.99, f"{hardware}: a thread's stacks are {full:.2%} full")
            # Each CPU has a counter of its own, so two overflows may come close together.
            require(whole_share(counts) >= 0.99,
                    f"{hardware}: only {whole_share(counts):.2%} of stacks lost nothing")
            require(counts["across_switch"] >= counts["stacks"] / 50 and counts["across_cpus"],
                    f"{hardware}: of {counts['stacks']} stacks only {counts['across_switch']} "
                    f"span a switch and {counts['across_cpus']} a migration")

    def check_freeze(self) -> None:
        for hardware, report in self.kind_reports().items():
            total = report.total()
            require(total["kernel_in_handler"] < total["kernel_stacks"] / 100,
                    f"{hardware}: {total['kernel_in_handler']} of {total['kernel_stacks']} "
                    "stacks end inside the interrupt")

    def check_planted(self, fault: str) -> None:
        total = self.total()
        planted, missed = total["planted:" + fault], total["missed:" + fault]
        ran_too = total["ran_too:" + fault]
        note(f"{fault}: {planted - missed - ran_too} of {planted} caught; "
             f"{ran_too} became another true run")
        require(planted >= 100, f"only {planted} were planted")
        require(not missed, f"{missed} were missed")
        require(ran_too <= planted / 100, f"{ran_too} passed for another run")


def main() -> int:
    machines = {str(hardware): hardware for hardware in FULL}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("campaign", choices=CAMPAIGNS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kernel", type=Path, default=BUILD, metavar="FOLDER",
                        help="with an Image and its vmlinux (default: build)")
    parser.add_argument("--machine", action="append", choices=machines, metavar="NAME",
                        help="check the stacks of this machine alone, e.g. " + str(FULL[0]))
    parser.add_argument("--scenario", action="append", choices=SCENARIOS,
                        help="check the stacks of this scenario alone; one round for each mention")
    args = parser.parse_args()
    if not 0 <= args.seed < 1 << 24:
        parser.error(f"--seed must be from 0 to {(1 << 24) - 1}")

    hardwares, rounds, least = CAMPAIGNS[args.campaign]
    if args.machine:
        hardwares = [machines[name] for name in args.machine]
    campaign = Campaign(args.kernel, args.seed, args.scenario or rounds)
    checks: dict[str, Callable[[], object]] = {
        f"every stack is exact on {hardware}": partial(campaign.check_machine, hardware)
        for hardware in hardwares}
    if not args.machine and not args.scenario:
        checks |= {
            f"at least {least} stacks had entries": partial(campaign.check_count, least),
            "every scenario and kind of branch was seen": campaign.check_variety,
            "user-only stacks stay 99% full across switches and migration": campaign.check_fullness,
            "kernel stacks end before the overflow interrupt": campaign.check_freeze,
            **{f"the checker catches a planted {fault}": partial(campaign.check_planted, fault)
               for fault in PLANTED}}
    return tap.run(checks)


if __name__ == "__main__":
    sys.exit(main())
