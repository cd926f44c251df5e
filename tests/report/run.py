# SPDX-License-Identifier: GPL-2.0
"""Runs the installed brbe-report on the emulator: run.py quick|full [PATTERN]"""
import re
import shutil
import struct
import sys
import tempfile
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from brbe import tap
from brbe.paths import BUILD
from brbe.steps import Failure, exit_with
from brbe.vm import AWKWARD, Machine

INSTALLED = BUILD / "selftests/arm64"
MACHINE = Machine()
MAINLINE = Machine(kernel=BUILD / "mainline/Image", smp=2)
STATUS = {"RIGHT": 0, "WRONG": 1, "UNSURE": 3, "UNAVAILABLE": 4}
REPORT = "./brbe-report"
NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
SYSCTL = "/proc/sys/kernel"
SETTINGS = (f"grep -s . {SYSCTL}/perf_* /sys/devices/system/cpu/online "
            "/sys/bus/event_source/devices/*/perf_event_mux_interval_ms")
HIDE_DRIVER = "grep -v ' brbe_' /proc/kallsyms >few; mount --bind few /proc/kallsyms"
SWITCHES = ("switch_every_8_branches", "sleep_every_32_branches")


def require(condition, problem, text):
    if not condition:
        raise Failure(f"{problem}:\n{text}")


def says(text, *patterns):
    for pattern in patterns:
        require(re.search(pattern, text, re.MULTILINE), f"nothing matches {pattern}", text)


def run(machine, script, selftests=False, edit=None):
    """Runs a script in a folder whose name has a space. Without the selftests it is quicker."""
    with tempfile.TemporaryDirectory() as folder:
        share = Path(folder)
        for program in INSTALLED.glob("brbe*" if selftests else "brbe-report"):
            shutil.copy(program, share)
        if edit:
            edit(share / "brbe-report")
        return replace(machine, share=share).run(
            ["sh", "-c", f"mkdir -m 777 '/tmp/a b'; cp * '/tmp/a b'; cd '/tmp/a b'; {script}"])


def report(machine, verdict, command=REPORT, before=":", **options):
    """The file, once its last line, the exit status and the machine's settings are as expected."""
    result = run(machine, f"{before}; {SETTINGS} >before; {command} >shown; status=$?; "
                 f"cat brbe-report.txt; {SETTINGS} | diff before - >&2; "
                 "tail -n +2 brbe-report.txt | cmp - shown >&2; exit $status", **options)
    text = result.stdout
    says(text, rf"^Verdict: {verdict}\. .*\n\Z", r"^emulator +yes", "^- This is an emulator")
    require(result.returncode == STATUS[verdict], f"the status is {result.returncode}", text)
    require(result.stderr == "The report is in brbe-report.txt\n", "it left", result.stderr)
    require("psci: CPU" not in result.console, "a CPU went offline", result.console)
    return text


def figures(text, test):
    found = [float(x) for x in re.findall(rf"^ok +{test} +([-+\d.]+)(?:% full| ns)", text, re.M)]
    require(found, f"{test} has no figure", text)
    return found


def between(text, low, high, *tests):
    for test in tests:
        require(all(low <= x <= high for x in figures(text, test)),
                f"{test} is not from {low} to {high}", text)


def ran_every_program(text):
    says(text, *(f"^ok +brbe_{name}: " for name in ("filters", "fields", "gaps", "isolation")),
         " 0 failed, 0 left out")


def good_cpu():
    text = report(replace(MACHINE, smp=2), "RIGHT", selftests=True)
    says(text, r"^caps/branches +64 ", r"^caps/branch_history +0-1 ",
         r"^log .*arm_brbe: 64 branch records", "^CPUs 0-1: .* 64 records, passed the self-check",
         "^ok +brbe_gaps: signals", " 0 differ", "^arm_brbe.inject +on")
    ran_every_program(text)
    between(text, 99, 100, *SWITCHES, "new_cpu_every_32_branches")
    # A nanosecond is an instruction here, and no record is read in fewer than three.
    between(text, 3 * 64, 10000, "sample")
    between(text, figures(text, "switch_after_8_branches")[0] + 3 * 56, 10000,
            "switch_after_64_branches")


def without_history(machine, *patterns):
    text = report(machine, "RIGHT")
    says(text, "^caps/branch_history +empty", "^log .*arm_brbe: .*keeping no history",
         "^- CPUs 0 keep no history", "^ok +off_and_on_beside_ind_call", *patterns)
    between(text, 1, 50, *SWITCHES)


def unlike_cpus():
    text = report(replace(MACHINE, smp=3, cpu="brbe-records-per-cpu=8:0:32"), "RIGHT")
    says(text, "^CPUs 0: .* 8 records", "^CPUs 1: .* no record seen", "^CPUs 2: .* 32 records",
         "^== Selftests, moving between kinds", "^- Some selftests are not installed",
         "Some tests were left out")
    between(text, 99, 100, *SWITCHES)
    small, large = figures(text, "sample")
    require(small < large, "the larger buffer should cost more", text)


def without_icount():
    """The figures follow the host's clock, so only their presence is checked."""
    text = report(replace(MACHINE, icount=False), "RIGHT")
    says(text, "^ok +off_and_on_beside_ind_call", "cannot count instructions")
    for test in *SWITCHES, "sample", "switch_after_64_branches":
        figures(text, test)


def unprivileged():
    """This user could not restore the sample rate limit, so the kernel is told to leave it."""
    text = report(MACHINE, "RIGHT", f"{NOBODY} {REPORT}",
                  f"echo 2 >{SYSCTL}/perf_event_paranoid; echo 1 >{SYSCTL}/dmesg_restrict; "
                  f"echo 100 >{SYSCTL}/perf_cpu_time_max_percent",
                  selftests=True)
    says(text, "^user +not root", "^log +only root", "^ok +brbe_filters: any_user",
         "^left out brbe_isolation: cpu_wide\n +needs root", "Some tests were left out")
    between(text, 99, 100, *SWITCHES)


def stray_from_the_walk(program):
    """Changes a shift in the walk's hash, so that the checker expects other branches."""
    code = program.read_bytes()
    right, wrong = (struct.pack("<I", 0xca4c018c | shift << 10) for shift in (32, 31))
    require(code.count(right) == 1, "cannot find `eor x12, x12, x12, lsr #32`", program)
    program.write_bytes(code.replace(right, wrong))


def wrong_stacks(machine):
    says(report(machine, "WRONG", edit=stray_from_the_walk),
         r"^WRONG +switch_every_8_branches\n +task \d+", "not the branch that ran")


def interrupted():
    """The first selftest signals the report, and hangs."""
    stuck = r"printf '#!/bin/sh\nkill $PPID; sleep 1000' >brbe_filters; chmod +x brbe_filters"
    says(report(replace(MACHINE, cpu="brbe-records=8"), "UNSURE", before=stuck),
         "^FAILED +brbe_filters: did not finish", "^- A signal ended the tests")


def out_of_time():
    """The first selftest hangs. The machine's clock leaps while it does."""
    stuck = r"printf '#!/bin/sh\nsleep 1000' >brbe_filters; chmod +x brbe_filters"
    says(report(replace(MACHINE, skip_idle=True), "UNSURE", f"timeout -s KILL 120 {REPORT}", stuck),
         "^- The tests ran out of time")


def with_selftests(machine, *patterns):
    text = report(machine, "RIGHT", selftests=True)
    says(text, "^ok +brbe_moves: ", " 0 differ", *patterns)


def lowered_sample_rate():
    says(run(MACHINE, f"{NOBODY} {REPORT}").stdout,
         "^- The kernel lowered perf_event_max_sample_rate. Root can put back 100000")


def unavailable(cause, machine, *arguments):
    says(report(machine, "UNAVAILABLE", *arguments), f"^Verdict: .* Likely cause: {cause}")


def known_cpu_without_buffer():
    """The emulator poses as a Neoverse V3."""
    says(run(replace(MACHINE, cpu="brbe-records=0,midr=0x410fd840"), REPORT).stdout,
         "^emulator +no sign", "^Verdict: .* Likely cause: firmware. This kind of CPU")


def old_cpu():
    says(run(replace(MACHINE, qemu_args=("-cpu", "neoverse-n1")), REPORT).stdout,
         "^Verdict: .* Likely cause: CPU. It is older")


def bad_usage():
    output = run(MACHINE, "mkdir full; mount -t tmpfs -o size=4k none full; echo >full/x; "
                 "for words in --help --bad extra -o '-o no/file' '-o full/file' '-o .'; do "
                 f"{REPORT} $words 2>&1; echo status $?; done; "
                 f"echo 3 >{SYSCTL}/perf_event_paranoid; {NOBODY} {REPORT} -o 'c d' >/dev/full; "
                 "tail -n 1 'c d'; ls *.txt").stdout
    says(output, r"\AUsage: (.*\n)+status 0", r"'--bad'\n.*--help\nstatus 2",
         r"'extra'.*\nstatus 2", r"requires an argument.*\n.*--help\nstatus 2",
         r"cannot write no/file.*No such file.*\nstatus 2",
         r"cannot write full/file.*No space.*\nstatus 2",
         r"cannot write \..*Is a directory\nstatus 2", r"^Verdict: .*\n\Z")


def mainline():
    text = report(MAINLINE, "RIGHT", selftests=True)
    says(text, "^caps/branch_history +missing", "^CPUs 0-1: .* 64 records$", "promises no history")
    ran_every_program(text)
    between(text, 1, 50, *SWITCHES)
    between(text, 3 * 64, 30000, "sample")


QUICK = {
    "good-cpu": good_cpu,
    "failed-self-check": partial(without_history, replace(MACHINE, cpu="brbe-inject-ignore=on"),
                                 "64 records, failed the self-check"),
    "unlike-cpus": unlike_cpus,
    "no-icount": without_icount,
    "unprivileged": unprivileged,
    "wrong-stacks": partial(wrong_stacks, MACHINE),
    "interrupted": interrupted,
    "cause-cpu": partial(unavailable, "CPU. It does not", replace(MACHINE, cpu="brbe-records=0")),
    "cause-nobrbe": partial(unavailable, "arm64.nobrbe", replace(MACHINE, append="arm64.nobrbe")),
    "cause-permissions": partial(unavailable, "permissions.*paranoid", MACHINE,
                                 f"{NOBODY} {REPORT}", f"echo 3 >{SYSCTL}/perf_event_paranoid"),
    "bad-usage": bad_usage,
}

FULL = {
    "mainline": mainline,
    "mainline-wrong-stacks": partial(wrong_stacks, MAINLINE),
    "mainline-cause-cpu": partial(unavailable, "CPU. It does not",
                                  replace(MAINLINE, cpu="brbe-records=0")),
    "inject-off": partial(without_history, replace(MACHINE, append="arm_brbe.inject=off"),
                          "^arm_brbe.inject +off", "64 records, injection is off"),
    "selftests-failed-self-check": partial(
        with_selftests, replace(MACHINE, smp=2, cpu="brbe-inject-trim=8"), "failed the self-check"),
    "selftests-unlike": partial(
        with_selftests, replace(MACHINE, smp=3, cpu="brbe-records-per-cpu=8:0:32"),
        "^ok +brbe_gaps: every_kind_of_cpu"),
    "selftests-unkind": partial(
        with_selftests, replace(MACHINE, smp=2, mode="nvhe", append="irqchip.gicv3_pseudo_nmi=1",
                                cpu=f"{AWKWARD},brbe-irq-delay=40,brbe-self-empty=300"),
        "keep history, yet"),
    "out-of-time": out_of_time,
    "lowered-sample-rate": lowered_sample_rate,
    "cause-config": partial(unavailable, "config.*CONFIG_ARM64_BRBE",
                            replace(MACHINE, cpu="brbe-records=0"), REPORT, HIDE_DRIVER),
    "cause-firmware": known_cpu_without_buffer,
    "cause-old-cpu": old_cpu,
    "cause-hypervisor": partial(unavailable, "hypervisor. It hides",
                                replace(MACHINE, mode="el1", cpu="brbe-records=0")),
    "cause-hypervisor-pmu": partial(unavailable, "hypervisor. There is no PMU",
                                    replace(MACHINE, mode="el1", cpu="pmu=off")),
    "cause-firmware-pmu": partial(unavailable, "firmware. There is no PMU",
                                  replace(MACHINE, cpu="pmu=off")),
    "cause-fgt": partial(unavailable, "no FEAT_FGT", replace(MACHINE, cpu="brbe-fgt=off")),
}


def main(suite, pattern="*"):
    checks = {"quick": QUICK, "full": FULL}[suite]
    chosen = {name: check for name, check in checks.items() if fnmatch(name, pattern)}
    if not chosen:
        sys.exit(f"{pattern} matches none of: {' '.join(checks)}")
    return tap.run(chosen)


if __name__ == "__main__":
    exit_with(partial(main, *sys.argv[1:]))
