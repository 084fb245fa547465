"""A dot leaves out what lies beyond an array's edge, and only where nothing can see that."""

import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl

pytestmark = [pytest.mark.devices("cpu"), pytest.mark.usefixtures("device")]
ROWS, COLUMNS, DEPTH = map(tl.constexpr, (32, 256, 16))
any_sizes = triton.jit(do_not_specialize=["m", "n", "k"])
SIZES = [(32, 256, 48), (1, 1, 1), (25, 65, 17), (39, 300, 5), (7, 129, 33), (30, 17, 0)]


def integers(*shape):
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(np.float32)


@any_sizes
def product(a, b, c, m, n, k, SPELLING: tl.constexpr):
    row, column = tl.program_id(0) * ROWS, tl.program_id(1) * COLUMNS
    i, j = row + tl.arange(0, ROWS)[:, None], column + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, k, DEPTH):
        at = start + tl.arange(0, DEPTH)
        if SPELLING == "wrapped":
            x = tl.load(a + i % m * k + at, at[None, :] < k, other=0.0)
            y = tl.load(b + at[:, None] * n + j % n, at[:, None] <= k - 1, other=0.0)
        elif SPELLING == "transposed":
            x = tl.load(a + i.T * k + at[:, None], (m > i.T) & (k > at[:, None])).T.to(tl.float16)
            y = tl.load(b + at * n + j.T, (n > j.T) & (at < k)).to(tl.float16).T
        else:
            left = tl.make_block_ptr(a, (m, k), (k, 1), (row, start), (ROWS, DEPTH), (1, 0))
            right = tl.make_block_ptr(b, (k, n), (n, 1), (start, column), (DEPTH, COLUMNS), (1, 0))
            x, y = tl.load(left, boundary_check=(0, 1)), tl.load(right, boundary_check=(0, 1))
        total += tl.dot(x, y)
    tl.store(c + i * n + j, total + 1, (i < m) & (j < n))


@pytest.mark.parametrize("spelling", ["wrapped", "transposed", "blocks"])
def test_products_of_any_size(spelling):
    for m, n, k in SIZES:
        a, b, c = integers(m, k), integers(k, n), np.zeros((m, n), np.float32)
        product[triton.cdiv(m, 32), triton.cdiv(n, 256)](a, b, c, m, n, k, spelling)
        np.testing.assert_array_equal(c, a @ b + 1)


@triton.jit
def whole_tiles(a, b):
    i, j, at = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :], tl.arange(0, DEPTH)
    return i, j, tl.dot(tl.load(a + i * DEPTH + at), tl.load(b + at[:, None] * COLUMNS + j))


@any_sizes
def used_beyond(a, b, c, sizes, m, USE: tl.constexpr):
    i, j, total = whole_tiles(a, b)
    places = c + i * COLUMNS + j
    if USE == "sum":
        tl.store(places, total + tl.sum(total, 0), i < m)
    elif USE == "twice":
        tl.store(places, total, i < m)
        tl.store(places, total, i < m + 20)
    elif USE == "later":
        tl.store(places, total, i < tl.load(sizes))
    elif USE == "wrap":
        tl.store(places, total, i + (m + 0x7FFF_FFF0) < m)
    elif USE == "transpose":
        tl.store(places.T, total.T, m > j.T)
    else:
        earlier = tl.zeros_like(total)
        for step in range(m):
            tl.store(places, earlier, i < 10 * step)
            earlier = whole_tiles(a + step * (m - 3), b)[2]


@pytest.mark.parametrize("use", ["sum", "twice", "later", "wrap", "transpose", "next iteration"])
def test_what_a_store_can_see_is_computed(use):
    a, b, c = integers(32, 16), integers(16, 256), np.zeros((32, 256), np.float32)
    used_beyond[1,](a, b, c, np.int32([27]), 3, use)
    (i, j), total = np.indices(c.shape), a @ b
    stored = {"sum": i < 3, "twice": i < 23, "later": i < 27, "wrap": i > 12, "transpose": j < 3}
    expected = total + total.sum(0) * (use == "sum")
    np.testing.assert_array_equal(c, expected * stored.get(use, i < 20))


@any_sizes
def padded(a, b, c, m, k, OTHER: tl.constexpr):
    i, j, at = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :], tl.arange(0, DEPTH)
    x = tl.load(a + i * DEPTH + at, at < m, other=OTHER)
    y = tl.load(b + at[:, None] * COLUMNS + j, at[:, None] < k, other=OTHER)
    tl.store(c + i * COLUMNS + j, tl.dot(x, y))


@pytest.mark.parametrize("other", [0.0, 2.0])
def test_only_zeros_on_both_sides_end_the_sum(other):
    a, b, c = integers(32, 16), integers(16, 256), np.zeros((32, 256), np.float32)
    a[3, 8] = b[9, 5] = np.inf
    for m, k in [(4, 12), (12, 4), (5, 5), (-3, -3)]:
        padded[1,](a, b, c, m, k, other)
        x, y = np.where(np.arange(16) < m, a, other), np.where(np.arange(16) < k, b.T, other)
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(c, (x[:, None] * y).sum(2))
