# SPDX-License-Identifier: GPL-2.0
"""The recipe that names a guest's hot functions from SPE's records."""
import pytest
from recipes import cook


@pytest.mark.slow
def test_the_spe_recipe():
    hot = cook("A guest's hot functions, with SPE").read("hot.txt").splitlines()[:20]
    print(*hot[:5], sep="\n")
    assert {"mainSort", "BZ2_compressBlock", "__pi_memset"} <= {x.split()[-1] for x in hot}, hot
