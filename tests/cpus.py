# SPDX-License-Identifier: GPL-2.0
"""The unkind CPUs, as properties of the model (docs/model.md)."""
from typing import NamedTuple

PSEUDO_NMI = "irqchip.gicv3_pseudo_nmi=1"

# What the architecture allows a CPU, none of which entitles the driver to a short stack
SKID, ISB, LAZY, LOSES_STATE = QUIRKS = (
    "brbe-freeze-skid=3", "brbe-record-isb=on", "brbe-lazy-sync=on", "brbe-lose-state=on")
# Mainline's driver trips this check, and so does our first release.
STRICT = "brbe-strict-reads=on"
AWKWARD = ",".join((*QUIRKS, STRICT))
LATE = "brbe-irq-delay=40"

# These do entitle it to one.
SELF_EMPTY, DROP_INJECT = "brbe-self-empty=300", "brbe-drop-inject=on"
UNKIND = f"{AWKWARD},{LATE},{SELF_EMPTY},{DROP_INJECT}"

# Firmware that forbids the buffer
UNDEF, HANGS = "brbe-firmware=undef", "brbe-firmware=hang"

# CPUs that inject badly
DROPS, TRIMS_2 = "brbe-inject-drop-impdef=on", "brbe-inject-trim=2"
IGNORES, TRIMS_8 = "brbe-inject-ignore=on", "brbe-inject-trim=8"
INJECT_OFF = "arm_brbe.inject=off"


class Flaw(NamedTuple):
    """A way to meet the driver's check of injection, and whether it then keeps history."""
    name: str = ""
    cpu: str = ""
    append: str = ""
    keeps_history: bool = True


FLAWS = {flaw.name: flaw for flaw in (
    Flaw("ignores", IGNORES, keeps_history=False),
    Flaw("trims-8", TRIMS_8, keeps_history=False),
    Flaw("inject-off", append=INJECT_OFF, keeps_history=False),
    Flaw("drops-impdef", DROPS),
    Flaw("trims-2", TRIMS_2))}
