"""`tl.dot_scaled` for every pair of formats, against float64."""

import itertools
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from xdsl_xpu.core.errors import CompilationError

DTYPES = {
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "bf16": ml_dtypes.bfloat16,
    "fp16": np.float16,
}
SCALINGS = [(True, True), (True, False), (False, True), (False, False)]

SIMULATED = ["simulate:dg2", "simulate:pvc", "simulate:cri"]

pytestmark = pytest.mark.devices("interpret", "cpu", *SIMULATED)


@triton.jit
def tile(base, SHAPE: tl.constexpr):
    pointers = base + tl.arange(0, SHAPE[-2])[:, None] * SHAPE[-1] + tl.arange(0, SHAPE[-1])
    if len(SHAPE) == 3:
        pointers = pointers + tl.arange(0, SHAPE[0])[:, None, None] * (SHAPE[1] * SHAPE[2])
    return pointers


@triton.jit
def add_product(
    c, a, a_scale, b, b_scale, SHAPES: tl.constexpr, FORMATS: tl.constexpr, K_PACK: tl.constexpr
):
    out, x, y = tile(c, SHAPES[0]), tl.load(tile(a, SHAPES[1])), tl.load(tile(b, SHAPES[3]))
    x_scale = None if a_scale is None else tl.load(tile(a_scale, SHAPES[2]))
    y_scale = None if b_scale is None else tl.load(tile(b_scale, SHAPES[4]))
    total = tl.dot_scaled(
        x, x_scale, FORMATS[0], y, y_scale, FORMATS[1], tl.load(out),
        lhs_k_pack=K_PACK[0], rhs_k_pack=K_PACK[1],
    )  # fmt: skip
    tl.store(out, total)


class Operand(NamedTuple):
    stored: np.ndarray
    scale: np.ndarray | None
    exact: np.ndarray

    def transposed(self):
        stored = np.ascontiguousarray(self.stored.swapaxes(-1, -2))
        return Operand(stored, self.scale, self.exact.swapaxes(-1, -2))


def operand(values, name, scale, k_pack=True):
    """From values with K last."""
    rounded = stored = values.astype(DTYPES[name])
    if name == "e2m1":
        codes = rounded.view(np.uint8)
        halves = (codes[..., n::2] if k_pack else codes[..., n::2, :] for n in range(2))
        stored = next(halves) | next(halves) << 4
    exact = rounded.astype(np.float64)
    if scale is not None:
        factors = scale.view(ml_dtypes.float8_e8m0fnu) if scale.dtype == np.uint8 else scale
        exact *= np.repeat(factors.astype(np.float64), values.shape[-1] // scale.shape[-1], -1)
    return Operand(stored, scale, exact)


def multiply(c, a, b, formats, k_pack=(True, True), num_warps=2):
    arrays = c.copy(), a.stored, a.scale, b.stored, b.scale
    shapes = tuple(getattr(array, "shape", None) for array in arrays)
    add_product[(1,)](*arrays, shapes, formats, k_pack, num_warps=num_warps)
    return arrays[0]


def check_pair(formats, scaling=(True, True), shape=(8, 16, 32), k_pack=(True, True), num_warps=2):
    random, (*batch, m, n, k) = np.random.default_rng(0), shape

    def side(index, count):
        # Far beyond the range of f16, with the two sides making up for each other.
        centre = 127 + (30 if index else -30)
        scale = random.integers(centre - 2, centre + 3, (*batch, count, k // 32), np.uint8)
        values = 2 * random.normal(size=(*batch, count, k))
        return operand(values, formats[index], scale if scaling[index] else None, k_pack[index])

    a, b = side(0, m), side(1, n).transposed()
    weight = np.abs(a.exact) @ np.abs(b.exact)
    c = (random.normal(size=weight.shape) * weight / 8).astype(np.float32)
    error = np.abs(multiply(c, a, b, formats, k_pack, num_warps) - (a.exact @ b.exact + c))
    assert (error <= (k + 1) * 2.0**-24 * (weight + np.abs(c))).all()


#: Each pair has one choice of scales.
PAIRS = {
    (a, b): SCALINGS[(row - column) % 4]
    for row, a in enumerate(DTYPES)
    for column, b in enumerate(DTYPES)
}


def check_smallest_tile(formats):
    k, columns = 64 if formats == ("e2m1", "e2m1") else 32, triton.get_device().target.lanes
    check_pair(formats, PAIRS[formats], (8, 8 if columns == 8 else 16, k), num_warps=1)


@pytest.mark.devices(
    "interpret", "cpu", *[pytest.param(name, marks=pytest.mark.wide) for name in SIMULATED]
)
@pytest.mark.parametrize("formats", PAIRS, ids="-".join)
def test_every_pair(device, formats):
    check_smallest_tile(formats)


def sampled_pairs():
    """The native pairs on cri, and half of the others on one target each."""
    for (row, a), (column, b) in itertools.product(enumerate(DTYPES), repeat=2):
        if a == b or {a, b} == {"e4m3", "e5m2"}:
            yield "simulate:cri", a, b
        elif (row + column) % 2:
            yield "simulate:dg2" if row > column else "simulate:pvc", a, b


@pytest.mark.parametrize(("name", "a", "b"), list(sampled_pairs()))
def test_some_pairs_as_machine_code(ocloc, name, a, b):
    with triton.use_device(name):
        check_smallest_tile((a, b))


@pytest.mark.wide
@pytest.mark.devices("interpret", "cpu", "simulate:cri")
@pytest.mark.parametrize("scaling", SCALINGS[1:])
@pytest.mark.parametrize("name", DTYPES)
def test_a_native_pair_without_one_scale_or_both(device, name, scaling):
    check_pair((name, name), scaling, (8, 16, 64), num_warps=1)


@pytest.mark.devices("interpret", "cpu", "simulate:cri")
def test_packed_across_k(device):
    check_pair(("e2m1", "e2m1"), (False, True), (8, 16, 64), (False, False), num_warps=1)


@pytest.mark.devices("interpret", "cpu", "simulate:cri")
def test_batched(device):
    check_pair(("e4m3", "e5m2"), shape=(2, 8, 16, 32))


@pytest.mark.wide
@pytest.mark.parametrize(
    ("formats", "shape", "k_pack"),
    [
        (("e2m1", "bf16"), (1, 16, 64), (True, True)),
        (("e2m1", "e2m1"), (2, 8, 16, 64), (True, True)),
        (("e2m1", "e4m3"), (16, 16, 32), (False, True)),
        (("e5m2", "e2m1"), (8, 32, 32), (True, False)),
        (("e4m3", "e4m3"), (8, 1, 32), (True, True)),
    ],
)
def test_other_shapes(device, formats, shape, k_pack):
    check_pair(formats, shape=shape, k_pack=k_pack)


@pytest.mark.devices("interpret", "cpu")
def test_groups_of_16_with_e4m3_scales(device):
    random = np.random.default_rng(0)
    a, b = (
        operand(2 * random.normal(size=(16, 64)), "e2m1", scale.astype(DTYPES["e4m3"]))
        for scale in random.uniform(0.5, 4, (2, 16, 4))
    )
    found = multiply(np.zeros((16, 16), np.float32), a, b.transposed(), ("e2m1", "e2m1"))
    np.testing.assert_array_equal(found, a.exact @ b.exact.T)


@pytest.mark.devices("interpret", "cpu", "simulate:pvc")
def test_every_e2m1_value_under_every_scale(device):
    """Scale 0 is 2**-127, not zero, and 255 is NaN, not infinity."""
    values = np.zeros((16, 32))
    values[:, 0] = np.arange(16, dtype=np.uint8).view(DTYPES["e2m1"])
    c, b = np.zeros((16, 16), np.float32), operand(np.eye(32)[[0] * 16], "bf16", None).transposed()
    for code in range(256):
        a = operand(values, "e2m1", np.full((16, 1), code, np.uint8))
        with np.errstate(over="ignore"):
            expected = a.exact[:, 0].astype(np.float32)
        found = multiply(c, a, b, ("e2m1", "bf16"))
        np.testing.assert_array_equal(found[:, 0], expected)


@pytest.mark.devices(
    "interpret",
    "cpu",
    "simulate:cri",
    *[pytest.param(name, marks=pytest.mark.wide) for name in SIMULATED[:2]],
)
def test_scales_of_0_and_255_on_both_sides(device):
    """2**-127 and 2**127 cancel, and a NaN spoils only its own row or column, even of zeros."""
    values = np.zeros((16, 64))
    values[:, 32] = 1
    for left, right in [(0, 254), (254, 0)]:
        a_scale, b_scale = np.full((8, 2), left, np.uint8), np.full((16, 2), right, np.uint8)
        a_scale[3, 0] = b_scale[5, 1] = 255
        a, b = operand(values[:8], "e2m1", a_scale), operand(values, "e2m1", b_scale).transposed()
        expected = np.ones((8, 16), np.float32)
        expected[3] = expected[:, 5] = np.nan
        found = multiply(np.zeros_like(expected), a, b, ("e2m1", "e2m1"), num_warps=1)
        np.testing.assert_array_equal(found, expected)


@pytest.mark.devices("interpret")
@pytest.mark.parametrize(
    ("scale_shape", "k", "name", "expected"),
    [
        ((2, 16), 64, "e2m1", r"16, 2"),
        ((16, 2), 128, "e2m1", r"(?s)64.*128"),
        ((16, 2), 64, "fp4", r"(?s)e2m1.*e4m3"),
    ],
)
def test_mistakes_are_shown_at_the_call(device, scale_shape, k, name, expected):
    a = Operand(np.zeros((16, 32), np.uint8), np.zeros(scale_shape, np.uint8), None)
    b = Operand(np.zeros((k, 16), DTYPES["bf16"]), None, None)
    with pytest.raises(CompilationError, match=expected) as caught:
        multiply(np.zeros((16, 16), np.float32), a, b, (name, "bf16"))
    assert caught.value.spans[0].file == __file__
    assert "tl.dot_scaled(" in caught.value.spans[0].excerpt()[0]
