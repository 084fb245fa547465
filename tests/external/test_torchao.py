"""torchao's FP8 and MX kernels."""

import pytest
import torch
from comparing import TOLERANCE, also_on_bmg, assert_near, assert_rounded, on_cpu
from torchao.float8.float8_training_tensor import LinearMMConfig
from torchao.kernel import blockwise_quantization as inference
from torchao.prototype.blockwise_fp8_training import kernels as training
from torchao.prototype.float8nocompile.kernels import fp8_dynamic_tensorwise as tensorwise
from torchao.prototype.moe_training.kernels import float8_rowwise, jagged_float8_scales
from torchao.prototype.moe_training.kernels.mxfp8 import quant as grouped_mx
from torchao.prototype.mx_formats import kernels as mx
from torchao.prototype.mx_formats.utils import to_blocked

pytestmark = on_cpu
E4M3, LARGEST = torch.float8_e4m3fn, 448


def varied(rows, columns):
    return torch.randn(rows, columns) * torch.logspace(-2, 2, rows)[:, None]


def spread(scales, like):
    """A scale for each element."""
    for axis, size in enumerate(like.shape):
        scales = scales.repeat_interleave(size // scales.shape[axis], axis)
    return scales.double()


def assert_quantized(x, values, steps):
    """`steps` has, for each block of `x`, what a value of 1 stands for."""
    blocks = x.double().abs().view(len(steps), len(x) // len(steps), steps.shape[1], -1)
    torch.testing.assert_close(steps.double(), blocks.amax((1, 3)) / LARGEST, rtol=5e-7, atol=0)
    assert_rounded(values, x.double() / spread(steps, x))


@also_on_bmg
def test_blockwise_training_matmul():
    x, w = varied(128, 256), torch.randn(256, 128)  # whole tiles: it loads scales without a mask
    a, a_steps = training.triton_fp8_blockwise_act_quant_lhs(x)
    b, b_steps = training.triton_fp8_blockwise_weight_quant_rhs(w)
    assert_quantized(x, a, a_steps)
    assert_quantized(w, b, b_steps)
    out = training.triton_fp8_gemm_1x128_128x128(a, b, a_steps, b_steps)
    expected = (a.double() * spread(a_steps, a)) @ (b.double() * spread(b_steps, b))
    assert_near(out, expected, TOLERANCE[out.dtype])


def test_blockwise_inference_matmul():
    x, w = varied(5, 256), torch.randn(128, 256)
    a, a_steps = inference.fp8_blockwise_act_quant(x)
    b, b_steps = inference.fp8_blockwise_weight_quant(w)
    assert_quantized(x, a, a_steps)
    assert_quantized(w, b, b_steps)
    weights = b.double() * spread(b_steps, b)
    assert_near(inference.fp8_blockwise_weight_dequant(b, b_steps), weights, 1e-7)
    out = inference.blockwise_fp8_gemm(a, a_steps, b, b_steps)
    assert_near(out, (a.double() * spread(a_steps, a)) @ weights.T, TOLERANCE[out.dtype])


def test_rowwise_cast():
    values, scales = float8_rowwise.triton_fp8_rowwise_2d_scale_and_cast(x := varied(7, 300))
    assert_quantized(x, values, 1 / scales)


def test_columnwise_cast_of_groups():
    x, ends = varied(96, 32), torch.tensor([32, 96]).int()
    values, scales = jagged_float8_scales.triton_fp8_per_group_colwise_scales(x, ends)
    groups = x.split([32, 64]), values.split([32, 64]), 1 / scales.view(2, 1, 32)
    for group in zip(*groups, strict=True):
        assert_quantized(*group)


@pytest.mark.parametrize("algorithm", tensorwise.KernelAlgorithm)
def test_tensorwise_cast(algorithm):
    x = varied(24, 80)
    for each in tensorwise.hp_to_fp8_row_and_col_major(x, E4M3, LinearMMConfig(), algo=algorithm):
        assert_quantized(x, each._data, 1 / each._scale.view(1, 1))


@also_on_bmg
def test_mxfp8_dequantization():
    values = torch.randn(128, 256).to(E4M3)
    exponents = torch.randint(100, 150, (128, 8), dtype=torch.uint8)
    out = mx.triton_mxfp8_dequant_dim0(values, exponents, torch.float32)
    expected = values.double() * spread(2 ** (exponents.double() - 127), values)
    torch.testing.assert_close(out.double(), expected, rtol=3e-7, atol=0)


def test_mx_scale_swizzle():
    scales = torch.randint(255, (130, 6), dtype=torch.uint8)
    assert torch.equal(mx.triton_mx_block_rearrange(scales).flatten(), to_blocked(scales))


def test_mx_scale_swizzle_of_groups():
    scales, ends = torch.randint(255, (160, 8), dtype=torch.uint8), torch.tensor([32, 160]).int()
    expected, _ = grouped_mx.torch_to_blocked_2d_M_groups(scales, ends)
    assert torch.equal(grouped_mx.triton_mx_block_rearrange_2d_M_groups(scales, ends), expected)
