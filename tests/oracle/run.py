# SPDX-License-Identifier: GPL-2.0
"""Checks sampled branch stacks against a log of what the emulator really ran."""
import argparse
import itertools
import resource
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from boot import Flaw, Hardware, Report, run_rounds
from brbe import tap
from brbe.paths import BUILD
from brbe.steps import Failure

STEADY = ("steady", "steady-calls", "steady-thread")
MOVES = ("rseq", "debugger-jump", "uprobe-stepped", "uprobe-simulated", "uprobe-return",
         "emulation", "restart")
HOST = (*STEADY, "dense", "dense-levels", "user", "switching", "exceptions", "faults", "kernel",
        "levels", "cpu-wide", "cpu-wide-user", "mixed", "mixed-user", "rotation", "frequency",
        "toggle", "toggle-wide", "throttle", "hotplug", "kvm", "sqlite")
PC = (*MOVES, "debugger-step")
GUESTS = ("guest-restore", "guest-user", "guest-levels", "guest-shared", "guest-watched",
          "guest-watched-user")
SCENARIOS = (*HOST, *PC, "mid-switch", "bulk", *GUESTS)
VIEWS = {"host": "of the host", "in-guest": "sampled in a guest",
         "of-guest": "of a guest, sampled by its host"}
# The workloads cause no SError and set no watchpoint.
KINDS = ("b", "br", "bl", "blr", "ret", "cond", "isb", "eret", "call", "trap", "inst_debug",
         "alignment", "inst_fault", "data_fault", "irq")
PLANTED = ("dropped_entry", "foreign_address", "forbidden_address", "stale_stack",
           "joined_history", "wrong_type", "wrong_priv", "wrong_cycles", "stray_bit")

# The number of CPUs and the kind of interrupt each meet every size, mode and temper.
SOUND = [Hardware(8 << size, ("vhe", "nvhe")[mode], bool(unkind),
                  smp=(2, 4)[(size + mode + unkind) % 2], nmi=bool((size // 2 + mode + unkind) % 2))
         for size, mode, unkind in itertools.product(range(4), range(2), range(2))]
FLAWED = [
    Hardware(32, "vhe", False, 2, False, Flaw("drops-impdef", "brbe-inject-drop-impdef=on")),
    Hardware(64, "nvhe", False, 2, True, Flaw("trims-2", "brbe-inject-trim=2")),
    Hardware(32, "vhe", False, 2, True, Flaw("trims-8", "brbe-inject-trim=8", "", False)),
    Hardware(64, "nvhe", False, 2, False, Flaw("ignores", "brbe-inject-ignore=on", "", False)),
    Hardware(16, "vhe", False, 4, True, Flaw("inject-off", "", "arm_brbe.inject=off", False)),
]
MACHINES = SOUND + FLAWED

Plan = Mapping[Hardware, Sequence[str]]
# The two unkind machines share the scenarios.
QUICK: Plan = {
    SOUND[1]: HOST[::2] + ("bulk",),
    SOUND[6]: HOST + PC + ("mid-switch",) + GUESTS,
    SOUND[11]: HOST[1::2],
    SOUND[12]: HOST + PC + GUESTS,
    FLAWED[0]: ("steady-thread", "toggle-wide"),
    FLAWED[2]: ("steady-thread", "toggle-wide"),
}
# Guests are slow, so half of the sound machines do without.
FULL: Plan = {
    hardware: HOST + PC + ("mid-switch",) + ("bulk",) * 20
    + GUESTS * (hardware in FLAWED[:2] or hardware in SOUND and hardware.records in (16, 64))
    for hardware in MACHINES}
# With the least number of good stacks with entries, for each view.
CAMPAIGNS = {"quick": (QUICK, {"host": 50_000, "in-guest": 1000, "of-guest": 2000}),
             "full": (FULL, {"host": 10_000_000, "in-guest": 5000, "of-guest": 20_000})}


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


class Campaign:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.reports: dict[Hardware, Report] = {}

    def total(self, *scenarios: str, view: str = "") -> Counter[str]:
        return sum((report.total(*scenarios, view=view) for report in self.reports.values()),
                   Counter())

    def check_machine(self, hardware: Hardware, run: Future[Report]) -> None:
        report = self.reports[hardware] = run.result()
        total = report.total()
        note(f"{hardware}: {total['samples']} samples, {total['stacks']} with entries")
        require(not total["faults"],
                f"{total['faults']} wrong stacks (--seed {self.seed} --machine {hardware}), "
                "among them:\n" + "\n".join(report.faults[:8]))

    def check_count(self, view: str, least: int) -> None:
        total = self.total(view=view)
        note(f"{view}: {total['stacks']} good stacks with {total['entries']} entries; "
             f"{total['across_switch']} span a switch, {total['across_exit']} an exit "
             f"and {total['across_restore']} a restore")
        require(total["stacks"] >= least, f"only {total['stacks']} stacks")

    def check_variety(self) -> None:
        total = self.total()
        note("entries: " + ", ".join(f"{total['kind:' + kind]} {kind}" for kind in KINDS))
        for scenario in SCENARIOS:
            stacks = self.total(scenario)["stacks"]
            require(stacks >= 100, f"{scenario} gave only {stacks} stacks")
        for kind in KINDS:
            require(total["kind:" + kind], f"no stack held an entry of the kind {kind}")
        require(total["throttles"], "no event was throttled")
        require(total["exact_cycles"] >= total["entries"] / 3, "too many cycle counts are zero")

    def check_guests(self) -> None:
        for mode in "vhe", "nvhe":
            reports = [report for each, report in self.reports.items() if each.mode == mode]
            for view, span in (("in-guest", "exit"), ("in-guest", "restore"), ("of-guest", "exit")):
                stacks = sum(report.total(view=view)["across_" + span] for report in reports)
                note(f"{mode}: {stacks} {view} stacks span {span}s")
                require(stacks >= 5, f"{mode}: only {stacks} {view} stacks span {span}s")

    def check_moves(self) -> None:
        ended = {scenario: self.total(scenario)["ends_at_move"] for scenario in MOVES}
        note("stacks that end at a move: " + ", ".join(f"{n} {name}" for name, n in ended.items()))
        require(min(ended.values()) >= 50, "too few")

    def check_steps(self) -> None:
        stacks = self.total("debugger-step")["across_switch"]
        note(f"{stacks} stacks span a stop in the debugger")
        require(stacks >= 20, "too few")

    def check_mid_switch(self) -> None:
        samples = sum(report.total("mid-switch")["near_switch"]
                      for hardware, report in self.reports.items() if hardware.nmi)
        note(f"{samples} pseudo-NMIs came just after cpu_switch_to")
        require(samples >= 10, "too few")

    def kind_reports(self, keeps_history: bool) -> dict[Hardware, Report]:
        reports = {each: report for each, report in self.reports.items()
                   if not each.unkind and each.flaw.keeps_history == keeps_history}
        require(reports, "no such machine ran")
        return reports

    def check_fullness(self) -> None:
        for hardware, report in self.kind_reports(keeps_history=True).items():
            counts = report.total(*STEADY)
            full = fullness(report.total("steady-thread"), hardware.records)
            note(f"{hardware}: a thread's stacks are {full:.1%} full; {counts['user_whole']} of "
                 f"{counts['user_samples']} steady stacks lost nothing")
            require(full >= 0.99, f"{hardware}: a thread's stacks are {full:.2%} full")
            # Each CPU has a counter of its own, so two overflows may come close together.
            require(whole_share(counts) >= 0.99,
                    f"{hardware}: only {whole_share(counts):.2%} of stacks lost nothing")
            require(counts["across_switch"] >= counts["stacks"] / 50 and counts["across_cpus"],
                    f"{hardware}: of {counts['stacks']} stacks only {counts['across_switch']} "
                    f"span a switch and {counts['across_cpus']} a migration")

    def check_no_history(self) -> None:
        for hardware, report in self.kind_reports(keeps_history=False).items():
            thread = report.total("steady-thread")
            note(f"{hardware}: a thread's stacks are {fullness(thread, hardware.records):.1%} full")
            require(thread["stacks"] >= max(thread["samples"] / 2, 10),
                    f"{hardware}: {thread['stacks']} of {thread['samples']} stacks have entries")
            spanning = report.total()["across_switch"]
            require(not spanning, f"{hardware}: {spanning} stacks span a switch")

    def check_freeze(self) -> None:
        for hardware, report in self.reports.items():
            total = report.total()
            require(hardware.unkind or total["kernel_in_handler"] <= total["kernel_stacks"] / 100,
                    f"{hardware}: {total['kernel_in_handler']} of {total['kernel_stacks']} "
                    "stacks end inside the interrupt")

    def check_planted(self, view: str) -> None:
        total = self.total(view=view)
        for fault in PLANTED + ("host_address",) * (view != "host"):
            planted, missed, ran_too = (total[f"{name}:{fault}"]
                                        for name in ("planted", "missed", "ran_too"))
            note(f"{fault}: {planted - missed - ran_too} of {planted} caught; "
                 f"{ran_too} became another true run")
            require(planted >= 100, f"only {planted} were planted")
            require(not missed, f"{missed} were missed")
            require(ran_too <= planted / 100, f"{ran_too} passed for another run")

    def summarize(self) -> None:
        total = self.total()
        planted, missed, ran_too = (
            sum(number for name, number in total.items() if name.startswith(prefix))
            for prefix in ("planted:", "missed:", "ran_too:"))
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        note(f"in all: {total['samples']} samples, {total['stacks']} good stacks with entries, "
             f"{total['faults']} wrong stacks; {planted - missed - ran_too} of {planted} planted "
             f"faults refused; {usage.ru_utime + usage.ru_stime:.0f} CPU seconds")

    def checks(self, least: Mapping[str, int]) -> dict[str, Callable[[], object]]:
        return {
            **{f"at least {least[view]} stacks {words} had entries":
               partial(self.check_count, view, least[view]) for view, words in VIEWS.items()},
            "every scenario and kind of branch was seen": self.check_variety,
            "guests' stacks span exits and restores, under VHE and nVHE": self.check_guests,
            "stacks reach each kind of move of the user PC": self.check_moves,
            "single-stepping keeps history": self.check_steps,
            "CPU-wide samples were taken in the middle of a switch": self.check_mid_switch,
            "user-only stacks stay 99% full across switches and migration": self.check_fullness,
            "a CPU that fails the self-check gives stacks, but no history": self.check_no_history,
            "kernel stacks end before the overflow interrupt": self.check_freeze,
            **{f"the checker catches faults planted in stacks {words}":
               partial(self.check_planted, view) for view, words in VIEWS.items()}}


def main() -> int:
    machines = {str(hardware): hardware for hardware in MACHINES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("campaign", choices=CAMPAIGNS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1, help="machines to run at a time")
    parser.add_argument("--kernel", type=Path, default=BUILD, metavar="FOLDER",
                        help="with an Image and its vmlinux (default: build)")
    parser.add_argument("--machine", action="append", choices=machines, metavar="NAME",
                        help="check the stacks of this machine alone, e.g. " + str(MACHINES[0]))
    parser.add_argument("--scenario", action="append", choices=SCENARIOS,
                        help="check the stacks of this scenario alone; one round for each mention")
    args = parser.parse_args()
    if not 0 <= args.seed < 1 << 24:
        parser.error(f"--seed must be from 0 to {(1 << 24) - 1}")
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")

    plan, least = CAMPAIGNS[args.campaign]
    campaign = Campaign(args.seed)
    checks: dict[str, Callable[[], object]] = {}
    pool = ThreadPoolExecutor(args.jobs)
    try:
        for hardware in map(machines.get, args.machine) if args.machine else plan:
            run = pool.submit(run_rounds, hardware, args.kernel,
                              args.seed * len(MACHINES) + MACHINES.index(hardware),
                              args.scenario or plan.get(hardware, FULL[hardware]))
            checks[f"every stack is exact on {hardware}"] = partial(
                campaign.check_machine, hardware, run)
        if not args.machine and not args.scenario:
            checks |= campaign.checks(least)
        status = tap.run(checks)
    finally:
        pool.shutdown(cancel_futures=True)
    campaign.summarize()
    return status


if __name__ == "__main__":
    sys.exit(main())
