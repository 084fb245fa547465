"""Operands that are unpacked on their way to a dot, however the kernel spells that.

The values are small multiples of powers of two, so every sum is exact.
"""

from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
import xdsl_xpu
import xdsl_xpu.language as tl

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
DTYPES = {"e2m1": ml_dtypes.float4_e2m1fn, "e4m3": E4M3, "e5m2": E5M2, "bf16": BF16}
GROUP = 32

pytestmark = pytest.mark.devices("simulate:pvc")


@xdsl_xpu.jit
def unpacked(w, scales, zeros, k, N, K, HOW: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    ks, ns = k + tl.arange(0, BK), tl.arange(0, BN)
    groups = (ks // 32)[:, None] * N + ns[None, :]
    if HOW == "words along k":
        words = tl.load(w + (ks // 8)[:, None] * N + ns[None, :], (ks < K)[:, None], 0)
        codes = (words >> (ks % 8 * 4)[:, None]) & 15
    elif HOW == "words along n":
        words = tl.load(w + ks[:, None] * (N // 8) + (ns >> 3)[None, :])
        codes = (words >> ((ns & 7) * 4)[None, :]) & 15
    elif HOW == "interleaved words":
        words = tl.load(w + ks[:, None] * (N // 8) + tl.arange(0, BN // 8)[None, :])
        for _ in tl.static_range(3):
            words = tl.interleave(words, words)
        codes = (words >> (ns % 8 * 4)[None, :]) & 15
    elif HOW == "bytes along k":
        pairs = tl.load(w + (ks // 2)[:, None] + ns[None, :] * (K // 2))
        codes = (pairs >> (ks % 2 * 4)[:, None]) & 15
    else:
        pairs = tl.load(w + ns[:, None] * (K // 2) + (k // 2 + tl.arange(0, BK // 2))[None, :])
        codes = tl.interleave(pairs & 15, pairs >> 4).T.to(tl.int32)
    scale = tl.load(scales + groups, (ks < K)[:, None], 0.0)
    zero = 8 if zeros is None else tl.load(zeros + groups)
    return ((codes - zero) * scale).to(scale.dtype)


@xdsl_xpu.jit
def int4_product(
    c, x, w, scales, zeros, N, K,
    HOW: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    rows, acc = tl.arange(0, BM)[:, None], tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)[None, :]
        a = tl.load(x + rows * K + ks, ks < K, 0.0)
        acc = tl.dot(a, unpacked(w, scales, zeros, k, N, K, HOW, BN, BK), acc)
    tl.store(c + rows * N + tl.arange(0, BN)[None, :], acc)


@xdsl_xpu.jit
def along_k(base, k, K, COUNT: tl.constexpr, BK: tl.constexpr, PER: tl.constexpr):
    return base + tl.arange(0, COUNT)[:, None] * (K // PER) + k // PER + tl.arange(0, BK // PER)


@xdsl_xpu.jit
def float_product(
    c, a, a_scales, b, b_scales, K,
    A: tl.constexpr, B: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        x = tl.load(along_k(a, k, K, BM, BK, 2 if A == "e2m1" else 1))
        y = tl.load(along_k(b, k, K, BN, BK, 2 if B == "e2m1" else 1))
        left = None if a_scales is None else tl.load(along_k(a_scales, k, K, BM, BK, 32))
        right = None if b_scales is None else tl.load(along_k(b_scales, k, K, BN, BK, 32))
        acc = tl.dot_scaled(x, left, A, y.T, right, B, acc)
    tl.store(c + tl.arange(0, BM)[:, None] * BN + tl.arange(0, BN), acc)


class Case(NamedTuple):
    kernel: object
    arguments: list
    constants: dict
    expected: np.ndarray

    def check(self, num_warps):
        compiled = self.kernel[(1,)](*self.arguments, **self.constants, num_warps=num_warps)
        np.testing.assert_array_equal(self.arguments[0], self.expected.astype(np.float32))
        return compiled


def pack(codes, per, dtype):
    """Along the last axis, the first in the low bits."""
    fields = codes.reshape(len(codes), -1, per).astype(np.uint64) << np.arange(per, dtype="u8") * 4
    return fields.sum(2).astype(f"u{per // 2}", order="C").view(dtype)


def int4_case(how, tile, k, dtype=np.float16, has_zeros=False):
    random, (m, n, bk) = np.random.default_rng(0), tile
    x, codes = random.integers(-3, 4, (m, k)).astype(dtype), random.integers(0, 16, (k, n))
    scales = np.exp2(random.integers(-2, 3, (k // GROUP, n))).astype(dtype)
    zeros = random.integers(0, 16, scales.shape, np.uint8) if has_zeros else None
    if "bytes" in how:
        w = pack(codes.T, 2, np.uint8)
    else:
        w = pack(codes.T, 8, np.int32).T.copy() if how.endswith("k") else pack(codes, 8, np.int32)
    centred = codes - (zeros.repeat(GROUP, 0) if has_zeros else 8)
    expected = x.astype(float) @ (centred * scales.astype(float).repeat(GROUP, 0))
    arguments = [np.ones((m, n), np.float32), x, w, scales, zeros, n, k]
    return Case(int4_product, arguments, {"HOW": how, "BM": m, "BN": n, "BK": bk}, expected)


def stored(values, name):
    return pack(values.view(np.uint8), 2, np.uint8) if name == "e2m1" else values


def float_case(formats, tile, k, scaled=(True, True)):
    random, (m, n, bk) = np.random.default_rng(0), tile
    arguments, exact = [np.ones((m, n), np.float32)], []
    for name, count, has_scales in zip(formats, (m, n), scaled, strict=True):
        values = random.choice([0, 0.5, -1, 1.5, -2, 3, -4, 6], (count, k))
        scales = random.integers(126, 129, (count, k // GROUP), np.uint8)
        arguments += [stored(values.astype(DTYPES[name]), name), scales if has_scales else None]
        exact.append(values * (np.exp2(scales - 127.0).repeat(GROUP, 1) if has_scales else 1))
    constants = {"A": formats[0], "B": formats[1], "BM": m, "BN": n, "BK": bk}
    return Case(float_product, [*arguments, k], constants, exact[0] @ exact[1].T)


SPELLINGS = [
    "words along k",
    "words along n",
    "interleaved words",
    "bytes along k",
    "interleaved bytes",
]


@pytest.mark.parametrize("how", SPELLINGS[::2])
def test_four_bit_weights(device, how):
    int4_case(how, (8, 128, 32 if "words" in how else 64), 128, has_zeros=" k" in how).check(8)


@pytest.mark.parametrize("k", [0, 96])
def test_packed_words_past_the_end_of_k(device, k):
    case = int4_case("words along k", (8, 32, 64), 96)
    case.arguments[-1] = k
    case._replace(expected=case.expected * (k > 0)).check(2)


@pytest.mark.wide
@pytest.mark.devices("simulate:dg2", "simulate:pvc", "simulate:bmg", "simulate:cri")
@pytest.mark.parametrize("how", SPELLINGS)
@pytest.mark.parametrize(
    ("tile", "num_warps", "dtype"), [((16, 32, 32), 4, np.float16), ((64, 64, 64), 8, BF16)]
)
def test_four_bit_weights_in_other_tiles(device, how, tile, num_warps, dtype):
    int4_case(how, tile, 128, dtype, has_zeros=True).check(num_warps)


@pytest.mark.parametrize(
    ("formats", "scaled"),
    [(("e4m3", "e4m3"), (False, False)), (("e2m1", "e4m3"), (True, True))],
)
def test_floats_that_cross_local_memory(device, formats, scaled):
    compiled = float_case(formats, (64, 64, 64), 128, scaled).check(8)
    assert compiled.metadata.shared or "cri" in device


@pytest.mark.wide
@pytest.mark.devices("simulate:pvc", exact=True)
@pytest.mark.parametrize(
    ("formats", "tile", "scaled", "num_warps"),
    [
        (("e4m3", "e4m3"), (128, 128, 64), (False, False), 8),
        (("bf16", "e2m1"), (16, 128, 128), (False, True), 4),
    ],
)
def test_large_shares_do_not_spill(device, formats, tile, scaled, num_warps):
    assert float_case(formats, tile, 256, scaled).check(num_warps).n_spills == 0


@pytest.mark.wide
@pytest.mark.devices("simulate:dg2", "simulate:pvc", "simulate:bmg")
@pytest.mark.parametrize("scaled", [True, False])
@pytest.mark.parametrize("formats", [("e2m1", "e2m1"), ("e5m2", "e4m3"), ("e2m1", "bf16")])
@pytest.mark.parametrize(("tile", "num_warps"), [((32, 64, 128), 16), ((128, 32, 64), 4)])
def test_floats_in_other_tiles(device, formats, scaled, tile, num_warps):
    float_case(formats, tile, 256, (scaled, scaled and formats[1] != "bf16")).check(num_warps)


@pytest.mark.parametrize("name", ["e2m1", "e4m3", pytest.param("e5m2", marks=pytest.mark.wide)])
def test_every_code_under_extreme_scales(device, name):
    """Each row of A has one code, at a place of its own, and each column of B is 1 or 0."""
    rows, k = 64, 64
    case = float_case((name, "bf16"), (rows, 64, k), k, (True, False))
    case.arguments[3] = np.ones((64, k), BF16)
    every = np.resize(np.arange(16 if name == "e2m1" else 256, dtype=np.uint8), 256)
    for codes in every.reshape(-1, rows)[: 1 if name == "e2m1" else None]:
        values = np.zeros((rows, k), DTYPES[name])
        values.view(np.uint8)[np.arange(rows), np.arange(rows) * 5 % k] = codes
        for scale in (0, 20, 127, 247, 254, 255):
            case.arguments[1:3] = stored(values, name), np.full((rows, 2), scale, np.uint8)
            float_product[(1,)](*case.arguments, **case.constants, num_warps=8)
            with np.errstate(over="ignore", invalid="ignore"):
                factor = np.nan if scale == 255 else 2.0 ** (scale - 127)
                exact = (values.astype(float).sum(1) * factor).astype(np.float32)
            is_tiny = np.abs(exact) < 2.0**-126
            found = case.arguments[0][:, 0]
            np.testing.assert_array_equal(found[~is_tiny], exact[~is_tiny])
            assert (np.abs(found[is_tiny]) < 2.0**-126).all()


@xdsl_xpu.jit
def fields(out, x, COUNT: tl.constexpr):
    at = tl.arange(0, COUNT)
    v = tl.load(x + at)
    low, high, wide = v & 15, (v >> 4) & 15, v.to(tl.int32)
    cut = (low, v >> 4, high - 8, low - high, (wide >> at % 8) & 127, (wide & 255) - 128, v & ~low)
    for n in tl.static_range(len(cut)):
        tl.store(out + n * COUNT + at, cut[n].to(out.dtype.element_ty))


@pytest.mark.parametrize(
    ("source", "result"),
    [
        (np.int8, np.float16),
        (np.uint8, np.float32),
        pytest.param(np.uint8, np.float16, marks=pytest.mark.wide),
        pytest.param(np.int16, BF16, marks=pytest.mark.wide),
    ],
)
def test_fields_of_every_byte(device, source, result):
    v, out = np.arange(256, dtype=np.uint8).view(np.int8).astype(source), np.zeros((7, 256), result)
    fields[(1,)](out, v, 256, num_warps=2)
    low, high, wide = v & 15, (v >> 4) & 15, v.astype(np.int32)
    shifted = (wide >> np.arange(256) % 8) & 127
    cut = [low, v >> 4, high - 8, low - high, shifted, (wide & 255) - 128, v & ~low]
    np.testing.assert_array_equal(out, np.stack(cut).astype(np.float32).astype(result))
