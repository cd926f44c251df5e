# SPDX-License-Identifier: GPL-2.0
"""Moves a guest of Debian's QEMU between unlike hosts."""
from pathlib import Path

import nested
from brbe import tap
from brbe.paths import BUILD
from brbe.steps import exit_with
from brbe.vm import Machine
from ring import expect

UNPATCHED = Machine(kernel=BUILD / "unpatched/Image")
OFF = Machine(append="kvm-arm.brbe=off")
NO_BRBE = "guest '! grep . /sys/bus/event_source/devices/*/caps/branches'"


def save_on(machine: Machine, folder: Path) -> None:
    nested.run(machine, folder, "boot; guest 'mark=kept'; save /mnt/guest")


def moves_without_brbe(source: Machine, destination: Machine) -> None:
    with nested.share() as folder:
        save_on(source, folder)
        nested.run(destination, folder,
                   f"restore /mnt/guest; guest '[ $mark = kept ]'; {NO_BRBE}\n"
                   "guest 'perf stat -e instructions true'")


def another_size_is_refused() -> None:
    with nested.share() as folder:
        save_on(Machine(cpu="brbe-records=32"), folder)
        console = nested.run(Machine(), folder, "! restore /mnt/guest").stderr
    expect("error while loading state for instance 0x0 of device 'cpu'" in console, console)


def off_gives_the_stock_list() -> None:
    stock, off, on = (
        Machine(kernel=machine.kernel, append=machine.append, share=BUILD / "kvm").run(
            ["./get-reg-list", "--config=vregs+pmu", "--list"]).stdout.splitlines()
        for machine in (UNPATCHED, OFF, Machine()))
    expect(len(stock) > 300 and off == stock, f"these differ: {set(off) ^ set(stock)}")
    expect(set(stock) < set(on) and len(on) - len(stock) == 7 + 3 * 64,
           f"the series adds {len(on) - len(stock)} registers")


def main() -> int:
    return tap.run({
        "saved on an unpatched kernel, restored here":
            lambda: moves_without_brbe(UNPATCHED, Machine()),
        "saved with kvm-arm.brbe=off, restored on an unpatched kernel":
            lambda: moves_without_brbe(OFF, UNPATCHED),
        "kvm-arm.brbe=off lists what an unpatched kernel does": off_gives_the_stock_list,
        "a restore onto another size of buffer is refused": another_size_is_refused,
    })


if __name__ == "__main__":
    exit_with(main)
