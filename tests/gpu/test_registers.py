"""The choice of warps and registers, and the second build of a binary that spills."""

import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl

pytestmark = pytest.mark.devices("simulate:pvc", exact=True)


@xpu.jit
def centre(x, out, n, B: tl.constexpr):
    i = tl.arange(0, B)
    row = tl.load(x + i, i < n, other=0)
    tl.store(out + i, row * n - tl.sum(row, 0), i < n)


@pytest.mark.parametrize(
    ("block", "n", "options", "warps"),
    [(512, 400, {}, 1), (512, 400, {"num_warps": 4}, 4), (512, 399, {}, 2)],
)
def test_only_an_open_number_of_warps_is_chosen(device, block, n, options, warps):
    x, out = np.arange(n, dtype="i4") % 7, np.zeros(n, "i4")
    compiled = centre[(1,)](x, out, n, block, **options)
    assert compiled.metadata.num_warps == warps
    np.testing.assert_array_equal(out, x * n - x.sum())


@xpu.jit
def count_warps(out):
    tl.store(out, tl.extra.intel.num_warps())


def test_a_kernel_that_reads_the_number_of_warps_keeps_it(device):
    compiled = count_warps[(1,)](out := np.zeros(1, "i4"))
    assert out[0] == compiled.metadata.num_warps == 4


@xpu.jit
def noise(out):
    i = tl.arange(0, 1024)
    tl.store(out + i, tl.rand(7, i))


def test_arithmetic_on_positions_counts_as_work(device):
    text = noise.warmup(np.float32, grid=(1,)).asm["ttgir"]
    assert '"ttg.num-warps" = 4' in text


@xpu.jit
def in_order(x, B: tl.constexpr):
    """Liveness expects the loads to be interleaved with their use, which volatile ones are not."""
    at = x + tl.arange(0, B)
    first, second = tl.load(at, volatile=True), tl.load(at + B, volatile=True)
    tl.store(at, first * tl.load(at + 2 * B, volatile=True) + second)


def test_a_launch_whose_binary_spills_builds_it_again(device):
    x, options = np.arange(3072, dtype="f4"), {"B": 1024, "num_warps": 1}
    expected = x[:1024] * x[2048:] + x[1024:2048]
    source = xpu.ASTSource(in_order, {"x": "*fp32"}, {"B": 1024}, {"x": [["tt.divisibility", 16]]})
    first = xpu.compile(source, "pvc", {"num_warps": 1})
    assert first.n_regs == 128 and first.n_spills > 0

    second = in_order.warmup(x, grid=(1,), **options)
    name = second.hash
    assert (second.n_regs, second.n_spills, second.hash) == (256, 0, name)
    assert "xe.registers = 256" in second.asm["planned"]
    assert in_order[(1,)](x, **options).kernel == second.kernel
    np.testing.assert_array_equal(x[:1024], expected)

    assert in_order.warmup(x, grid=(1,), grf_mode="128", **options).n_regs == 128


@xpu.jit
def sparse_gradients(q, do, k, v, blocks, dk, dv, heads, count):
    """Two accumulators take half of the registers. Each trip loads the number of its block."""
    at = tl.arange(0, 64)[:, None] * 128 + tl.arange(0, 128)[None, :]
    keys, values = tl.load(k + at), tl.load(v + at)
    for_keys, for_values = tl.zeros((64, 128), tl.float32), tl.zeros((64, 128), tl.float32)
    for head in range(heads):
        for n in range(count):
            rows = tl.load(blocks + head * count + n) * 64 + tl.arange(0, 64)
            there = rows[:, None] * 128 + tl.arange(0, 128)[None, :]
            queries = tl.load(q + 64 * 128 + there, rows[:, None] < 100, 0.0)
            p = tl.dot(keys, queries.T)
            given = tl.load(do + 64 * 128 + there, rows[:, None] < 100, 0.0)
            for_values = tl.dot(p.to(tl.float16), given, for_values)
            for_keys = tl.dot((p * tl.dot(values, given.T)).to(tl.float16), queries, for_keys)
    tl.store(dk + at, for_keys)
    tl.store(dv + at, for_values)


def test_operands_wait_in_nested_loops_and_in_fallbacks(device):
    rng = np.random.default_rng(0)
    q, do, k, v = (rng.choice(np.float16([-1, 0, 0, 1]), (n, 128)) for n in (192, 192, 64, 64))
    blocks, (dk, dv) = np.int32([1, -1, 0, 1]), np.zeros((2, 64, 128), "f4")  # -1 fails the guard
    compiled = sparse_gradients[1,](q, do, k, v, blocks, dk, dv, 2, 2, num_warps=8)
    q[164:] = do[164:] = 0
    q, do = (x.reshape(3, 64, 128)[blocks + 1].reshape(-1, 128).astype("f4") for x in (q, do))
    np.testing.assert_array_equal(dv, k @ q.T @ do)
    np.testing.assert_array_equal(dk, (k @ q.T * (v @ do.T)) @ q)
    assert compiled.n_spills == 0


@xpu.jit
def with_state(q, k, v, state, out):
    rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    queries, keys = tl.load(q + rows * 64 + columns), tl.load(k + rows + columns * 64)
    earlier = tl.dot(queries, tl.load(state + rows * 64 + columns)) * 2
    scores = tl.dot(queries, keys).to(tl.float16)
    tl.store(out + rows * 64 + columns, tl.dot(scores, tl.load(v + rows * 64 + columns), earlier))


def test_a_product_is_split_as_the_dot_that_adds_to_it(device):
    q, k, v, state = np.random.default_rng(0).integers(-2, 3, (4, 64, 64)).astype("f2")
    compiled = with_state[1,](q, k, v, state, out := np.zeros((64, 64), "f4"), num_warps=4)
    np.testing.assert_array_equal(out, q.astype("f4") @ (2 * state + k.T.astype("f4") @ v))
    assert "xe.barrier" not in compiled.asm["xe"]
