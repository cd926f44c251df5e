# SPDX-License-Identifier: GPL-2.0
"""Boots one machine under the plugin, runs rounds in it, and reads the plugin's report."""
import shutil
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from brbe.paths import BUILD
from brbe.steps import Failure
from brbe.vm import AWKWARD, Machine

HOOKS = ("cpu_switch_to", "wake_up_new_task", "perf_output_sample")
UNKIND = f"{AWKWARD},brbe-self-empty=3000,brbe-drop-inject=on"
UNKIND_IRQ_DELAY = 60
# The first run of sqlite3 reads it from the host, which is better done outside a round.
SCRIPT = 'cp guest /tmp && sqlite3 :memory: "" && exec /tmp/guest "$@"'


@dataclass(frozen=True)
class Hardware:
    records: int
    mode: str
    unkind: bool
    smp: int
    nmi: bool

    def __str__(self) -> str:
        return (f"{self.records}-{self.mode}-{'unkind' if self.unkind else 'kind'}"
                f"-smp{self.smp}{'-nmi' if self.nmi else ''}")


@dataclass
class Report:
    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    faults: list[str] = field(default_factory=list)

    def total(self) -> Counter[str]:
        return sum(self.counts.values(), Counter())


def parse_report(text: str) -> Report:
    report = Report()
    for line in text.splitlines():
        if line.startswith("count "):
            _, scenario, name, number = line.split()
            report.counts[scenario][name] += int(number)
        elif line.startswith("fault "):
            report.faults.append(line.removeprefix("fault "))
        else:
            report.faults[-1] += "\n" + line
    return report


def find_hooks(vmlinux: Path) -> list[str]:
    if not vmlinux.is_file():
        raise Failure(f"{vmlinux} is missing; see `make kernel`")
    symbols = subprocess.check_output(["aarch64-linux-gnu-nm", "-P", vmlinux], text=True)
    addresses = {words[0]: words[2] for words in map(str.split, symbols.splitlines())
                 if words[0] in HOOKS}
    if missing := set(HOOKS) - set(addresses):
        raise Failure(f"{vmlinux} has no {', '.join(sorted(missing))}")
    return [f"{name}={address}" for name, address in addresses.items()]


def run_rounds(hardware: Hardware, kernel: Path, seed: int, scenarios: Sequence[str]) -> Report:
    """The kernel is a folder with an Image and its vmlinux."""
    delay = UNKIND_IRQ_DELAY if hardware.unkind else 0
    cpu = f"brbe-records={hardware.records},brbe-seed={seed}"
    if hardware.unkind:
        cpu += f",{UNKIND},brbe-irq-delay={delay}"
    with tempfile.TemporaryDirectory(prefix="brbe-oracle-") as name:
        folder = Path(name)
        shutil.copy(BUILD / "oracle/guest", folder)
        options = [f"file={BUILD / 'oracle/plugin.so'}", f"report={folder / 'report'}",
                   f"records={hardware.records}", f"irq-delay={delay}",
                   *find_hooks(kernel / "vmlinux")]
        result = Machine(
            kernel=kernel / "Image", cpu=cpu, smp=hardware.smp, mode=hardware.mode, share=folder,
            append=f"irqchip.gicv3_pseudo_nmi={hardware.nmi:d}", skip_idle=True,
            qemu_args=["-plugin", ",".join(option.replace(",", ",,") for option in options)],
        ).run(["sh", "-c", SCRIPT, "sh", str(seed), *scenarios])
        if result.returncode:
            raise Failure(f"the rounds ended with status {result.returncode}:\n{result.stderr}")
        return parse_report((folder / "report").read_text())
