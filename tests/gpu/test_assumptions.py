"""Kernels that break what the index analysis, the guards and the lanes would like to assume."""

import ml_dtypes
import numpy as np
import plain_kernels as kernels
import pytest
import xdsl_xpu
import xdsl_xpu.language as tl
import xe_kernels
from xdsl_xpu.dialects import tt
from xdsl_xpu.dialects.builder import Builder
from xdsl_xpu.passes.gpu import full_tiles, plan_accesses, versioning

simulated = pytest.mark.devices("simulate:pvc")


def integers(shape, dtype):
    return np.random.default_rng(0).integers(-4, 5, shape).astype(dtype)


@xdsl_xpu.jit
def twiddles(table, out):
    i, j = tl.arange(0, 8)[:, None], tl.arange(0, 16)[None, :]
    tl.store(out + i * 16 + j, tl.load(table + i * j))


def test_a_stride_that_depends_on_the_other_coordinate(device):
    table, out = np.arange(128, dtype=np.int32), np.zeros((8, 16), np.int32)
    twiddles[1,](table, out, num_warps=1)
    np.testing.assert_array_equal(out, np.outer(range(8), range(16)))


@xdsl_xpu.jit
def hashed_mask(out):
    pid, i = tl.program_id(0), tl.arange(0, 512)
    key = (pid * 0x5BD1E995 + 1) * 0x7FEB352D
    tl.store(out + pid.to(tl.int64) * 512 + i, 1, key + i >= 7)


def test_a_hash_that_wraps_in_64_bits_too(device):
    out = np.zeros((256, 512), np.int8)
    hashed_mask[256,](out, num_warps=1)
    keys = (np.arange(256, dtype=np.int32) * 0x5BD1E995 + 1) * 0x7FEB352D
    np.testing.assert_array_equal(out, keys[:, None] + np.arange(512, dtype=np.int32) >= 7)


@xdsl_xpu.jit
def wrapped_to_just_below_zero(x, out, flags):
    i = tl.arange(0, 64)
    far = (tl.load(flags) & 63) * 2**26 + (2**26 - 64)
    tl.store(out + i, tl.load(x + i, far + i >= -5, other=-1))


def test_a_mask_that_fails_only_after_a_wrap(device):
    x, out = np.arange(64, dtype=np.int32), np.zeros(64, np.int32)
    wrapped_to_just_below_zero[1,](x, out, np.array([63], np.int32), num_warps=1)
    np.testing.assert_array_equal(out, np.where(x >= 59, x, -1))


@xdsl_xpu.jit
def untagged(out, handles):
    i, size = tl.arange(0, 512), (tl.load(handles) << 4) >> 4
    tl.store(out + i, 1, i < size)


def test_shifts_that_drop_the_top_of_an_i64(device):
    out = np.zeros(512, np.int8)
    untagged[1,](out, np.array([1 << 60 | 100]), num_warps=1)
    np.testing.assert_array_equal(out, np.arange(512) < 100)


@xdsl_xpu.jit
def first_unless_beaten(x, i, y, j):
    return tl.where(y > x, y, x), tl.where(y > x, j, i)


@xdsl_xpu.jit
def one_hot(x, out):
    i = tl.arange(0, 64)
    _, winner = tl.reduce((tl.load(x + i), i), 0, first_unless_beaten)
    tl.store(out + i, i == winner)


def test_all_lanes_agree_on_a_reduction_whose_ties_depend_on_order(device):
    out = np.zeros(64, np.int32)
    one_hot[1,](np.ones(64, np.float32), out, num_warps=1)
    assert out.sum() == 1


@xdsl_xpu.jit
def edges(x, out, n, far):
    i = tl.arange(0, 512)
    tl.store(out + i, tl.load(x + i, i < n, other=-1))
    tl.store(out + 512 + i, tl.load(x + i, i <= n - 1, other=-1), i + far >= far)


@simulated
def test_a_tile_that_is_full_but_for_one_element_or_a_wrap(device):
    x, i = np.arange(512, dtype=np.int32), np.arange(512, dtype=np.int32)
    for n, far in [(511, 3), (513, 3), (513, 2**31 - 511)]:
        out, loaded = np.zeros((2, 512), np.int32), np.where(i < n, x, -1)
        edges[1,](x, out, n, far, num_warps=1)
        np.testing.assert_array_equal(out, [loaded, np.where(i + far >= far, loaded, 0)])


WALK = {
    "skipped": 0,
    "first": 0,
    "step": 16,
    "trip_count": 3,
    "rows": 10,
    "columns": 40,
    "pitch": 64,
}


@xdsl_xpu.jit(do_not_specialize=list(WALK))
def walk(a, b, c, skipped, first, step, trip_count, rows, columns, pitch):
    i, j = tl.arange(0, 8)[:, None], tl.arange(0, 16)
    a += skipped
    y, total = tl.load(b + j[:, None] * 16 + j[None, :]), tl.zeros((8, 16), tl.float32)
    for outer in range(2):
        for inner in range(trip_count):
            row, column = i + outer * 3, first + inner * step + j[None, :]
            inside = (row <= rows - 1) & (column < columns)
            total = tl.dot(tl.load(a + 1024 + row * pitch + column, inside), y, total)
    tl.store(c + i * 16 + j[None, :], total)


@simulated
@pytest.mark.parametrize(
    "change",
    [
        {},
        {"skipped": 10},
        {"skipped": 1},
        {"skipped": 26},
        {"first": 32, "step": -16},
        {"first": 16, "step": -16},
        {"first": -2},
        {"first": 1},
        {"step": 3},
        {"trip_count": 0},
        {"rows": 0},
        {"columns": -5},
        {"columns": 30},
        {"columns": 39},
        {"pitch": 32},
        {"pitch": 52},
        {"pitch": -64},
    ],
    ids=str,
)
def test_each_rule_of_a_2d_block_in_nested_loops(device, change):
    given = WALK | change
    skipped, first, step, trip_count, rows, columns, pitch = given.values()
    a, b = integers(2048, np.float16), integers((16, 16), np.float16)
    c, expected = np.ones((8, 16), np.float32), np.zeros((8, 16))
    walk[1,](a, b, c, **given, num_warps=1)
    for outer, inner in np.ndindex(2, trip_count):
        row, column = np.arange(8)[:, None] + outer * 3, first + inner * step + np.arange(16)
        inside = (row < rows) & (column < columns)
        expected += np.where(inside, a[skipped + 1024 + row * pitch + column], 0) @ b
    np.testing.assert_array_equal(c, expected)


@xdsl_xpu.jit
def stored_where_the_loop_says(a, c, trip_count):
    i, j = tl.arange(0, 16)[:, None], tl.arange(0, 32)[None, :]
    total, row = tl.zeros((16, 16), tl.float32), 0
    for iteration in range(trip_count):
        x = tl.load(a + (iteration * 16 + i) * 32 + j)
        total, row = tl.dot(x, x.T, total), 2 * row + 1
    rows = row + i
    tl.store(c + rows * 16 + i.T, total, rows < 18)


@simulated
def test_a_2d_block_that_starts_at_the_result_of_a_loop_with_2d_blocks(device):
    a, c = integers((2, 16, 32), np.float16), np.zeros((20, 16), np.float32)
    stored_where_the_loop_says[1,](a, c, 2, num_warps=1)
    expected = np.pad((a @ a.transpose(0, 2, 1)).sum(0)[:15], [(3, 2), (0, 0)])
    np.testing.assert_array_equal(c, expected)


@xdsl_xpu.jit
def projected(x, weights, out):
    i, j = tl.arange(0, 8)[:, None], tl.arange(0, 32)
    product = tl.dot(tl.load(x + i * 32 + j), tl.load(weights + j[:, None] * 32 + j))
    tl.store(out + i * 32 + j, product)


def test_a_product_in_place_whose_operand_two_warps_load(device):
    x, weights = integers((8, 32), np.float16), integers((32, 32), np.float16)
    expected = x @ weights
    projected[1,](x, weights, x, num_warps=2)
    np.testing.assert_array_equal(x, expected)


@xdsl_xpu.jit
def exact_and_quick(x, out):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
    a = tl.load(x + at)
    exact = tl.dot(a, a, input_precision="ieee")
    tl.store(out + at, exact + tl.dot(a, a.T, input_precision="tf32"))


@simulated
def test_a_tile_that_feeds_both_the_engine_and_multiply_adds(device):
    x, out = integers((16, 16), np.float32), np.zeros((16, 16), np.float32)
    exact_and_quick[1,](x, out, num_warps=1)
    np.testing.assert_array_equal(out, x @ x + x @ x.T)


@xdsl_xpu.jit
def compounded(x, factors, out, trip_count):
    total = 1.0
    for iteration in range(trip_count):
        total = total * tl.load(factors + iteration) + tl.sum(tl.load(x + tl.arange(0, 16)))
    tl.store(out, total)


def test_a_running_sum_whose_factor_grows(device):
    x, out = np.resize(np.float32([1, -1]), 16), np.ones(1, np.float32)
    for factors, expected in [([0, 1e30, 1e30], 0), ([np.inf, 1, 1], np.inf)]:
        compounded[1,](x, np.float32(factors), out, 3, num_warps=1)
        assert out[0] == expected


@pytest.fixture
def no_fallback(monkeypatch, tmp_path):
    """Makes a failed guard fail the launch, in kernels that no cache has or keeps."""

    def version(ops, guard, b):
        branch = versioning.version(ops, guard, b)
        Builder.before(branch).insert(tt.AssertOp(guard, "took the fallback"))
        return branch

    for module in (full_tiles, plan_accesses):
        monkeypatch.setattr(module, "version", version)
    monkeypatch.setenv("XPU_CACHE_DIR", str(tmp_path))
    return lambda kernel: xdsl_xpu.jit(kernel.fn)


@simulated
def test_aligned_arrays_take_the_path_whose_instructions_are_counted(device, no_fallback):
    n, tile = 64, {"BM": 16, "BN": 16, "BK": 32, "num_warps": 1}
    a, b, c = (integers((n, n), np.float16) for _ in range(3))
    gemm, add = no_fallback(xe_kernels.gemm_strided), no_fallback(kernels.add)
    gemm[4, 4](a, b, c, n, n, n, n, n, n, 1, 1, **tile)
    np.testing.assert_array_equal(c, a @ b)
    add[8,](a, b, c, n * n, B=512, num_warps=1)
    np.testing.assert_array_equal(c, a + b)
    with pytest.raises(Exception, match="took the fallback"):
        add[8,](a, b, c, n * n - 16, B=512, num_warps=1)
        xdsl_xpu.get_device(device).synchronize()


@simulated
@pytest.mark.wide
def test_so_do_the_other_counted_kernels(device, no_fallback):
    n, tile = 512, {"BM": 16, "BN": 16, "BK": 64, "num_warps": 1}
    x, out = integers((n, n), np.float16), np.zeros((n, n), np.float32)
    codes, y = x.astype(np.uint8), x.astype(ml_dtypes.bfloat16)
    for a, c, transposed in [(x, out, False), (y, out, True), (codes, out.view(np.int32), False)]:
        no_fallback(kernels.gemm)[2, 2](a, a, c, n, n, n, **tile, B_TRANSPOSED=transposed)
    no_fallback(kernels.gemm_pointers)[2, 2](x, x, x.copy(), n, n, n, **tile)
    no_fallback(kernels.gemm_mxfp4)[2, 2](codes, y, codes, out, n, n, n, **tile)
    for kernel, causal in [(kernels.attention, []), (xe_kernels.attention_pointers, [False])]:
        no_fallback(kernel)[2, 2](x, x, x, x.copy(), 64, 0.1, 64, 16, 32, *causal, num_warps=1)
    xdsl_xpu.get_device(device).synchronize()


@xdsl_xpu.jit
def gathered_product(a, b, c, rows):
    i, j = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    x = tl.load(a + tl.load(rows + i) * 32 + j)
    tl.store(c + i * 32 + j, tl.dot(x, tl.load(b + i * 32 + j)))


@simulated
def test_gathered_rows_reach_a_dot_in_wide_loads(device):
    a, b = integers((50, 32), np.float16), integers((32, 32), np.float16)
    rows = np.random.default_rng(0).permutation(50)[:32].astype(np.int32)
    kernel = gathered_product[1,](a, b, c := np.zeros((32, 32), np.float32), rows, num_warps=1)
    np.testing.assert_array_equal(c, a[rows].astype(np.float32) @ b)
    loads = [line for line in kernel.asm["ttgir"].splitlines() if "tt.load" in line]
    assert "32x32x!tt.ptr<f16>, #blocked" in loads[1]
