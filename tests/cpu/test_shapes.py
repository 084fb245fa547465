"""Every way to lay a vector over a tile gives the same numbers."""

import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl

pytestmark = [pytest.mark.devices("cpu"), pytest.mark.usefixtures("device")]


def numbers(*shape, dtype=np.int32, bound=9):
    return np.random.default_rng(shape).integers(-bound, bound, shape).astype(dtype)


@triton.jit
def grid_of(base, R: tl.constexpr, C: tl.constexpr, BY_COLUMNS: tl.constexpr = False):
    if BY_COLUMNS:
        return base + tl.arange(0, R)[:, None] + tl.arange(0, C)[None, :] * R
    else:
        return base + tl.arange(0, R)[:, None] * C + tl.arange(0, C)[None, :]


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.float64])
def test_transposes_splits_and_joins(dtype):
    @triton.jit
    def kernel(x, out):
        tile = tl.load(grid_of(x, 16, 32))
        tl.store(grid_of(out, 32, 16), tl.trans(tile))
        even, odd = tl.split(tl.reshape(tile, (16, 16, 2)))
        tl.store(grid_of(out + 512, 16, 32), tl.reshape(tl.join(odd, even), (16, 32)))
        stacked = tl.permute(tl.join(even, tl.trans(odd)), (2, 0, 1))
        tl.store(grid_of(out + 1024, 32, 16), tl.reshape(stacked, (32, 16)))
        turned = tl.permute(tl.reshape(tile, (4, 2, 16, 4)), (3, 0, 2, 1))
        tl.store(out + 1536 + tl.arange(0, 512), tl.reshape(turned, (512,)))

    x, out = numbers(16, 32, dtype=dtype, bound=100), np.zeros((4, 512), dtype)
    kernel[1,](x, out)
    even, odd = x[:, ::2], x[:, 1::2]
    turned = x.reshape(4, 2, 16, 4).transpose(3, 0, 2, 1)
    expected = [x.T, np.stack([odd, even], -1), np.stack([even, odd.T]), turned]
    np.testing.assert_array_equal(out, [each.ravel() for each in expected])


@triton.jit
def compose(scale, shift, next_scale, next_shift):
    """Affine maps: associative, and not commutative."""
    return scale * next_scale, shift * next_scale + next_shift


@triton.jit
def larger_by_branch(x, y):
    if x > y:
        for _ in range(x - y):
            y += 1
    return y


@pytest.mark.parametrize("by_columns", [False, True])
@pytest.mark.parametrize(("rows", "columns"), [(4, 2), (16, 128), (1, 16)])
def test_reductions_and_scans_along_each_axis(rows, columns, by_columns):
    @triton.jit
    def kernel(x, out, R: tl.constexpr, C: tl.constexpr, BY_COLUMNS: tl.constexpr):
        tile = tl.load(grid_of(x, R, C, BY_COLUMNS))
        for axis in tl.static_range(2):
            found = (
                tl.sum(tile, axis, keep_dims=True),
                tl.argmax(tile, axis, keep_dims=True),
                tl.reduce(tile, axis, larger_by_branch, keep_dims=True),
                tl.associative_scan((tile | 1, tile), axis, compose, reverse=axis == 1)[1],
                tl.cumsum(tile, axis, reverse=axis == 0),
            )
            for n in tl.static_range(5):
                tl.store(grid_of(out + (5 * axis + n) * R * C, R, C), found[n])

    x, out = numbers(rows, columns), np.zeros((2, 5, rows, columns), np.int32)
    kernel[1,](np.ascontiguousarray(x.T) if by_columns else x, out, rows, columns, by_columns)
    for axis in range(2):
        composed = x.copy()
        steps = composed.T[::-1] if axis else composed
        for n in range(1, len(steps)):
            steps[n] += steps[n - 1] * (steps[n] | 1)
        sums = x.cumsum(1) if axis else x[::-1].cumsum(0)[::-1]
        reduced = [how(axis, keepdims=True) for how in (x.sum, x.argmax, x.max)]
        np.testing.assert_array_equal(out[axis], np.broadcast_arrays(*reduced, composed, sums))


@triton.jit
def product(a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, TURNED: tl.constexpr):
    x, y = tl.load(grid_of(a, M, K, TURNED)), tl.load(grid_of(b, K, N, TURNED))
    tl.store(
        grid_of(c, M, N), tl.dot(x, y, tl.load(grid_of(c, M, N)), out_dtype=c.dtype.element_ty)
    )


@pytest.mark.parametrize(
    ("m", "n", "k", "dtype", "total", "turned"),
    [
        (1, 64, 32, np.float32, np.float32, False),
        (1, 16, 64, np.int8, np.int32, True),
        (16, 1, 16, np.float16, np.float32, False),
        (2, 128, 16, np.float32, np.float32, True),
        (8, 4, 16, np.float64, np.float64, False),
        (16, 32, 16, np.float16, np.float16, True),
        (32, 64, 32, np.float32, np.float32, False),
    ],
)
def test_dots_of_each_height(m, n, k, dtype, total, turned):
    a, b, c = numbers(m, k, dtype=dtype), numbers(k, n, dtype=dtype), numbers(m, n, dtype=total)
    expected = a.astype(np.float64) @ b + c
    product[1,](*(np.ascontiguousarray(x.T) if turned else x for x in (a, b)), c, m, n, k, turned)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("k", [1024, 2048])
def test_integer_dots_are_exact_beyond_the_mantissa(k):
    a, b = np.full((4, k), -128, np.int8), np.full((k, 16), -128, np.int8)
    a[:, -1] = b[-1] = 127
    c = np.full((4, 16), (1 << 30) + 1, np.int32)
    expected = a.astype(np.int32) @ b + c
    product[1,](a, b, c, 4, 16, k, False)
    np.testing.assert_array_equal(c, expected)


def test_packed_values_are_transposed_and_unpacked():
    @triton.jit
    def kernel(packed, out):
        pairs = tl.load(grid_of(packed, 32, 16))
        codes = tl.reshape(tl.join(pairs & 15, pairs >> 4), (32, 32))
        tl.store(grid_of(out, 32, 32), tl.dot(tl.trans(codes), tl.trans(codes)))

    codes, out = numbers(32, 32, dtype=np.uint8) & 15, np.zeros((32, 32), np.int32)
    kernel[1,](codes[:, ::2] | codes[:, 1::2] << 4, out)
    np.testing.assert_array_equal(out, codes.T.astype(np.int32) @ codes.T)


def test_batched_dots():
    @triton.jit
    def kernel(a, b, c):
        x = tl.reshape(tl.load(a + tl.arange(0, 1024)), (4, 16, 16))
        y = tl.reshape(tl.load(b + tl.arange(0, 2048)), (4, 16, 32))
        tl.store(c + tl.arange(0, 2048), tl.reshape(tl.dot(x, y), (2048,)))

    a, b = numbers(4, 16, 16, dtype=np.float32), numbers(4, 16, 32, dtype=np.float32)
    c = np.zeros_like(b)
    kernel[1,](a, b, c)
    np.testing.assert_array_equal(c, a @ b)
