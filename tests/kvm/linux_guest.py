# SPDX-License-Identifier: GPL-2.0
"""Tests Linux as a guest of Debian's QEMU: linux_guest.py vhe|nvhe PART..."""
import re
import shutil
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import migration
import nested
import perf_data
import ring
from brbe import tap
from brbe.paths import BUILD
from brbe.steps import Failure, capture, exit_with
from brbe.vm import Machine
from ring import expect
from selftests import NO_HISTORY, STAYING_UP, failures

RECORD = "record --no-buildid --no-bpf-event"
# Host and guest run one kernel, at one address. Only the guest reads /dev/zero.
PERF_SCRIPT = f"""
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
boot
guest 'ring & ring=$!; dd if=/dev/zero of=/dev/null bs=64 & sleep 0.02'
perf kvm --guest -o kvm.data {RECORD} -b -e instructions -c 200003 -p "$qemu" -- sleep 0.04
perf {RECORD} -o kernel.data -a -j any,k -c 100003 -- sleep 0.04
guest 'kill $ring $!; wait; echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent'
guest 'perf {RECORD} -b -e instructions:u -c {ring.PERIOD} ring &'
guest 'until pidof ring; do sleep 0.02; done'
perf {RECORD} -o host.data -a -b -c 1000003 -- sh -c 'sleep 0.1; perf --version'
guest 'kill $!; wait; with_share cp perf.data /mnt/guest.data'
"""
# A guest's task switch takes many exits, which the emulator is slow at. A selftest that switches
# every few branches takes half a minute. Left out are those that need what this guest lacks: idle
# states, a clock that wakes it, KVM, and BTF.
ALL_SELFTESTS = (*STAYING_UP, "brbe_power hotplug*",
                 "brbe_snapshot [!f]* filter* from_[!f]* from_fexit_of_program")
SOME_SELFTESTS = ("brbe_open", "brbe_filters any_user any_both_levels",
                  "brbe_history migration", "brbe_gaps overflow_own exec")


@cache
def function(name: str) -> range:
    symbols = capture(["aarch64-linux-gnu-nm", "--print-size", BUILD / "vmlinux"])
    start, size = (int(x, 16) for x in re.search(rf"(\w+) (\w+) [tT] {name}\n", symbols).groups())
    return range(start, start + size)


def reaches(samples: list[perf_data.Sample], name: str) -> bool:
    return any(entry.target in function(name) for sample in samples for entry in sample.entries)


def expect_only_host_branches(samples: list[perf_data.Sample]) -> None:
    expect(sum(ring.holds(sample.ip) for sample in samples) >= 10, "the guest was not sampled")
    full = sum(len(sample.entries) == ring.RECORDS for sample in samples)
    print(f"# {full} of {len(samples)} stacks are full")
    expect(full, "no stack is full")
    expect(not reaches(samples, "read_zero"), "a stack has the guest's kernel")
    expect(not any(ring.touches(entry) for sample in samples for entry in sample.entries),
           "a stack has the guest's user space")


def perf_kvm_gives_guest_user_space(folder: Path) -> None:
    samples = [x for x in perf_data.read(folder / "kvm.data") if ring.holds(x.ip)]
    pure = [x for x in samples if all(ring.holds(y.source) and ring.holds(y.target)
                                      for y in x.entries)]
    for sample in pure:
        ring.expect_exact(sample)
    full = sum(len(sample.entries) == ring.RECORDS for sample in pure)
    expect(full >= max(10, len(samples) * 3 / 4), f"{full} of {len(samples)} stacks are full")


def perf_kvm_gives_guest_kernel(folder: Path) -> None:
    samples = perf_data.read(folder / "kvm.data")
    expect(reaches(samples, "read_zero"), "the guest's kernel is missing")
    expect(not reaches(samples, "kvm_arch_vcpu_ioctl_run"), "a stack has the host's kernel")


def host_kernel_profile_beside_a_busy_guest(folder: Path) -> None:
    expect_only_host_branches(perf_data.read(folder / "kernel.data"))


def host_profile_beside_a_recording_guest(folder: Path) -> None:
    expect_only_host_branches(perf_data.read(folder / "host.data"))


def guest_profile_beside_a_recording_host(folder: Path) -> None:
    """The host's overflows shorten some stacks."""
    samples = perf_data.read(folder / "guest.data")
    for sample in samples:
        ring.expect_exact(sample)
    full = sum(len(sample.entries) == ring.RECORDS for sample in samples)
    expect(max(100, len(samples) / 2) <= full < len(samples),
           f"{full} of {len(samples)} stacks are full")


def stacks_are_exact_across_save_and_restore(folder: Path) -> None:
    print(f"# {migration.check(folder)} (emulated)")


def selftest_passes(program: str, folder: Path) -> None:
    output = (folder / f"{program}.log").read_text()
    passed, failed = tap.judge(output)
    expect(not failed, failures(output) or output)
    expect(NO_HISTORY not in output, "the guest's driver keeps no history")
    print(f"# {program}: {passed} passed")


Checks = dict[str, Callable[[Path], None]]


def named(*checks: Callable[[Path], None]) -> Checks:
    return {check.__name__.replace("_", " "): check for check in checks}


def selftests_part(programs: tuple[str, ...]) -> tuple[str, Checks]:
    script, checks = "boot -smp 2; pin_vcpus; guest 'set -f'\n", {}
    for program in programs:
        name = program.split()[0]
        script += (f"guest 'with_share /mnt/arm64/{program} >log 2>&1; "
                   f"with_share cp log /mnt/{name}.log'\n")
        checks[f"in the guest, {program}"] = partial(selftest_passes, name)
    return script, checks


PARTS: dict[str, tuple[str, Checks]] = {
    "save": (migration.SCRIPT, named(stacks_are_exact_across_save_and_restore)),
    "perf": (PERF_SCRIPT, named(
        perf_kvm_gives_guest_user_space, perf_kvm_gives_guest_kernel,
        host_kernel_profile_beside_a_busy_guest, host_profile_beside_a_recording_guest,
        guest_profile_beside_a_recording_host)),
    "some-selftests": selftests_part(SOME_SELFTESTS),
    "all-selftests": selftests_part(ALL_SELFTESTS),
}


def run_part(mode: str, part: str) -> int:
    script, checks = PARTS[part]
    with nested.share() as folder:
        shutil.copytree(BUILD / "selftests/arm64", folder / "arm64")
        cpus = 2 if "selftests" in part else 1
        timeout = 3600 if part == "all-selftests" else Machine.timeout
        nested.run(Machine(mode=mode, smp=cpus, timeout=timeout), folder, script)
        return tap.run({f"{mode}: {name}": partial(check, folder)
                        for name, check in checks.items()})


def main(mode: str, *parts: str) -> int:
    if not parts or set(parts) - set(PARTS):
        raise Failure(f"the parts are {', '.join(PARTS)}")
    return max([run_part(mode, part) for part in parts])


if __name__ == "__main__":
    exit_with(partial(main, *sys.argv[1:]))
