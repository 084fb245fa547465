"""Fusing loops and updating tiles in place must never show in a result."""

import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl

pytestmark = [pytest.mark.devices("cpu"), pytest.mark.usefixtures("device")]


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)


@triton.jit(do_not_specialize=["n", "x_step", "out_step"], do_not_specialize_on_alignment=[0, 2])
def scaled_sum(x, y, out, n, x_step, out_step, B: tl.constexpr):
    i = tl.arange(0, B)
    total = 2 * tl.load(x + i * x_step, i < n) + tl.load(y + i, i < n)
    tl.store(out + i * out_step, total, i < n)


@pytest.mark.parametrize("n", [256, 201])
@pytest.mark.parametrize(
    ("shift", "x_step", "out_step"),
    [
        *((shift, 1, 1) for shift in (0, 1, -1, 17, 255, 256, -255)),
        *((0, 0, 1), (0, 1, 2), (0, 2, 1), (255, 1, -1), (-255, -1, 1)),
    ],
)
def test_a_store_may_overlap_the_loads_of_its_value(shift, x_step, out_step, n):
    memory, y, i = numbers(1200), numbers(256), np.arange(n)
    expected = memory.copy()
    expected[400 + shift + i * out_step] = 2 * memory[400 + i * x_step] + y[:n]
    scaled_sum[1,](memory[400:], y, memory[400 + shift :], n, x_step, out_step, B=256)
    np.testing.assert_array_equal(memory, expected)


def test_a_tile_is_transposed_onto_itself():
    @triton.jit
    def kernel(x, B: tl.constexpr):
        at = x + tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
        tl.store(at, tl.trans(tl.load(at)))

    x = numbers(32, 32)
    expected = x.T.copy()
    kernel[1,](x, B=32)
    np.testing.assert_array_equal(x, expected)


def test_a_load_keeps_its_values_across_later_writes():
    @triton.jit
    def kernel(x, out, trip_count, B: tl.constexpr):
        i = tl.arange(0, B)
        before_store = tl.load(x + i)
        tl.store(x + i, before_store + 1)
        before_loop = tl.load(x + i)
        for _ in range(trip_count):
            tl.store(x + i, tl.load(x + i) + before_loop)
        before_branch = tl.load(x + i)
        if trip_count > 0:
            tl.store(x + i, 7)
        before_atomic = tl.load(x + i)
        tl.atomic_add(x + (B - 1 - i), before_atomic + i, sem="relaxed")
        tl.store(out + i, before_store)
        tl.store(out + B + i, before_branch)

    x, out = numbers(64, dtype=np.int32), np.zeros((2, 64), np.int32)
    first = x.copy()
    kernel[1,](x, out, 3, B=64)
    np.testing.assert_array_equal(out, [first, 4 * (first + 1)])
    np.testing.assert_array_equal(x, 14 + np.arange(64)[::-1])


def test_a_store_may_overwrite_its_own_indices_and_mask():
    @triton.jit
    def kernel(order, flags, B: tl.constexpr):
        i = tl.arange(0, B)
        tl.store(order + tl.load(order + i), i)
        tl.store(flags + 16 + i, 0, mask=tl.load(flags + i) != 0)

    order, flags = np.random.default_rng(0).permutation(64).astype(np.int32), np.ones(80, np.int32)
    inverse = np.argsort(order)
    kernel[1,](order, flags, B=64)
    np.testing.assert_array_equal(order, inverse)
    np.testing.assert_array_equal(flags, np.arange(80) < 16)


@pytest.mark.parametrize("size", [2, 16])
def test_carried_tiles_change_all_at_once(size):
    @triton.jit
    def kernel(x, out, trip_count, B: tl.constexpr):
        at = tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
        a = tl.load(x + at)
        b, c, d, e, f, g = a + 1, a + 2, a + 3, a + 4, a + 5, a + 6
        for iteration in range(trip_count):
            a, b = b, a + b
            c = tl.trans(c) + c * 2
            d = d - tl.max(d, 0)[None, :] + tl.cumsum(d, 1)
            inner = e
            for _ in range(2):
                inner = inner * 2 + e
            e = inner
            if iteration % 2 == 0:
                f = tl.trans(f)
            else:
                f += g
            g = f
        for n in tl.static_range(7):
            tl.store(out + n * B * B + at, (a, b, c, d, e, f, g)[n])

    x, out = numbers(size, size, dtype=np.int32), np.zeros((7, size, size), np.int32)
    kernel[1,](x, out, 4, B=size)
    a, b, c, d, e, f, g = (x + n for n in range(7))
    for iteration in range(4):
        a, b, c, d, e = b, a + b, c.T + c * 2, d - d.max(0) + d.cumsum(1), 7 * e
        g = f = f + g if iteration % 2 else f.T
    np.testing.assert_array_equal(out, [a, b, c, d, e, f, g])


@pytest.mark.parametrize("axis", [0, 1])
def test_a_reduction_may_read_the_tile_that_it_replaces(axis):
    @triton.jit
    def kernel(x, out, trip_count, AXIS: tl.constexpr, B: tl.constexpr):
        i = tl.arange(0, B)
        total = i + 1
        for _ in range(trip_count):
            tile = tl.load(x + i[:, None] * B + i[None, :])
            total = tl.sum(tile * tl.expand_dims(total, AXIS), AXIS)
        tl.store(out + i, total)

    x, out = numbers(128, 128, dtype=np.int32), np.zeros(128, np.int32)
    kernel[1,](x, out, 2, AXIS=axis, B=128)
    np.testing.assert_array_equal(out, np.arange(1, 129) * x.sum(axis) ** 2)


def test_an_accumulator_may_be_an_operand_too():
    @triton.jit
    def kernel(x, out, trip_count, B: tl.constexpr):
        at = tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
        step = tl.load(x + at)
        left, right = step, step
        while trip_count > 0:
            for _ in range(trip_count):
                left = tl.dot(left, step, left)
                right = tl.dot(step, right, tl.trans(right))
            trip_count -= 1
        tl.store(out + at, left)
        tl.store(out + B * B + at, right)

    x, out = np.sign(numbers(32, 32)), np.zeros((2, 32, 32), np.float32)
    kernel[1,](x, out, 2, B=32)
    left = right = x
    for _ in range(3):
        left, right = left @ x + left, x @ right + right.T
    np.testing.assert_array_equal(out, [left, right])


def test_a_long_chain_of_fusible_ops_compiles():
    @triton.jit
    def kernel(x, B: tl.constexpr):
        value = tl.load(x + tl.arange(0, B))
        for n in tl.static_range(300):
            value = (value ^ n) * 3
        tl.store(x + tl.arange(0, B), value)

    x = numbers(32, dtype=np.int32)
    expected = x.copy()
    for n in range(300):
        expected = (expected ^ n) * 3
    kernel[1,](x, B=32)
    np.testing.assert_array_equal(x, expected)
