# SPDX-License-Identifier: GPL-2.0
"""Restores a vCPU that the first release saved (never make that file again), or the other base."""
from pathlib import Path

import pytest
from brbe.bases import BASE, LTS, MAINLINE
from brbe.paths import BUILD, SHARED

STATE = Path(__file__).with_name("released-vcpu-format-1.txt")
RECORDS = 64
KERNELS = {LTS: SHARED / "Image", MAINLINE: SHARED / MAINLINE / "Image"}
# With or without the series, a base refuses these from the other, so a VMM must leave them out.
REFUSED_BY = {
    # PMMIR_EL1, KVM_REG_ARM_VENDOR_HYP_BMAP_2, and ID_AA64MMFR2_EL1 for its NV field
    LTS: (0x603000000013c4f6, 0x6030000000160003, 0x603000000013c03a),
    # TCR2_EL1, PIRE0_EL1 and PIR_EL1, which this CPU lacks
    MAINLINE: (0x603000000013c103, 0x603000000013c512, 0x603000000013c513),
}


def _id(op0: int, crn: int, crm: int, op2: int) -> int:
    return 0x6030000000130000 | op0 << 14 | 1 << 11 | crn << 7 | crm << 3 | op2


# From the table in Documentation/virt/kvm/arm/brbe.rst, in the order of the guest's report
IDS = [_id(2, 9, 2, 0), *(_id(2, 9, crm, op2) for crm in range(2) for op2 in range(3)),
       *(_id(2 * (n < 32), 8, n % 16, part + n % 32 // 16 * 4)
         for n in range(RECORDS) for part in range(3))]


def expect_whole(machine, text, base, step=1):
    saved = {int(line.split()[0], 16): int(line.split()[1], 16) for line in text.splitlines()}
    wanted = [saved[register] for register in IDS]
    infos, sources = wanted[7::3], wanted[8::3]
    assert all(info & 3 for info in infos), "the state lacks a record"
    assert any(info & 0x3f03 == 0x3002 and source & 1 for info, source in zip(infos, sources)), \
        "the state lacks the first release's seam"

    known = [line for line in text.splitlines() if int(line.split()[0], 16) not in REFUSED_BY[base]]
    result = machine(kernel=KERNELS[base], share=BUILD / "kvm", smp=2).run(
        ["sh", "-c", 'echo "$1" | ./saved_vcpu restore', "sh", "\n".join(known[::step])])
    assert not result.returncode, result.stderr
    found = [int(word, 16) for word in result.stdout.split()]
    assert found == wanted, "\n".join(
        f"the guest reads register {register:#x} as {now:#x}, and not {then:#x}"
        for register, now, then in zip(IDS, found, wanted) if now != then)


@pytest.mark.parametrize("step", (1, -1), ids=("forwards", "backwards"))
def test_it_restores_whole(machine, step):
    expect_whole(machine, STATE.read_text(), BASE, step)


@pytest.mark.slow
@pytest.mark.parametrize("source, destination", [(LTS, MAINLINE), (MAINLINE, LTS)])
def test_it_moves_between_bases(machine, source, destination):
    result = machine(kernel=KERNELS[source], share=BUILD / "kvm").run(["./saved_vcpu", "save"])
    assert not result.returncode, result.stderr
    expect_whole(machine, result.stdout, destination)
