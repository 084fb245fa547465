"""Phis of bools: see docs/igc-faults.md."""

import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl


@pytest.mark.devices("simulate:pvc")
def test_bools_survive_a_loop_of_nested_branches(device):
    @triton.jit
    def kernel(x):
        at = x + tl.arange(0, 256)
        tl.store(at, tl.sort(tl.load(at)))

    x = np.random.default_rng(0).random(256) < 0.5
    expected = np.sort(x)
    kernel[(1,)](x)
    np.testing.assert_array_equal(x, expected)
