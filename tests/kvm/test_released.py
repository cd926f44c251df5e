# SPDX-License-Identifier: GPL-2.0
"""Restores a vCPU that the first release saved. Never make that file again."""
from pathlib import Path

from brbe.paths import BUILD

STATE = Path(__file__).with_name("released-vcpu-format-1.txt")
RECORDS = 64


def _id(op0: int, crn: int, crm: int, op2: int) -> int:
    return 0x6030000000130000 | op0 << 14 | 1 << 11 | crn << 7 | crm << 3 | op2


# From the table in Documentation/virt/kvm/arm/brbe.rst, in the order of the guest's report
IDS = [_id(2, 9, 2, 0), *(_id(2, 9, crm, op2) for crm in range(2) for op2 in range(3)),
       *(_id(2 * (n < 32), 8, n % 16, part + n % 32 // 16 * 4)
         for n in range(RECORDS) for part in range(3))]


def test_it_restores_whole(machine):
    text = STATE.read_text()
    saved = {int(line.split()[0], 16): int(line.split()[1], 16) for line in text.splitlines()}
    wanted = [saved[register] for register in IDS]
    infos, sources = wanted[7::3], wanted[8::3]
    assert all(info & 3 for info in infos), "the file lacks a record"
    assert any(info & 0x3f03 == 0x3002 and source & 1 for info, source in zip(infos, sources)), \
        "the file lacks that release's seam"

    result = machine(share=BUILD / "kvm", smp=2).run(
        ["sh", "-c", 'echo "$1" | ./saved_vcpu restore', "sh", text])
    assert not result.returncode, result.stderr
    found = [int(word, 16) for word in result.stdout.split()]
    assert found == wanted, "\n".join(
        f"the guest reads register {register:#x} as {now:#x}, and not {then:#x}"
        for register, now, then in zip(IDS, found, wanted) if now != then)
