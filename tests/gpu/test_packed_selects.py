"""A choice between narrow elements that stay packed as they were loaded."""

import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl

wide = pytest.mark.wide


@xpu.jit
def choose(x, y, out, RUN: tl.constexpr):
    i = tl.arange(0, 256)
    tl.store(out + i, tl.where(i // RUN % 3 == 0, tl.load(x + i), tl.load(y + i)))


@pytest.mark.devices("simulate:pvc")
@pytest.mark.parametrize(
    ("dtype", "run"),
    [("f2", 8), ("i1", 2), pytest.param("i1", 4, marks=wide), pytest.param("i2", 1, marks=wide)],
)
def test_each_element_follows_its_own_condition(device, dtype, run):
    i = np.arange(256)
    x, y, out = (i % 127).astype(dtype), (-i % 101 - 101).astype(dtype), np.zeros(256, dtype)
    choose[(1,)](x, y, out, run)
    np.testing.assert_array_equal(out, np.where(i // run % 3 == 0, x, y))
