import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from snippets import build
from tile_kit import (
    FLOATS,
    INTEGERS,
    LARGE,
    SMALL,
    bfloat16,
    check,
    check_each,
    e4m3,
    epsilon,
    over_dtypes,
    sample,
)

SHAPES = [(2, 4), (16, 64)]
NUMBERS = [*INTEGERS, *FLOATS]


@over_dtypes([bool, np.float32], [bool, *NUMBERS, e4m3])
def test_rearranging(device, dtype):
    def kernel(x, y):
        cube = x.reshape(2, -(-x.shape[0] // 2), x.shape[1])
        joined = tl.join(x, y), tl.interleave(x, y), tl.cat(x, y), tl.cat(x, y, dim=1)
        halves = x.reshape(x.numel // 2, 2).split()
        return x.T, cube.permute(2, 0, 1), tl.trans(cube), x.ravel(), *joined, *halves

    def reference(x, y):
        cube, pairs = x.reshape(2, -1, x.shape[1]), np.stack([x, y], -1)
        joined = pairs, pairs.reshape(len(x), -1), np.vstack([x, y]), np.hstack([x, y])
        halves = x.reshape(-1, 2).T
        return x.T, cube.transpose(2, 0, 1), cube.swapaxes(1, 2), x.ravel(), *joined, *halves

    cases = [(sample(dtype, *shape), sample(dtype, *shape, seed=1)) for shape in SHAPES]
    check_each(kernel, cases, reference)


def test_making_and_expanding_tiles(device):
    x, n = sample(np.float32, 16), np.int64(2**40)

    def kernel(x, n):
        ranges = tl.arange(-4, 4), tl.arange(9, 1, -2), tl.arange(n, step=-n, length=4)
        filled = tl.full((2, 4), n, tl.float32), tl.zeros_like(x), tl.full([1], -1, tl.uint8)
        expanded = x[None, :, None], x[..., None], tl.expand_dims(x, (0, -1)), tl.unsqueeze(x, 0)
        spread = x.broadcast_to(4, 16), *tl.broadcast(x[:, None], x)
        scalars = tl.join(n, n + 1), *tl.arange(5, 7).split(), n[None].item()
        return *ranges, *filled, *expanded, tl.squeeze(x[:, None], -1), *spread, *scalars

    ranges = np.arange(-4, 4, dtype="i4"), np.arange(9, 1, -2, "i4"), n - n * np.arange(4)
    filled = np.full((2, 4), n, "f4"), np.zeros_like(x), np.array([255], "u1")
    expanded = x[None, :, None], x[:, None], x[None, :, None], x[None]
    spread = np.broadcast_to(x, (4, 16)), *np.broadcast_arrays(x[:, None], x)
    scalars = np.array([n, n + 1]), np.int32(5), np.int32(6), n
    check(kernel, [x, n], [*ranges, *filled, *expanded, x, *spread, *scalars])


@over_dtypes([np.int8, np.float32], [bool, *NUMBERS])
def test_gather_and_flip(device, dtype):
    def kernel(x, index):
        gathered = [tl.gather(x, index % x.shape[axis], axis) for axis in (0, -1)]
        return *gathered, tl.flip(x), x.flip(0)

    def reference(x, index):
        gathered = [np.take_along_axis(x, index % x.shape[axis], axis) for axis in (0, -1)]
        return *gathered, x[:, ::-1], x[::-1]

    cases = [(sample(dtype, *shape), sample(np.uint8, *shape)) for shape in [(2, 4), (16, 32)]]
    check_each(kernel, cases, reference)


def accumulated(dtype):
    """The type of a sum."""
    if dtype in FLOATS or np.dtype(dtype).itemsize >= 4:
        return dtype
    return np.int32 if np.dtype(dtype).kind == "i" else np.uint32


@over_dtypes([np.uint8, np.int64, bfloat16, np.float32], [bool, *NUMBERS])
def test_sums_and_extremes(device, dtype):
    exact = np.float64 if dtype in FLOATS else accumulated(dtype)
    wide = dtype if np.dtype(dtype).itemsize >= 4 else np.float32 if dtype in FLOATS else np.int32

    def kernel(x):
        sums = x.sum(), x.sum(0), tl.sum(x, -1, keep_dims=True), x.cumsum(1), x.cumsum(0, True)
        return *sums, x.max(), x.min(1), *x.max(1, return_indices=True), x.argmin(0)

    def reference(x):
        y = x.astype(exact)
        sums = y.sum(), y.sum(0), y.sum(-1, keepdims=True), y.cumsum(1), y[::-1].cumsum(0)[::-1]
        sums = [np.asarray(each).astype(accumulated(dtype)) for each in sums]
        indices = y.argmax(1).astype(np.int32), y.argmin(0).astype(np.int32)
        return *sums, wide(y.max()), y.min(1).astype(wide), y.max(1).astype(dtype), *indices

    tolerances = {"rtol": epsilon(dtype), "atol": 1e-4} if dtype in FLOATS else {}
    check_each(kernel, [(sample(dtype, *shape),) for shape in SHAPES], reference, **tolerances)


def test_other_reductions(device):
    def kernel(x, bits):
        ties = bits & 3
        floats = tl.cumprod(x, 1), tl.softmax(x), x.softmax(1), bits.sum(1, dtype=tl.float32)
        integers = (
            bits.xor_sum(1),
            tl.reduce_or(bits & 0x1111, 0),
            ties.argmax(1),
            ties.argmin(None),
        )
        counts = tl.histogram(bits.ravel() & 31, 16), ties.ravel().histogram(4, bits.ravel() > 99)
        return *floats, *integers, *counts

    def reference(x, bits):
        ties, e = bits & 3, np.exp(x)
        floats = x.cumprod(1), e / e.sum(0), e / e.sum(1, keepdims=True), bits.sum(1, "f4")
        integers = np.bitwise_xor.reduce(bits, 1), np.bitwise_or.reduce(bits & 0x1111, 0)
        counts = [np.bincount(each, minlength=32) for each in (bits.ravel() & 31, ties[bits > 99])]
        indices = ties.argmax(1), ties.argmin(), counts[0][:16], counts[1][:4]
        return *floats, *integers, *[each.astype(np.int32) for each in indices]

    cases = [(sample(np.float32, *shape), sample(np.int16, *shape)) for shape in SHAPES]
    check_each(kernel, cases, reference, rtol=1e-5, atol=1e-30)


@triton.jit
def merge_moments(n1, mean1, square1, n2, mean2, square2):
    n, gap = n1 + n2, mean2 - mean1
    return n, mean1 + gap * n2 / n, square1 + square2 + gap * gap * n1 * n2 / n


@triton.jit
def compose(scale1, shift1, scale2, shift2):
    return scale1 * scale2, shift1 * scale2 + shift2


@triton.jit
def last_nonzero(earlier, later):
    if later == 0:
        return earlier
    return later


def test_user_functions_over_several_tiles(device):
    def kernel(x, a, b):
        ones = tl.full(x.shape, 1, tl.int32)
        moments = tl.reduce((ones, x, tl.zeros_like(x)), 1, merge_moments)
        scans = [tl.associative_scan((a, b), 1, compose, reverse)[1] for reverse in (False, True)]
        return *moments, *scans, tl.associative_scan(a & 9, 0, last_nonzero)

    def recurrence(a, b):
        states = b.copy()
        for n in range(1, b.shape[1]):
            states[:, n] += states[:, n - 1] * a[:, n]
        return states

    def reference(x, a, b):
        count, filled = x.shape[1], a & 9
        for n in range(1, len(a)):
            filled[n] = np.where(filled[n], filled[n], filled[n - 1])
        moments = np.full(len(x), count, np.int32), x.mean(1), x.var(1) * count
        return *moments, recurrence(a, b), recurrence(a[:, ::-1], b[:, ::-1])[:, ::-1], filled

    cases = [
        (sample(np.float32, *shape), sample(np.int32, *shape), sample(np.int32, *shape, seed=1))
        for shape in SHAPES
    ]
    check_each(kernel, cases, reference, rtol=1e-4, atol=1e-6)


def ordered(x, axis=-1):
    return np.sort(x.astype(np.float64) if x.dtype.kind not in "biu" else x, axis).astype(x.dtype)


@over_dtypes([np.float32], [bool, *NUMBERS, e4m3])
def test_sort_and_topk(device, dtype):
    small, large = sample(dtype, 4, SMALL), sample(dtype, LARGE // 4)
    if dtype in FLOATS:
        small[0, :4] = -np.nan, np.inf, -np.inf, np.nan

    def kernel(small, large):
        tops = tl.topk(small, 2), tl.topk(small, 1, 0), tl.topk(large, 4, descending=False)
        return small.sort(descending=True), tl.sort(small, 0), tl.sort(large), *tops

    falling = ordered(small)[:, ::-1]
    tops = falling[:, :2], ordered(small, 0)[-1:], ordered(large)[:4]
    check(kernel, [small, large], [falling, ordered(small, 0), ordered(large), *tops])


@over_dtypes([np.int16], [bool, np.uint8, np.int16, np.uint32, np.int64, np.float16, np.float32])
def test_sorts_that_are_loops(device, dtype):
    line, rows = sample(dtype, LARGE), sample(dtype, 16, 32)

    def kernel(line, rows):
        return tl.sort(line), tl.sort(rows, 0, descending=True), tl.topk(rows, 16)

    falling = ordered(rows, 0)[::-1], ordered(rows)[:, :-17:-1]
    check(kernel, [line, rows], [ordered(line), *falling])


def test_a_sort_has_the_code_of_one_merge():
    module = build("j = tl.arange(0, 4096); tl.store(p + j, tl.sort(tl.load(p + j)))")
    assert sum(op.name == "tt.gather" for op in module.walk()) == 12


@over_dtypes([np.int8], [bool, np.int8, np.float16, np.float32, np.int64])
def test_gathers_with_constant_indices(device, dtype):
    x, i = sample(dtype, 4, LARGE // 4), np.arange(LARGE // 4)
    orders = [lambda i: i ^ 1, lambda i: i ^ 86, lambda i: 127 - i, lambda i: (i + 1) % 128]

    def kernel(x):
        i = tl.arange(0, x.shape[1])[None, :].broadcast_to(x.shape)
        return *[tl.gather(x, order(i), 1) for order in orders], tl.flip(x, 0)

    check(kernel, [x], [*[x[:, order(i)] for order in orders], x[::-1]])


def test_bitonic_merge_and_swizzle(device):
    x = sample(np.int32, 2, 16)
    bitonic = np.hstack([np.sort(x[:, :5]), np.sort(x[:, 5:])[:, ::-1]])

    def kernel(x):
        rows, columns = tl.swizzle2d(tl.arange(0, 8)[:, None], tl.arange(0, 4), 8, 4, 3)
        return tl.bitonic_merge(x), tl.bitonic_merge(x, descending=True), rows, columns

    bands = [range(0, 3), range(3, 6), range(6, 8)]
    order = [(row, column) for band in bands for column in range(4) for row in band]
    swizzled = np.array(order, np.int32).T.reshape(2, 8, 4)
    check(kernel, [bitonic], [np.sort(x), np.sort(x)[:, ::-1], *swizzled])


@pytest.mark.devices("interpret")
def test_the_type_of_a_dot(device):
    a, b = (np.round(sample(np.float32, 2, 2, 16, 16, seed=n)).clip(-1, 1) for n in (0, 1))
    cases = [
        (tl.float16, None, np.float32),
        (tl.float16, tl.float16, np.float16),
        (tl.float16, tl.bfloat16, bfloat16),
        (tl.bfloat16, tl.float16, np.float32),
        (tl.bfloat16, tl.bfloat16, bfloat16),
        (tl.float8e5, tl.float16, np.float16),
        (tl.int8, tl.float32, np.int32),
        (tl.float64, None, np.float64),
    ]

    def kernel(a, b):
        products = [tl.dot(a.to(given), b.to(given), out_dtype=out) for given, out, _ in cases]
        return (
            *products,
            tl.dot(a, b, a.to(tl.float16)),
            tl.dot(a.to(tl.int8).to(tl.uint8), b.to(tl.int8)),
        )

    unsigned = a.astype(np.int8).view(np.uint8).astype(np.int32) @ b.astype(np.int32)
    products = [(a @ b).astype(result) for *_, result in cases]
    check(kernel, [a, b], [*products, (a @ b + a).astype(np.float16), unsigned])
