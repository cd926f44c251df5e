# SPDX-License-Identifier: GPL-2.0
"""Moves a guest of Debian's QEMU between unlike hosts."""
import nested
import pytest
from brbe.paths import BUILD

pytestmark = pytest.mark.slow

UNPATCHED = dict(kernel=BUILD / "unpatched/Image")
OFF = dict(append="kvm-arm.brbe=off")
SAVE = "boot; guest 'mark=kept'; save /mnt/guest"
NO_BRBE = "guest '! grep . /sys/bus/event_source/devices/*/caps/branches'"


@pytest.mark.parametrize("source, destination", [(UNPATCHED, {}), (OFF, UNPATCHED)],
                         ids=("from-unpatched", "off-to-unpatched"))
def test_a_guest_moves_without_brbe(machine, source, destination):
    with nested.share() as folder:
        nested.run(machine(**source), folder, SAVE)
        nested.run(machine(**destination), folder,
                   f"restore /mnt/guest; guest '[ $mark = kept ]'; {NO_BRBE}\n"
                   "guest 'perf stat -e instructions true'")


def test_another_size_of_buffer_is_refused(machine):
    with nested.share() as folder:
        nested.run(machine(cpu="brbe-records=32"), folder, SAVE)
        console = nested.run(machine(), folder, "! restore /mnt/guest").stderr
    assert "error while loading state for instance 0x0 of device 'cpu'" in console, console


def test_off_gives_the_stock_list(machine):
    stock, off, on = (
        machine(share=BUILD / "kvm", **options).run(
            ["./get-reg-list", "--config=vregs+pmu", "--list"]).stdout.splitlines()
        for options in (UNPATCHED, OFF, {}))
    assert len(stock) > 300 and off == stock, f"these differ: {set(off) ^ set(stock)}"
    assert set(stock) < set(on) and len(on) - len(stock) == 7 + 3 * 64, \
        f"the series adds {len(on) - len(stock)} registers"
