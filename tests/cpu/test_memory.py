"""Accesses touch what the kernel names and nothing else, in the caller's own arrays."""

import ctypes
import mmap
import sys
import tracemalloc

import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl

pytestmark = [pytest.mark.devices("cpu"), pytest.mark.usefixtures("device")]
needs_mprotect = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")


def fenced(values, at_end):
    """A copy that ends, or starts, at a page that may not be touched."""
    page = mmap.PAGESIZE
    room = -(-values.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for offset in (0, page + room):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (room - values.nbytes) * at_end
    copy = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


@triton.jit(do_not_specialize=["n", "lead"], do_not_specialize_on_alignment=["x", "out"])
def masked_rows(x, out, n, lead, B: tl.constexpr):
    i = tl.arange(0, B) - lead
    inside = (i >= 0) & (i < n)
    forward = tl.load(x + i, inside, other=1)
    backward = tl.load(x + (n - 1 - i), inside)
    even = tl.load(x + 2 * i, (i >= 0) & (2 * i < n))
    either = tl.load(x + i, (i == 0) | inside)
    tl.store(out + i, forward + backward + even + either + tl.max(forward), inside)


@needs_mprotect
@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.float32])
@pytest.mark.parametrize("at_end", [False, True])
def test_nothing_is_touched_behind_a_false_mask(at_end, dtype):
    words = [(4, 0), (20, 4), (22, 0), (36, 2), (6, 6)]  # masks that may cut none in two
    sizes = [(1, 0), (15, 0), (16, 0), (31, 0), (33, 5), (64, 16), (781, 0), (1000, 24)]
    for n, lead in sizes + words:
        x = fenced((np.arange(n) % 20 + 1).astype(dtype), at_end)
        out = fenced(np.zeros(n, dtype), at_end)
        masked_rows[1,](x, out, n, lead, B=1024)
        even = np.pad(x[::2], (0, n // 2))
        np.testing.assert_array_equal(out, 2 * x + x[::-1] + even + x.max())


@triton.jit(do_not_specialize=["m", "n", "k"], do_not_specialize_on_alignment=["a", "b", "c"])
def product(a, b, c, m, n, k, B: tl.constexpr):
    pa = tl.make_block_ptr(a, (m, k), (k, 1), (0, 0), (B, B), (1, 0))
    pb = tl.make_block_ptr(b, (k, n), (1, k), (0, 0), (B, B), (0, 1))
    pc = tl.make_block_ptr(c, (m, n), (1, m), (0, 0), (B, B), (0, 1))
    x = tl.load(pa, boundary_check=(0, 1), padding_option="zero")
    y = tl.load(pb, boundary_check=(0, 1), padding_option="zero")
    tl.store(pc, tl.dot(x, y), boundary_check=(0, 1))


@needs_mprotect
@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (7, 13, 9), (33, 64, 17), (64, 40, 63)])
def test_ragged_matrices_end_where_they_end(m, n, k):
    rng = np.random.default_rng(0)
    shapes = (m, k), (n, k), (n, m)
    a, b, c = (fenced(rng.integers(-9, 9, s).astype(np.float32), at_end=True) for s in shapes)
    product[1,](a, b, c, m, n, k, B=64)
    np.testing.assert_array_equal(c, b @ a.T)


def test_offsets_that_wrap_are_taken_as_written():
    @triton.jit
    def kernel(x, out, start, size, B: tl.constexpr):
        i = tl.arange(0, B)
        tl.store(out + i, tl.load(x + (start + i) % size))
        tl.store(out + B + i, tl.load(x + 128 + (start + i).to(tl.int8)))
        tl.store(out + 2 * B + i, tl.load(x + i, mask=2147483600 + start + i > 0, other=-1))

    x, out, i = np.arange(256, dtype=np.int32), np.zeros((3, 128), np.int32), np.arange(128)
    for start, size in [(0, 200), (21, 50)]:
        kernel[1,](x, out, start, size, B=128)
        wrapped = 128 + (start + i).astype(np.int8).astype(int)
        np.testing.assert_array_equal(
            out, [(start + i) % size, wrapped, np.where(start + i < 48, i, -1)]
        )


def test_divided_ranges_are_right_across_each_boundary():
    @triton.jit(do_not_specialize=["start", "inner", "middle", "step"])
    def kernel(x, out, start, inner, middle, step, B: tl.constexpr):
        lanes = tl.arange(0, B)
        i = start + lanes
        column, row, plane = i % inner, i // inner % middle, i // inner // middle
        tl.store(out + lanes, tl.load(x + 3000 + column * step + row * 50 + plane * 7))
        tl.store(out + B + lanes, tl.load(x + 3000 + i // 32, column < 20, other=-1))

    x, out = np.arange(6000, dtype=np.int32), np.zeros((2, 256), np.int32)
    cases = [(0, 300, 2, 1), (5, 37, 3, 1), (-100, 40, 2, 1), (9, 3, 5, 1), (0, -48, 2, 2)]
    for start, inner, middle, step in cases:
        kernel[1,](x, out, start, inner, middle, step, B=256)
        i = start + np.arange(256)
        column, rows = np.fmod(i, inner), np.trunc(i / inner)
        first = 3000 + column * step + np.fmod(rows, middle) * 50 + np.trunc(rows / middle) * 7
        second = np.where(column < 20, 3000 + np.trunc(i / 32), -1)
        np.testing.assert_array_equal(out, [first, second])


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_indices_that_count_up_for_a_while(dtype):
    @triton.jit
    def kernel(x, indices, out, n, B: tl.constexpr):
        i = tl.arange(0, B)
        index = tl.load(indices + i)
        tl.store(out + i, tl.load(x + 128 + index, index != 45, other=-1))
        tl.store(out + B + i, tl.load(x + tl.where(i < n, i, 0)))

    x, out, i = np.arange(256, dtype=np.int32), np.zeros((2, 128), np.int32), np.arange(128)
    indices = (i + 24).astype(np.int8).astype(dtype)
    indices[[35, 36]] = indices[[36, 35]]
    kernel[1,](x, indices, out, 70, B=128)
    expected = np.where(indices != 45, 128 + indices.astype(int), -1)
    np.testing.assert_array_equal(out, [expected, np.where(i < 70, i, 0)])


def test_a_small_gather_with_partly_known_indices():
    """The driver miscompiles this one if it may vectorize the loop over the lanes."""

    @triton.jit(do_not_specialize=["m", "pitch"])
    def kernel(x, out, m, pitch):
        i, j = tl.arange(0, 2)[:, None], tl.arange(0, 2)[None, :]
        tile = tl.load(x + (tl.where(i < m, i, 0) + j * pitch), j <= i, other=5)
        tl.store(out + (j * pitch + i), tile + tl.sum(tile), j <= i)

    out = np.zeros(7, np.int32)
    kernel[1,](np.arange(10, 17, dtype=np.int32), out, 2, 5)
    np.testing.assert_array_equal(out, [52, 53, 0, 0, 0, 0, 58])


def test_rows_are_gathered_and_scattered():
    @triton.jit
    def kernel(x, rows, out, width, R: tl.constexpr, C: tl.constexpr):
        row, column = tl.load(rows + tl.arange(0, R))[:, None], tl.arange(0, C)[None, :]
        inside = (row >= 0) & (column < width)
        tile = tl.load(x + row * width + column, inside)
        tl.store(out + (15 - row) * width + column, tile, inside & (tile % 7 != 0))

    rows = np.array([3, -1, 15, 0, -5, 8, 9, 2], np.int32)
    for width, block in [(40, 64), (2, 2)]:
        x = np.arange(16 * width, dtype=np.int32).reshape(16, width)
        out, expected, taken = np.zeros_like(x), np.zeros_like(x), rows[rows >= 0]
        kernel[1,](x, rows, out, width, R=8, C=block)
        expected[15 - taken] = np.where(x[taken] % 7, x[taken], 0)
        np.testing.assert_array_equal(out, expected)


def test_a_block_of_a_million_elements_works_with_no_copy_of_the_arrays():
    @triton.jit
    def kernel(x, out, address, n, B: tl.constexpr):
        i = tl.arange(0, B)
        row = tl.load(x + i, i < n, other=-float("inf"))
        e = tl.exp(row - tl.max(row))
        tl.store(out + i, tl.cumsum(e) / tl.sum(e), i < n)
        tl.store(address, x.to(tl.int64))

    n = (1 << 20) - 3
    x = np.random.default_rng(0).standard_normal(n, np.float32)
    out, address = np.zeros_like(x), np.zeros(1, np.int64)
    kernel[1,](x, out, address, n, B=1 << 20)
    e = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(out, e.cumsum() / e.sum(), rtol=1e-4)
    assert address[0] == x.ctypes.data

    tracemalloc.start()
    kernel[1,](x, out, address, n, B=1 << 20)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes // 16


@triton.jit
def keep_chosen(x, chosen, out, m, n, STEP: tl.constexpr, M: tl.constexpr, N: tl.constexpr):
    rows, columns = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
    inside = (rows < m) & (columns < n)
    inside &= tl.load(chosen + rows * n + columns, inside) != 0
    tl.store(out + rows * n + columns, tl.load(x + (rows * n + columns) * STEP, inside), inside)


@needs_mprotect
@pytest.mark.parametrize(("dtype", "step"), [(np.float32, 1), (np.float32, 2), (np.int64, 2)])
@pytest.mark.parametrize(("width", "n"), [(4, 3), (16, 10), (64, 45)])
def test_any_mask_leaves_the_other_words_alone(dtype, step, width, n):
    chosen = np.random.default_rng(n).integers(0, 3, (7, n), np.int32)
    chosen[-1, -1] = 1
    x = fenced(np.arange(1, (7 * n - 1) * step + 2).astype(dtype), at_end=True)
    out = fenced(np.full((7, n), -1, dtype), at_end=True)
    keep_chosen[1,](x, chosen, out, 7, n, step, 8, width)
    np.testing.assert_array_equal(out, np.where(chosen, x[::step].reshape(7, n), -1))


@triton.jit(do_not_specialize_on_alignment=["out"])
def stream(x, out, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + i, tl.load(x + i, i < n) + 1, i < n, cache_modifier=".cs")


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_streaming_stores_take_any_alignment(dtype):
    x = np.arange(3000).astype(dtype)
    for start in range(9):
        kernel = stream[3,](x, (out := np.zeros(3010, dtype))[start:], 3000, 1024)
        np.testing.assert_array_equal(out, np.pad(x + 1, (start, 10 - start)))
    assert "Nontemporal" in kernel.asm["spirv"]


@triton.jit(do_not_specialize=["pitch"])
def increment(x, out, pitch, M: tl.constexpr, N: tl.constexpr, FLIP: tl.constexpr):
    at = tl.arange(0, M)[:, None] * pitch + tl.arange(0, N)[None, :]
    tile = tl.load(x + at) + 1
    tl.store(out + at, tl.trans(tile) if FLIP else tile)


@pytest.mark.parametrize(
    ("pitch", "shift", "flip"),
    [(64, 0, 0), (80, 0, 0), (40, 0, 0), (0, 0, 0), (64, 3, 0), (64, 0, 1)],
)
def test_a_tile_is_read_whole_before_it_is_stored_in_place(pitch, shift, flip):
    x = np.arange(64 * 81, dtype=np.float32)
    at, expected = np.arange(64)[:, None] * pitch + np.arange(64), x.copy()
    expected[at + shift] = (x[at].T if flip else x[at]) + 1
    increment[1,](x, x[shift:], pitch, 64, 64, flip)
    np.testing.assert_array_equal(x, expected)


@triton.jit(do_not_specialize_on_alignment=["total"])
def add_rows(total, olds, n, B: tl.constexpr):
    i = tl.arange(0, B)
    at = total + (tl.program_id(0) % 2) * n + i
    old = tl.atomic_add(at, tl.full((B,), 1, total.dtype.element_ty), i < n, sem="relaxed")
    tl.store(olds + tl.program_id(0) * n + i, old, i < n)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64])
@pytest.mark.parametrize("n", [64, 45])
def test_rows_that_are_added_at_once_lose_nothing(dtype, n):
    for _ in range(10):
        total, olds = np.zeros(2 * n + 1, dtype), np.zeros((2000, 2, n), dtype)
        add_rows[4000,](total, olds, n, 64)
        np.testing.assert_array_equal(total, [2000] * 2 * n + [0])
        assert (np.sort(olds, 0) == np.arange(2000)[:, None, None]).all()


@triton.jit(do_not_specialize=["m", "n"])
def selected(x, sums, tops, m, n, ROWS: tl.constexpr):
    i, j = tl.arange(0, ROWS)[:, None], tl.arange(0, 1024)[None, :]
    inside = (i < m) & (j < n)
    rows = tl.load(x + i * 1024 + j, inside)
    tl.store(x + i * 1024 + j, 0.0)  # so that later loops read a buffer, and not this load
    tl.store(sums + tl.arange(0, ROWS), tl.sum(tl.where(inside, rows + 1, 2), 1))
    tl.store(tops + tl.arange(0, ROWS), tl.max(tl.where(inside, rows, -7), 1))


@pytest.mark.parametrize("rows", [1, 4])
def test_a_select_follows_the_mask_of_an_earlier_load(rows):
    for m, n in [(4, 1024), (3, 777), (1, 64), (1, 1), (0, 500), (4, 0), (4, -5), (9, 5000)]:
        x = -np.random.default_rng(n + 5).integers(1, 7, (rows, 1024)).astype(np.float32)
        inside = (np.arange(rows)[:, None] < m) & (np.arange(1024) < n)
        sums, tops = np.empty((2, rows), np.float32)
        selected[1,](x.copy(), sums, tops, m, n, rows)
        assert np.array_equal(sums, np.where(inside, x + 1, 2).sum(1))
        assert np.array_equal(tops, np.where(inside, x, -7).max(1))
