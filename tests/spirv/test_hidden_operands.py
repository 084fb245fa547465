"""Integer results that IGC would derive from each other: see docs/igc-faults.md."""

import numpy as np
import pytest
import xdsl_xpu
import xdsl_xpu.language as tl
from lanes import Kernel
from xdsl_xpu.core.errors import InternalError
from xdsl_xpu.dialects.types import i32
from xdsl_xpu.passes import spirv


def test_the_check_fails_until_the_operand_is_hidden(monkeypatch):
    kernel = Kernel(
        lambda b, x, n: b.write(x, b.binary("remui", b.read(x, i32), n)), [None, i32], "pvc"
    )
    spirv.check_igc_rules(kernel.module())
    monkeypatch.setattr(spirv.HideOperands, "apply", lambda *_: None)
    with pytest.raises(InternalError, match="from another result"):
        spirv.check_igc_rules(kernel.module())


@xdsl_xpu.jit
def neighbours(x, y, signed, unsigned):
    i = tl.arange(0, 64)
    a, b = tl.load(x + i), tl.load(y + i) * 2  # an even divisor needs no guard against overflow
    for step in tl.static_range(3):
        for out in tl.static_range(2):
            row = (signed if out else unsigned) + 256 * step + i
            dividend = a.to(row.dtype.element_ty) + step
            divisor = b.to(row.dtype.element_ty)
            tl.store(row, dividend // divisor)
            tl.store(row + 64, dividend % divisor)
            tl.store(row + 128, dividend // 7)
            tl.store(row + 192, dividend % 7)


@pytest.mark.devices("simulate:pvc")
@pytest.mark.parametrize("size", [4, *(pytest.param(n, marks=pytest.mark.wide) for n in (1, 2, 8))])
def test_both_signs_and_dividends_that_wrap(device, size):
    top = np.iinfo(f"i{size}").max
    x = np.repeat(np.array([-2, -1, 0, 45, -45, top - 1, top, -top], f"i{size}"), 8)
    y = np.tile(np.array([-7, -3, -1, 1, 2, 5, 9, 31], x.dtype), 8)
    results = [np.zeros((3, 4, 64), f"{kind}{size}") for kind in "iu"]
    neighbours[1,](x, y, *results)
    for found in results:
        for step in range(3):
            a, expected = x.view(found.dtype) + step, []
            for b in ((y * 2).view(found.dtype), 7):
                expected += [(a - np.fmod(a, b)) // b, np.fmod(a, b)]
            np.testing.assert_array_equal(found[step], expected)


@pytest.mark.devices("simulate:cri")
def test_both_halves_of_a_64_bit_product(device):
    @xdsl_xpu.jit
    def halves(x, out, FACTOR: tl.constexpr):
        a = tl.load(x + tl.arange(0, 16))
        tl.store(out + tl.arange(0, 16), (tl.umulhi(a, FACTOR) ^ FACTOR) + a * FACTOR)

    x, out = np.random.default_rng(0).integers(0, 2**64, (2, 16), np.uint64)
    halves[1,](x, out, factor := 0xF1357AEA2E62A9C5, num_warps=1)
    assert out.tolist() == [((a * factor >> 64 ^ factor) + a * factor) % 2**64 for a in x.tolist()]
