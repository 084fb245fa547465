"""Inputs on which other Triton compilers have given wrong results."""

import numpy as np
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from tile_kit import bfloat16, check, check_each, sample


def test_a_masked_load_gives_zero_and_may_be_divided_by(device):
    @triton.jit
    def kernel(x, out, n):
        i = tl.arange(0, 64)
        loaded = tl.load(x + i, mask=i < n)
        tl.store(out + i, loaded)
        tl.store(out + 64 + i, 1000 // loaded + 1000 % loaded, mask=i < n)

    x, out = np.arange(1, 38, dtype=np.int32), np.full((2, 64), -1, np.int32)
    kernel[(1,)](x, out, 37)
    np.testing.assert_array_equal(out, [[*x, *[0] * 27], [*1000 // x + 1000 % x, *[-1] * 27]])


def test_division_rounds_toward_zero_also_in_addresses(device):
    @triton.jit
    def kernel(x, out, n):
        i = tl.arange(0, 4)
        tl.store(out + i, tl.load(x + 1 + (i - 2) // 2))
        tl.store(out + 4 + i, tl.where(i < 2, tl.full((4,), n, tl.int32) // 2, n % 2))

    out = np.zeros(8, np.int32)
    kernel[(1,)](np.array([-1, 0, 1], np.int32), out, -7)
    np.testing.assert_array_equal(out, [-1, 0, 0, 0, -3, -3, -1, -1])


def test_an_offset_is_not_distributed_into_an_overflow(device):
    @triton.jit
    def kernel(x, out, eight, forty):
        i = tl.arange(0, 32)
        tl.store(out + i, tl.load(x + (eight - 8) * 67108864 + i))
        tl.store(out + 32 + i, tl.load(x + ((forty + i * 64 - 40) * 67108864 + i)))

    x, out = sample(np.int32, 32), np.zeros((2, 32), np.int32)
    kernel[(1,)](x, out, 8, 40)
    np.testing.assert_array_equal(out, [x, x])


def test_loops(device):
    @triton.jit
    def kernel(out, n, step, one):
        carried, trip_count = tl.arange(0, 4), 0
        for _ in range(n):
            carried = carried * 2 + 1
            one += 1
        for _ in range(88, -1, step):
            trip_count += 1
        tl.store(out + carried, trip_count * 100 + one)

    out = np.zeros(32, np.int32)
    kernel[(1,)](out, 3, -8, 1)
    np.testing.assert_array_equal(out.reshape(4, 8), [[0] * 7 + [1204]] * 4)


def test_bools(device):
    @triton.jit
    def kernel(out, yes, no):
        tl.store(out, True)
        tl.store(out + 1, yes)
        tl.store(out + 2, yes < no)
        tl.store(out + 3, tl.full((), 256, tl.int32))

    out = np.full(4, 9, np.uint8)
    kernel[(1,)](out.view(bool), True, False)
    np.testing.assert_array_equal(out, [1, 1, 0, 1])

    def through_layouts(trues, x, y):
        return tl.cumsum(trues), (x > 0).T ^ (y > 0)

    x, y = sample(np.float32, 32, 64), sample(np.int8, 64, 32)
    expected = np.arange(1, 5, dtype=np.uint32), (x > 0).T ^ (y > 0)
    check(through_layouts, [np.ones(4, bool), x, y], expected)


def test_a_sum_with_32_warps(device):
    @triton.jit
    def kernel(x, out):
        tile = tl.load(x + tl.arange(0, 2048))
        tl.store(out, tl.sum(tile))
        tl.store(out + 1 + tl.arange(0, 4), tl.sum(tile.reshape(512, 4), 0))

    x, out = sample(np.int32, 512, 4), np.zeros(5, np.int32)
    kernel[(1,)](x, out, num_warps=32)
    np.testing.assert_array_equal(out, [x.sum(dtype=np.int32), *x.sum(0, dtype=np.int32)])


def test_nan_loses_in_a_maximum(device):
    x = np.array([[np.nan, 6, 8, 7], [6, 8, 5, np.nan], [np.nan] * 4, [1, 1, 0, 0]], np.float32)
    expected = np.float32([8, 8, np.nan, 1]), np.int32([2, 1, 0, 0]), np.int32([1, 2, 0, 2])
    check(lambda x: (x.max(1), x.argmax(1), x.argmin(1)), [x], expected)


def test_a_short_scan_counts_each_element_once(device):
    cases = [(sample(np.int32, 1 << n),) for n in range(7)]
    check_each(
        lambda x: [tl.cumsum(x)[:, None].broadcast_to(x.numel, 8)],
        cases,
        lambda x: [x.cumsum(dtype=np.int32)[:, None].repeat(8, 1)],
    )


def test_conversions_that_share_local_memory(device):
    @triton.jit
    def kernel(x, n):
        at = x + tl.arange(0, 1024).reshape(32, 32)
        tile = tl.load(at)
        for _ in range(n):
            tile = tile + tile.T * 3
            tile = tile - tile.T + tl.sum(tile, 0)
        tl.store(at, tile)

    expected = (x := sample(np.int32, 32, 32)).copy()
    for _ in range(3):
        expected = expected + expected.T * 3
        expected = expected - expected.T + expected.sum(0, np.int32)
    kernel[(1,)](x, 3)
    np.testing.assert_array_equal(x, expected)


def test_an_f32_argument_rounds_to_bf16(device):
    @triton.jit
    def kernel(out, value):
        tl.store(out, value.to(tl.bfloat16))

    kernel[(1,)](out := np.zeros(1, bfloat16), 1 + 3 * 2**-8)
    assert out[0] == 1.015625


def test_hints_speak_of_runs_and_a_false_run_does_no_harm(device):
    """Matmul kernels promise these of their clamped rows, whatever the matrix's size."""

    @triton.jit
    def kernel(x, out, n):
        i = tl.program_id(0) * 64 + tl.arange(0, 64)
        for k, rows in enumerate((i % n, tl.where(i < n, i, 0))):
            rows = tl.max_contiguous(tl.multiple_of(rows, 64), 64)
            tl.store(out + 128 * k + i, tl.load(x + rows))

    x, out, i = sample(np.float32, 99), np.zeros((2, 128), np.float32), np.arange(128)
    kernel[(2,)](x, out, 99, num_warps=1)
    np.testing.assert_array_equal(out, [x[i % 99], x[np.where(i < 99, i, 0)]])
