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
