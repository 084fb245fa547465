"""The benchmark kernels against NumPy, on shapes that take the quick path and the fallback."""

import ml_dtypes
import numpy as np
import plain_kernels as kernels
import pytest
import xdsl_xpu
import xdsl_xpu.language as tl
import xe_kernels

#: Aligned; ragged with odd pitches; ragged with good pitches; K too short for a 2D block.
SHAPES = [(64, 64, 128), (37, 51, 45), (37, 80, 112), (32, 32, 16)]
TILE = {"BM": 32, "BN": 32, "BK": 32}
rng = np.random.default_rng(0)


def matrix(shape, dtype, offset=0):
    """Small integers, whose sums are exact. `offset` elements come before the first."""
    values = rng.integers(-4, 5, offset + int(np.prod(shape))).astype(dtype)
    return values[offset:].reshape(shape)


def grid(m, n, tile=TILE):
    return xdsl_xpu.cdiv(m, tile["BM"]), xdsl_xpu.cdiv(n, tile["BN"])


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


@pytest.mark.parametrize(
    ("dtype", "result", "transposed"),
    [
        (np.float16, np.float32, False),
        (ml_dtypes.bfloat16, np.float32, True),
        (np.int8, np.int32, False),
    ],
)
def test_gemm(device, dtype, result, transposed):
    for (m, n, k), offset in [*((shape, 0) for shape in SHAPES), (SHAPES[0], 1)]:
        a, c = matrix((m, k), dtype, offset), matrix((m, n), result, offset)
        b = matrix((n, k) if transposed else (k, n), dtype, offset)
        kernels.gemm[grid(m, n)](a, b, c, m, n, k, **TILE, B_TRANSPOSED=transposed, num_warps=2)
        np.testing.assert_array_equal(c, product(a, b.T if transposed else b))


def test_gemm_pointers(device):
    for (m, n, k), offset in [*((shape, 0) for shape in SHAPES), (SHAPES[0], 1)]:
        a, b, c = (matrix(shape, np.float16, offset) for shape in [(m, k), (k, n), (m, n)])
        kernels.gemm_pointers[grid(m, n)](a, b, c, m, n, k, **TILE, num_warps=2)
        np.testing.assert_array_equal(c, product(a, b))


def test_views_whose_base_is_off_64_bytes_and_rows_that_wrap(device):
    """The tiles are large enough for the fallback to use local memory and rolled stores."""
    m, n, k, tile = 80, 48, 48, {"BM": 64, "BN": 64, "BK": 32}
    for skipped, pitch in [(8, 96), (24, 96), (24, 80), (16, 64)]:
        a, b, c = (matrix((rows, pitch), np.float16) for rows in (m, k, m))
        expected, window = c.astype(np.float64), slice(skipped, skipped + n)
        expected[:, window] = product(a[:, window], b[:, window])
        # A host array's copy would be aligned.
        a, b, c = map(xdsl_xpu.to_device, (a, b, c))
        views = (array[:, window] for array in (a, b, c))
        launch = xe_kernels.gemm_strided[grid(m, n, tile)]
        launch(*views, m, n, k, pitch, pitch, pitch, 1, 1, **tile, num_warps=2)
        np.testing.assert_array_equal(c.numpy(), expected)


@xdsl_xpu.jit
def padded_product(a, b, c, first, rows, pitch, far):
    """Rows before the matrix are zero, and `far` makes the i32 offsets wrap round to the same."""
    i, j = first + tl.arange(0, 16), tl.arange(0, 32)
    inside = (i[:, None] >= 0) & (i[:, None] < rows)
    x = tl.load(a + ((i[:, None] * pitch + far) + (j[None, :] + far)), inside, other=1.0)
    y = tl.load(b + j[:, None] * 32 + j[None, :])
    tl.store(c + tl.arange(0, 16)[:, None] * 32 + j[None, :], tl.dot(x, y))


@pytest.mark.parametrize(
    ("first", "pitch", "far"), [(0, 32, 0), (-16, 32, 0), (0, 0, 0), (0, 32, -(2**31))]
)
def test_what_a_guard_must_refuse(device, first, pitch, far):
    a, b, c = (
        matrix((16, 32), np.float16),
        matrix((32, 32), np.float16),
        matrix((16, 32), np.float32),
    )
    padded_product[1,](a, b, c, first, 11, pitch, far, num_warps=1)
    rows = first + np.arange(16)
    x = np.where(((rows >= 0) & (rows < 11))[:, None], a[rows.clip(0) * (pitch // 32)], 1)
    np.testing.assert_array_equal(c, product(x, b))


def test_a_transposed(device):
    m, n, k = 48, 32, 64
    a, b, c = matrix((k, m), np.float16), matrix((k, n), np.float16), matrix((m, n), np.float32)
    xe_kernels.gemm_a_transposed[grid(m, n)](a, b, c, m, n, k, **TILE, num_warps=2)
    np.testing.assert_array_equal(c, product(a.T, b))


def test_gemm_mxfp4(device):
    m, n, k = 16, 32, 128
    a, scales = (
        rng.integers(0, 256, (m, k // 2), np.uint8),
        rng.integers(125, 130, (m, k // 32), np.uint8),
    )
    b, c = matrix((k, n), ml_dtypes.bfloat16), matrix((m, n), np.float32)
    kernels.gemm_mxfp4[1, 1](a, b, scales, c, m, n, k, BM=m, BN=n, BK=64, num_warps=2)
    values = np.stack([a & 15, a >> 4], -1).reshape(m, k).view(ml_dtypes.float4_e2m1fn)
    factors = np.repeat(2.0 ** (scales - 127.0), 32, axis=1)
    np.testing.assert_array_equal(c, product(values.astype(np.float64) * factors, b))


@pytest.mark.parametrize("causal", [False, True])
def test_attention(device, causal):
    q, k, v, out = rng.standard_normal((4, 2, 64, 32)).astype(np.float16)
    kernel, extra = (xe_kernels.attention_pointers, [True]) if causal else (kernels.attention, [])
    for scale in (0.2, -0.2):  # a negative one cannot be moved past the maximum
        kernel[2, 2](q, k, v, out, 64, scale, 32, 32, 32, *extra, num_warps=2)
        weights = np.exp(product(q, k.transpose(0, 2, 1)) * scale) * (np.tri(64) if causal else 1)
        expected = product(weights / weights.sum(-1, keepdims=True), v)
        np.testing.assert_allclose(out, expected, atol=4e-3)


@pytest.mark.parametrize("scale", [0.2, 0.0, np.inf, np.nan])
def test_attention_spreads_nan_and_infinity_no_further_than_written(device, scale):
    q, k, v, out = rng.standard_normal((4, 2, 64, 32)).astype(np.float16)
    q[0, 3, 0], k[1, 40, 0] = np.nan, np.inf
    kernels.attention[2, 2](q, k, v, out, 64, scale, 32, 32, 32, num_warps=2)
    with np.errstate(invalid="ignore"):
        scores = product(q, k.transpose(0, 2, 1)) * scale
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        expected = product(weights / weights.sum(-1, keepdims=True), v)
    np.testing.assert_allclose(out, expected, atol=4e-3)


def test_add_on_full_and_partial_tiles(device):
    for n, offset in [(4096, 0), (2500, 0), (2500, 1)]:
        x, y, out = (matrix((n + 7,), np.float32, offset) for _ in range(3))
        expected = np.concatenate([(x + y)[:n], out[n:]])
        kernels.add[xdsl_xpu.cdiv(n, 1024),](x, y, out, n, B=1024)
        np.testing.assert_array_equal(out, expected)


def test_softmax(device):
    for n, offset in [(1024, 0), (16, 0), (51, 1)]:
        x, out = matrix((37, n), np.float32, offset), matrix((37, n), np.float32, offset)
        kernels.softmax[37,](x, out, n, B=1024)
        e = np.exp(x.astype(np.float64))
        np.testing.assert_allclose(out, e / e.sum(1, keepdims=True), rtol=1e-5)


def test_rms_norm_cumsum_and_transpose(device):
    x, weight = matrix((3, 1008), ml_dtypes.bfloat16), matrix((1008,), ml_dtypes.bfloat16)
    out, wide = np.zeros_like(x), x.astype(np.float64)
    kernels.rms_norm[3,](x, weight, out, 1008, 1e-5, B=1024)
    expected = wide / np.sqrt((wide**2).mean(1, keepdims=True) + 1e-5) * weight.astype(np.float64)
    np.testing.assert_allclose(out.astype(np.float64), expected, rtol=2**-8)
    x, out = matrix((64, 96), np.float32), np.zeros((96, 64), np.float32)
    kernels.transpose[2, 3](x, out, 64, 96, B=32)
    np.testing.assert_array_equal(out, x.T)
    kernels.cumsum[6,](x, out, B=1024)
    np.testing.assert_array_equal(out.reshape(6, 1024), x.reshape(6, 1024).cumsum(1))


def test_quantize_fp8(device):
    x, scales = matrix((2, 1024), np.float16), np.zeros(2, np.float32)
    out = np.zeros(x.shape, ml_dtypes.float8_e4m3fn)
    x[:, 0] = 7  # a scale of 2^-6, so that every quotient is exact
    kernels.quantize_fp8[2,](x, out, scales, B=1024)
    np.testing.assert_allclose(scales, 2**-6, rtol=1e-6)
    np.testing.assert_array_equal(out, (x * 64).astype(out.dtype))


@xdsl_xpu.jit
def summed_products(a, b, c, batch, stride):
    i, j = tl.arange(0, 16)[:, None], tl.arange(0, 32)
    y, total = tl.load(b + j[:, None] * 32 + j[None, :]), tl.zeros((16, 32), tl.float32)
    for n in range(batch):
        total = tl.dot(tl.load(a + n * stride + i * 32 + j[None, :]), y, total)
    tl.store(c + i * 32 + j[None, :], total)


def test_a_loop_over_a_batch_moves_the_base(device):
    for stride in (512, 528):  # the second is no multiple of 64 bytes
        a, b = matrix((3, stride), np.float16), matrix((32, 32), np.float16)
        c = matrix((16, 32), np.float32)
        summed_products[1,](a, b, c, 3, stride, num_warps=1)
        np.testing.assert_array_equal(c, product(a[:, :512].reshape(3, 16, 32).sum(0), b))
