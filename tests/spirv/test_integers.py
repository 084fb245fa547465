"""Integer divisions and products that IGC would get wrong: see docs/igc-faults.md."""

import ml_dtypes
import numpy as np
import pytest
import xdsl_xpu
import xdsl_xpu.language as tl
from lanes import Kernel
from xdsl_xpu.core.errors import InternalError
from xdsl_xpu.dialects.types import i32, i64
from xdsl_xpu.passes import spirv
from xdsl_xpu.passes.spirv import elementwise

pytestmark = pytest.mark.filterwarnings("ignore:overflow")


def kernel_with(name, element):
    return Kernel(
        lambda b, x: b.write(x, b.binary(name, b.read(x, element), b.read(x, element))),
        [None],
        "pvc",
    )


def test_the_check_fails_until_a_product_is_hidden(monkeypatch):
    spirv.check_igc_rules(kernel_with("mulhiui", i64).module())
    monkeypatch.setattr(spirv.HideOperands, "apply", lambda *_: None)
    with pytest.raises(InternalError, match="with its low half"):
        spirv.check_igc_rules(kernel_with("mulhiui", i64).module())


def test_the_check_fails_if_a_division_is_left_to_igc(monkeypatch):
    spirv.check_igc_rules(kernel_with("divui", i32).module())
    monkeypatch.setattr(
        elementwise, "divide", lambda code, *x, signed: [code.pure("UDiv", x[0].type, *x)]
    )
    with pytest.raises(InternalError, match="UDiv by a variable"):
        spirv.check_igc_rules(kernel_with("divui", i32).module())


@xdsl_xpu.jit
def divided(x, y, quotients, remainders):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    a, b = tl.load(x + i), tl.load(y + i)
    tl.store(quotients + i, a // b)
    tl.store(remainders + i, a % b)


@pytest.mark.devices("simulate:pvc", pytest.param("simulate:dg2", marks=pytest.mark.wide))
@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u4", "i8", "u8"])
def test_division_of_every_size_of_number(device, dtype):
    rng, bits = np.random.default_rng(0), 8 * np.dtype(dtype).itemsize
    edges = [sign * 2**n + step for sign in (1, -1) for n in range(bits + 1) for step in (-1, 0, 1)]
    edges = np.array([n % 2**bits for n in edges], f"u{bits // 8}")
    drawn = rng.integers(0, 2**bits, (2, 1 << 15), edges.dtype)
    drawn >>= rng.integers(0, bits, drawn.shape, edges.dtype)
    x, y = np.where(rng.random(drawn.shape) < 0.4, rng.choice(edges, drawn.shape), drawn).view(
        dtype
    )
    x[::4] = (x // np.where(y, y, 1) * y - rng.integers(0, 2, x.size, dtype))[::4]  # at a multiple
    divided[x.size // 64,](x, y, *(found := np.zeros((2, x.size), dtype)))
    y = np.where(y, y, 1)
    np.testing.assert_array_equal(found, [(x - np.fmod(x, y)) // y, np.fmod(x, y)])


@pytest.mark.wide
@pytest.mark.devices("simulate:dg2")
def test_division_in_a_kernel_that_spills(device):
    """On dg2, an exact f32 quotient takes an integer division. These lie just below a tie."""
    x = np.full((37, 96), 448, np.float32)
    x[:, 49:] = np.linspace(271.99, 272.01, 37 * 47).reshape(37, 47)
    x *= np.float32(0.019375939)
    expected = (x / (x[0, 0] / np.float32(448))).astype(ml_dtypes.float8_e4m3fn)
    np.testing.assert_array_equal(xdsl_xpu.ops.quantize(x, "fp8", 48)[0], expected)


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
