"""Reversals of a few bits, on which IGC would crash: see docs/igc-faults.md."""

import numpy as np
import pytest
import xdsl_xpu
import xdsl_xpu.language as tl
from lanes import Kernel
from xdsl_xpu.core.errors import InternalError
from xdsl_xpu.dialects.types import i32
from xdsl_xpu.passes import spirv

FOUR_BITS = [0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15]


@xdsl_xpu.jit
def two_bits(x):
    return (x & 1) << 1 | x >> 1 & 1


@xdsl_xpu.jit
def half_of_four(x):
    return 8 * (x & 1) + (x & 2) * 2


@xdsl_xpu.jit
def in_two_steps(x):
    pairs = (x & 5) << 1 | x >> 1 & 5
    return pairs >> 2 ^ (pairs & 3) << 2


@xdsl_xpu.jit
def by_division(x):
    return x % 2 * 2 + x // 2 % 2


@xdsl_xpu.jit
def by_selects(x):
    high = tl.where(x & 1 != 0, 2, 0)
    return tl.where(x & 2 != 0, high | 1, high)


@xdsl_xpu.jit
def in_a_loop(x):
    found = tl.zeros_like(x)
    for _ in range(4):
        found, x = found << 1 | x & 1, x >> 1
    return found


@xdsl_xpu.jit
def apply(x, function: tl.constexpr):
    i = tl.arange(0, 64)
    tl.store(x + i, function(tl.load(x + i)))


@pytest.mark.devices("simulate:pvc")
@pytest.mark.parametrize("dtype", ["i4", "i8", "u2"])
@pytest.mark.parametrize(
    ("function", "table"),
    [
        (two_bits, [0, 2, 1, 3]),
        (half_of_four, [0, 8, 4, 12]),
        (by_division, [0, 2, 1, 3]),
        (by_selects, [0, 2, 1, 3]),
        (in_two_steps, FOUR_BITS),
        (in_a_loop, FOUR_BITS),
    ],
)
def test_reversed_bits_of_a_loaded_vector(device, function, table, dtype):
    apply[1,](x := np.arange(64, dtype=dtype), function, num_warps=1)
    np.testing.assert_array_equal(x, np.resize(table, 64))


def test_the_check_fails_until_a_reversal_is_hidden(monkeypatch):
    def body(b, x):
        value = b.read(x, i32)
        b.write(x, b.add(b.mul(b.and_(value, 1), 2), b.shr(b.and_(value, 2), 1)))

    spirv.check_igc_rules(Kernel(body, [None], "pvc").module())
    monkeypatch.setattr(spirv.HideReversals, "apply", lambda *_: None)
    with pytest.raises(InternalError, match="reversal of bits"):
        spirv.check_igc_rules(Kernel(body, [None], "pvc").module())
