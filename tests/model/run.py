# SPDX-License-Identifier: GPL-2.0
"""Runs the bare-metal suites, each on the machine that it needs, and prints TAP."""
import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

Results = Iterator[tuple[bool, str]]

EL3 = "secure=on,virtualization=on"
EL2 = "virtualization=on"
TIMEOUT = 60


@dataclass(frozen=True)
class Boot:
    suite: str
    cpu: str = ""
    records: int = 64
    version: int = 2
    machine: str = EL3
    as_kernel: bool = False
    smp: int = 1
    icount: bool = True

    def __str__(self) -> str:
        return f"{self.suite} ({self.records} records, version {self.version}, {self.machine})"


BOOTS = [
    Boot("core"),
    *(Boot("size", records=n, version=v) for n in (8, 16, 32, 64) for v in (1, 2)),
    Boot("reset", version=1),
    Boot("reset"),
    Boot("absent", records=0),
    Boot("no_el2", machine="secure=on"),
    Boot("no_fgt", "brbe-fgt=off"),
    Boot("realtime", icount=False),
    Boot("skid", "brbe-freeze-skid=3"),
    Boot("irq_delay", "brbe-irq-delay=200"),
    Boot("self_empty", "brbe-self-empty=50"),
    Boot("record_isb", "brbe-record-isb=on"),
    Boot("lazy_sync", "brbe-lazy-sync=on"),
    Boot("drop_inject", "brbe-drop-inject=on"),
    Boot("drop_impdef", "brbe-inject-drop-impdef=on"),
    Boot("trim", "brbe-inject-trim=8"),
    Boot("ignore", "brbe-inject-ignore=on"),
    Boot("strict_reads", "brbe-strict-reads=on"),
    Boot("boot", as_kernel=True, smp=2),
    Boot("boot", machine=EL2, as_kernel=True, smp=3),
    Boot("keep_state", machine=EL2, as_kernel=True),
    Boot("lose_state", "brbe-lose-state=on", machine=EL2, as_kernel=True),
    Boot("unlike", "brbe-records-per-cpu=64:8:0:32", 16, machine=EL2, as_kernel=True, smp=5),
    Boot("parallel", "brbe-irq-delay=200", machine=EL2, as_kernel=True, smp=2, icount=False),
    Boot("sdei", "sdei=on", machine=EL2, as_kernel=True, smp=2),
]


@dataclass(frozen=True)
class Emulator:
    qemu: Path
    images: Path

    def run(self, boot: Boot, *more: str) -> "subprocess.CompletedProcess[str]":
        cpu = (f"max,pauth-impdef=on,brbe-counters=on,brbe-records={boot.records},"
               f"brbe-version={boot.version},{boot.cpu}").rstrip(",")
        return subprocess.run(
            ["timeout", "--signal=KILL", str(TIMEOUT), self.qemu.absolute(),
             "-nodefaults", "-display", "none",
             "-serial", "stdio", "-M", f"virt,gic-version=3,{boot.machine}", "-cpu", cpu,
             "-smp", str(boot.smp), *(["-icount", "shift=0,sleep=off"] if boot.icount else []),
             "-semihosting-config", f"enable=on,arg={boot.suite} {boot.records} {boot.version}",
             "-kernel", self.images / ("test.img" if boot.as_kernel else "test.elf"), *more],
            stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


def suite(emulator: Emulator, boot: Boot) -> Results:
    done = emulator.run(boot)
    count = 0
    for line in done.stdout.splitlines():
        if result := re.fullmatch(r"(ok|not ok) (\w+)", line):
            count += 1
            yield result[1] == "ok", f"{boot}: {result[2]}"
        elif line.startswith("#"):
            print(line)
    if done.returncode or not count or not done.stdout.endswith(f"1..{count}\n"):
        for line in done.stderr.splitlines():
            print("#", line)
        yield False, f"{boot}: ended after {count} tests with status {done.returncode}"


def seeds(emulator: Emulator) -> Results:
    first, again, other = (emulator.run(Boot("reset", f"brbe-seed={n}")).stdout for n in (1, 1, 2))
    yield first == again != other, "the seed decides the junk"


def reports(emulator: Emulator) -> Results:
    lines = emulator.run(Boot("drop_inject", "brbe-drop-inject=on")).stderr.splitlines()
    uses = [line for line in lines if line.startswith("brbe: unpredictable: BRB INJ ")]
    yield len(uses) == 8, "the first eight unpredictable uses are printed"
    yield lines[-1:] == ["brbe: unpredictable: 9 in total"], "their total is printed at exit"
    yield "brbe" not in emulator.run(Boot("size")).stderr, "a clean run prints no report"


def bad_properties(emulator: Emulator) -> Results:
    for setting, message in [
            ("brbe-records=24", "brbe-records: 24 is not 0, 8, 16, 32 or 64"),
            ("brbe-version=3", "brbe-version: 3 is not 1 or 2"),
            ("brbe-records-per-cpu=64:4", "brbe-records-per-cpu: '4' is not"),
            ("brbe-records-per-cpu=64::8", "brbe-records-per-cpu: '' is not"),
            ("brbe-inject-trim=64", "brbe-inject-trim: 64 is more than 63"),
            ("brbe-lazy-sync=maybe", "'brbe-lazy-sync' expects 'on' or 'off'")]:
        done = emulator.run(Boot("size", setting))
        yield done.returncode == 1 and message in done.stderr, f"{setting} is refused"


def migration(emulator: Emulator) -> Results:
    done = emulator.run(Boot("size"), "-only-migratable")
    yield "branch record buffer cannot be migrated" in done.stderr, "migration is refused"
    done = emulator.run(Boot("absent", "sdei=on", records=0), "-only-migratable")
    yield "SDEI firmware cannot be migrated" in done.stderr, "migration is refused with sdei=on"


def device_tree(emulator: Emulator) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in ("brbe-lose-state", "cpu-idle-states"), ("sdei", "arm,sdei-1.0"):
            for setting in "on", "off":
                dtb = Path(folder, f"{name}-{setting}.dtb")
                emulator.run(Boot("size", f"{name}={setting}", machine=EL2, as_kernel=True),
                             "-M", "dumpdtb=" + str(dtb).replace(",", ",,"))
                yield (dtb.exists() and (text.encode() in dtb.read_bytes()) == (setting == "on"),
                       f"the device tree's {text} follows {name}={setting}")


def everything(emulator: Emulator) -> Results:
    for boot in BOOTS:
        yield from suite(emulator, boot)
    for check in seeds, reports, bad_properties, migration, device_tree:
        yield from check(emulator)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("qemu", type=Path)
    parser.add_argument("images", type=Path, help="the folder with test.elf and test.img")
    args = parser.parse_args()
    count = failures = 0
    for count, (passed, name) in enumerate(everything(Emulator(args.qemu, args.images)), 1):
        failures += not passed
        print("ok" if passed else "not ok", count, "-", name, flush=True)
    print(f"1..{count}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
