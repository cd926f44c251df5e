# SPDX-License-Identifier: GPL-2.0
"""Runs guests on a CPU that came online after they were made, and cannot serve them."""
import pytest
from brbe.paths import BUILD


@pytest.mark.parametrize("mode, size", [("vhe", 0), ("nvhe", 0), ("hvhe", 0), ("vhe", 32)])
def test_only_a_guest_with_brbe_is_stopped(machine, mode, size):
    result = machine(share=BUILD / "kvm", smp=2, mode=mode, append="maxcpus=1",
                     cpu=f"brbe-records-per-cpu=64:{size}").run(["./late_cpu"])
    assert result.stdout.splitlines() == ["plain: runs runs runs", "reads: runs unsupported runs",
                                          "records: runs unsupported runs"], result.stderr
