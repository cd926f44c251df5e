# SPDX-License-Identifier: GPL-2.0
"""Tests the tools that use branch records: run.py quick|perf|llvm|btf [NAME-PATTERN]"""
import sys
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial

import optimisers
import own_perf
import reports
import snapshots
from brbe import tap
from brbe.steps import exit_with

SUITES: dict[str, dict[str, Callable[[], object]]] = {
    "quick": {
        "snapshots": partial(snapshots.selftest, snapshots.MACHINE, *snapshots.WITHOUT_BTF),
        "snapshots on awkward hardware, with nVHE and pseudo-NMIs":
            partial(snapshots.selftest, snapshots.AWKWARD_NVHE, *snapshots.WITHOUT_BTF),
        "snapshots beside a guest":
            partial(snapshots.selftest, snapshots.MACHINE, "brbe_snapshot_guest"),
        "snapshots beside a guest, on that awkward hardware":
            partial(snapshots.selftest, snapshots.AWKWARD_NVHE, "brbe_snapshot_guest"),
        **reports.CHECKS,
    },
    "perf": own_perf.CHECKS,
    "llvm": {
        "BOLT": optimisers.bolt,
        "AutoFDO": optimisers.autofdo,
        "a kernel profile": optimisers.kernel,
    },
    "btf": {
        "snapshots from fexit":
            partial(snapshots.selftest, snapshots.BTF, "brbe_snapshot", "from_fexit*"),
        "the BPF recipe": snapshots.recipe,
    },
}


def main(suite: str, pattern: str = "*") -> int:
    chosen = {name: check for name, check in SUITES[suite].items() if fnmatch(name, pattern)}
    if not chosen:
        sys.exit(f"{pattern} matches none of: {', '.join(SUITES[suite])}")
    return tap.run(chosen)


if __name__ == "__main__":
    exit_with(partial(main, *sys.argv[1:]))
