"""`tl.dot` in every type, against float64."""

import ml_dtypes
import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl

F16, F32, BF16 = np.float16, np.float32, ml_dtypes.bfloat16
E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
#: The error of a product, relative to it, as docs/numbers.md states it.
PRODUCT_ERRORS = {"ieee": 0, "tf32": 2**-9, "tf32x3": 2**-18, "bf16x3": 2**-14, "bf16x6": 2**-22}
PAIRS = [
    (F16, F16, F32),
    (F16, F16, F16),
    (BF16, BF16, F32),
    (BF16, BF16, BF16),
    (np.int8, np.int8, np.int32),
    (np.uint8, np.int8, np.int32),
    (E4M3, E5M2, F32),
]
MORE_PAIRS = [
    (np.uint8, np.uint8, np.int32),
    (np.int8, np.uint8, np.int32),
    (E4M3, E4M3, F32),
    (E5M2, E5M2, F32),
    (E5M2, E4M3, F16),
    (ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz, F32),
]

everywhere = pytest.mark.devices("interpret", "cpu", "simulate:dg2", "simulate:pvc", "simulate:cri")


@triton.jit
def tile(base, ROWS: tl.constexpr, COLUMNS: tl.constexpr, BATCH: tl.constexpr):
    pointers = base + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)
    if BATCH is not None:
        pointers = pointers + tl.arange(0, BATCH)[:, None, None] * (ROWS * COLUMNS)
    return pointers


@triton.jit
def add_products(
    a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, BATCH: tl.constexpr,
    PRECISION: tl.constexpr,
):  # fmt: skip
    for n in tl.static_range(len(c)):
        x, y = tl.load(tile(a[n], M, K, BATCH)), tl.load(tile(b[n], K, N, BATCH))
        out = tile(c[n], M, N, BATCH)
        total = tl.dot(x, y, tl.load(out), PRECISION, out_dtype=out.dtype.element_ty)
        tl.store(out, total)


def matrix(random, shape, dtype):
    if np.issubdtype(dtype, np.integer):
        return random.integers(-128, 128, shape).astype(dtype)
    return random.normal(size=shape).astype(dtype)


def assert_product(found, a, b, c=0, product_error=0):
    a, b, c = (np.asarray(each).astype(np.float64) for each in (a, b, c))
    bound = 0
    if not np.issubdtype(found.dtype, np.integer):
        k, place = a.shape[-1], float(ml_dtypes.finfo(found.dtype).eps)
        roundings = k + 1 if found.itemsize >= 4 else triton.cdiv(k, 16)
        bound = (product_error + roundings * place / 2) * (np.abs(a) @ np.abs(b) + np.abs(c))
    error = np.abs(found.astype(np.float64) - (a @ b + c))
    assert (error <= bound).all(), f"{found.dtype} is off by up to {error.max()}"


def check_products(pairs, m, n, k, batch=None, precision="ieee", num_warps=2):
    random, leading = np.random.default_rng(0), () if batch is None else (batch,)
    a, b, c = (
        tuple(matrix(random, leading + shape, pair[role]) for pair in pairs)
        for role, shape in enumerate([(m, k), (k, n), (m, n)])
    )
    found = tuple(each.copy() for each in c)
    add_products[(1,)](a, b, found, m, n, k, batch, precision, num_warps=num_warps)
    for operands in zip(found, a, b, c, strict=True):
        assert_product(*operands, PRODUCT_ERRORS[precision])


@everywhere
@pytest.mark.parametrize("pairs", [PAIRS, pytest.param(MORE_PAIRS, marks=pytest.mark.wide)])
def test_narrow_types(device, pairs):
    check_products(pairs, 8, 16, 32)


@pytest.mark.devices("simulate:pvc", pytest.param("simulate:dg2", marks=pytest.mark.wide))
def test_every_e4m3_value_on_either_side(device):
    """In a sum from zero, whether a loop carries it or not, the widening takes another way."""

    @triton.jit
    def kernel(a, b, carried, single, trip_count):
        x, y = tile(a, 16, 16, None), tile(b, 16, 16, None)
        total = tl.zeros((16, 16), tl.float32)
        for _ in range(trip_count):
            total += tl.dot(tl.load(x), tl.load(y))
        tl.store(tile(carried, 16, 16, None), total)
        tl.store(tile(single, 16, 16, None), tl.dot(tl.load(x), tl.load(y).to(tl.float8e5)))

    codes, unit = np.arange(256, dtype=np.uint8).reshape(16, 16).view(E4M3), np.eye(16).astype(E4M3)
    finite = np.where(np.isnan(codes), E4M3(0), codes)
    for a, b in [(finite, unit), (unit, finite), (codes, unit), (unit, codes)]:
        carried, single = np.zeros((2, 16, 16), F32)
        kernel[(1,)](a, b, carried, single, 3, num_warps=1)
        np.testing.assert_array_equal(carried, 3 * a.astype(float) @ b.astype(float))
        np.testing.assert_array_equal(single, a.astype(float) @ b.astype(E5M2).astype(float))


@pytest.mark.parametrize("precision", PRODUCT_ERRORS)
def test_f32_precisions(device, precision):
    check_products([(F32, F32, F32)], 16, 16, 16, precision=precision)


@pytest.mark.wide
@pytest.mark.devices("simulate:dg2", "simulate:cri")
@pytest.mark.parametrize("precision", PRODUCT_ERRORS)
def test_f32_precisions_on_other_generations(device, precision):
    check_products([(F32, F32, F32)], 16, 16, 16, precision=precision)


@pytest.mark.devices("simulate:pvc")
@pytest.mark.parametrize("precision", ["tf32x3", "bf16x3", "bf16x6"])
def test_split_products_keep_huge_and_infinite_values(device, precision):
    a, b, c = (np.zeros((16, 16), F32) for _ in range(3))
    a[:3, 0], b[0] = [np.inf, np.finfo(F32).max, np.nan], -0.3
    a[3:, 1], b[1] = np.linspace(1e30, 2e30, 13), np.linspace(1e30, 2e30, 16)
    add_products[(1,)]((a,), (b,), (c,), 16, 16, 16, None, precision, num_warps=2)
    np.testing.assert_allclose(c[:3, 0], a[:3, 0] * b[0, 0], rtol=PRODUCT_ERRORS[precision])
    np.testing.assert_array_equal(c[3:], np.inf)


@pytest.mark.devices(
    "interpret", "cpu", "simulate:pvc", "gpu", pytest.param("simulate:cri", marks=pytest.mark.wide)
)
def test_f64(device):
    check_products([(np.float64,) * 3], 16, 16, 16)


@pytest.mark.parametrize(("m", "batch"), [(1, None), (1, 2), (8, 4)])
def test_thin_and_batched(device, m, batch):
    check_products(PAIRS[:1], m, 16, 16, batch)


@everywhere
@pytest.mark.wide
@pytest.mark.parametrize(
    ("m", "n", "k", "batch", "num_warps"),
    [(2, 64, 32, None, 4), (16, 32, 32, 2, 8), (4, 2, 32, None, 2)],
)
def test_each_width_at_other_shapes(device, m, n, k, batch, num_warps):
    check_products([PAIRS[0], PAIRS[4], (F32, F32, F32)], m, n, k, batch, "tf32", num_warps)


def test_one_row_with_a_mask_along_k(device):
    @triton.jit
    def kernel(a, b, c, K):
        k = tl.arange(0, 32)
        x, y = (
            tl.load(a + k[None, :], k[None, :] < K),
            tl.load(tile(b, 32, 16, None), k[:, None] < K),
        )
        tl.store(tile(c, 1, 16, None), tl.dot(x, y))

    random = np.random.default_rng(0)
    a, b, c = matrix(random, (1, 21), F16), matrix(random, (21, 16), F16), np.zeros((1, 16), F32)
    kernel[(1,)](a, b, c, 21)
    assert_product(c, a, b)


def test_transposed_operands_and_a_chain(device):
    @triton.jit
    def kernel(a, b, v, first, second):
        x, y = tl.load(tile(a, 32, 16, None)), tl.load(tile(b, 32, 32, None))
        scores = tl.dot(x.T, y.T)
        tl.store(tile(first, 16, 32, None), scores)
        weighted = tl.dot(scores.to(tl.float16), tl.load(tile(v, 32, 16, None)))
        tl.store(tile(second, 16, 16, None), weighted)

    random = np.random.default_rng(0)
    a, b, v = (matrix(random, shape, F16) for shape in [(32, 16), (32, 32), (32, 16)])
    first, second = np.zeros((16, 32), F32), np.zeros((16, 16), F32)
    kernel[(1,)](a, b, v, first, second, num_warps=2)
    assert_product(first, a.T, b.T)
    assert_product(second, first.astype(F16), v)


@everywhere
@pytest.mark.wide
@pytest.mark.parametrize("dtype", [np.int8, E4M3, F32])
def test_transposed_operands_and_a_chain_at_other_widths(device, dtype):
    @triton.jit
    def corner(base, SHAPE: tl.constexpr):
        """Of a matrix that is wide enough for 2D block IO."""
        return tl.make_tensor_descriptor(base, (64, 64), (64, 1), SHAPE).load((0, 0))

    @triton.jit
    def kernel(a, b, v, out):
        x, y = corner(a, (64, 16)), corner(b, (32, 64))
        scores = tl.dot(x.T, y.T).to(x.dtype)
        tl.store(tile(out, 16, 16, None), tl.dot(scores, corner(v, (32, 16))))

    # Every sum is a whole number that is small enough to be exact.
    random = np.random.default_rng(0)
    a, b, v = random.integers(-1, 2, (3, 64, 64))
    out = triton.to_device(np.zeros((16, 16), F32))
    kernel[(1,)](*[triton.to_device(each.astype(dtype)) for each in (a, b, v)], out, num_warps=2)
    scores = (a[:, :16].T @ b[:32].T).astype(dtype).astype(int)
    np.testing.assert_array_equal(out.numpy(), scores @ v[:32, :16])


@triton.jit
def block_matmul(a, b, c, M, N, K, a_stride, b_stride):
    total = tl.zeros((16, 16), tl.float32)
    for k in range(0, K, 32):
        x = tl.make_block_ptr(a, (M, K), (a_stride, 1), (0, k), (16, 32), (1, 0))
        y = tl.make_block_ptr(b, (K, N), (b_stride, 1), (k, 0), (32, 16), (1, 0))
        total = tl.dot(tl.load(x, boundary_check=(0, 1)), tl.load(y, boundary_check=(0, 1)), total)
    out = tl.make_block_ptr(c, (M, N), (N, 1), (0, 0), (16, 16), (1, 0))
    tl.store(out, total, boundary_check=(0, 1))


@pytest.mark.parametrize(
    ("m", "n", "k", "a_stride", "skew"),
    [(7, 13, 39, 39, 0), (16, 16, 64, 64, 8), (16, 16, 64, 64, 1), (16, 16, 64, 0, 0)],
    ids=["52-byte pitch", "base 16 bytes off", "base 2 bytes off", "stride 0"],
)
def test_matrices_that_2d_block_io_cannot_take_as_they_are(device, m, n, k, a_stride, skew):
    def placed(values):
        """A device's allocations start on a multiple of 64 bytes."""
        return triton.to_device(np.pad(values.ravel(), (skew, 0)))[skew:]

    random = np.random.default_rng(0)
    a, b, c = matrix(random, (m, k), F16), matrix(random, (k, n), F16), placed(np.zeros(m * n, F32))
    block_matmul[(1,)](placed(a), placed(b), c, m, n, k, a_stride, n, num_warps=2)
    assert_product(c.numpy().reshape(m, n), a if a_stride else np.broadcast_to(a[0], a.shape), b)


def test_a_7x13_block_of_i32(device):
    @triton.jit
    def copy(x, out, M, N):
        source = tl.make_block_ptr(x, (M, N), (N, 1), (0, 0), (8, 16), (1, 0))
        target = tl.make_block_ptr(out, (M, N), (N, 1), (0, 0), (8, 16), (1, 0))
        tl.store(target, tl.load(source, boundary_check=(0, 1)), boundary_check=(0, 1))

    x, out = np.arange(1, 92, dtype=np.int32), np.zeros(128, np.int32)
    copy[(1,)](x, out, 7, 13)
    np.testing.assert_array_equal(out, np.pad(x, (0, 37)))
