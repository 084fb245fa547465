"""triton_kernels: the routing and the MXFP4 experts of gpt-oss."""

import pytest
import torch
import xdsl_xpu
from comparing import TOLERANCE, also_on_bmg, assert_near, on_cpu
from triton_kernels import matmul, swiglu
from triton_kernels.compaction import compaction, compaction_torch
from triton_kernels.numerics_details import mxfp
from triton_kernels.reduce import reduce
from triton_kernels.tensor import make_ragged_tensor_metadata
from triton_kernels.topk import topk

pytestmark = [*on_cpu, pytest.mark.usefixtures("cuda_stand_ins")]
ALPHA, LIMIT = 1.702, 7.0


def tiles(**changes):
    """It chooses tiles only for the back ends that it knows."""
    shape = {"block_m": 16, "block_n": 64, "block_k": 64, "group_m": 2, "split_k": 1}
    launch = {"num_warps": 4, "num_stages": 2, "is_persistent": False, "idle_sms": 0}
    unused = dict.fromkeys(["xcd_swizzle", "occupancy_target", "epilogue_subtile"], 1)
    unused |= {"w_cache_modifier": None, "arch": None, "target_kernel_kwargs": {}}
    return matmul.scoped_opt_flags(matmul.OptFlags(**shape | launch | unused | changes))


def activated(x):
    gate, linear = x[..., ::2].clamp(max=LIMIT), x[..., 1::2].clamp(-LIMIT, LIMIT)
    return gate * (ALPHA * gate).sigmoid() * (linear + 1)


@also_on_bmg
def test_topk():
    found = topk(logits := torch.randn(21, 32), 4)
    values, chosen = logits.double().topk(4)
    dense = torch.zeros(21, 32).scatter(1, found.indx.long(), found.vals)
    assert_near(dense, torch.zeros(21, 32).double().scatter(1, chosen, values.softmax(1)), 1e-6)
    assert torch.equal(found.mask_metadata.col_sum, chosen.flatten().bincount(minlength=32))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float8_e4m3fn], ids=["mxfp4", "mxfp8"])
def test_mx_conversions(dtype):
    x = (torch.randn(20, 128) * torch.logspace(-3, 3, 20)[:, None]).bfloat16()
    found, expected = mxfp.downcast_to_mxfp(x, dtype, 1), mxfp.downcast_to_mxfp_torch(x, dtype, 1)
    for pair in zip(found, expected, strict=True):
        assert torch.equal(*(each.view(torch.uint8) for each in pair))
    back = mxfp.upcast_from_mxfp(*found, x.dtype, 1)
    assert torch.equal(back, mxfp.upcast_from_mxfp_torch(*found, x.dtype, 1))


@also_on_bmg
def test_experts_with_mxfp4_weights():
    tokens, experts, width = 21, 4, 128
    x = torch.randn(tokens, width).bfloat16()
    with xdsl_xpu.use_device("cpu"):  # these write past the end of views, which a simulator stops
        routes = topk(torch.randn(tokens, experts), 2)
        order = routes.mask_metadata.col_sorted_indx
        slices = make_ragged_tensor_metadata(routes.mask_metadata.col_sum, len(order))
    bias, w = torch.randn(experts, 192), torch.randn(experts, width, 192).bfloat16() / 8
    w, scales = mxfp.downcast_to_mxfp(w, torch.uint8, 1)
    fused = matmul.FnSpecs("swiglu", swiglu.swiglu_fn, ("alpha", "limit"), reduction_n=2)
    with tiles():
        out = matmul.matmul(
            *(x, w, bias, slices),
            gather_indx=order // 2,
            precision_config=matmul.PrecisionConfig(b_mx_scale=scales, b_microblock_size=32),
            fused_activation=matmul.FusedActivation(fused, (ALPHA, LIMIT)),
        )
    w = mxfp.upcast_from_mxfp_torch(w, scales, torch.float32, 1).double()
    owners = routes.indx.flatten().long()[order]
    expected = torch.einsum("tk,tkn->tn", x.double()[order // 2], w[owners]) + bias[owners]
    assert_near(out, activated(expected), TOLERANCE[out.dtype])


@pytest.mark.parametrize("how", [{"split_k": 2}, {"is_persistent": True}], ids=str)
def test_dense_matmul(how):
    a, b, bias = torch.randn(40, 192).half(), torch.randn(192, 96).half(), torch.randn(96)
    with tiles(**how):
        out = matmul.matmul(a, b, bias)
    assert_near(out, a.double() @ b.double() + bias, TOLERANCE[out.dtype])


def test_persistent_matmul_through_ragged_descriptors():
    sizes = torch.tensor([5, 0, 20, 15]).int()
    with xdsl_xpu.use_device("cpu"):
        slices = make_ragged_tensor_metadata(sizes, 40)
    a, b = torch.randn(40, 128).half(), torch.randn(4, 128, 64).half()
    with tiles(is_persistent=True):
        out = matmul.matmul(a, b, None, slices)
    expected = torch.einsum("tk,tkn->tn", a.double(), b.double().repeat_interleave(sizes, 0))
    assert_near(out, expected, TOLERANCE[out.dtype])


def test_swiglu():
    out = swiglu.swiglu(x := torch.randn(9, 200) * 4, ALPHA, swiglu.PrecisionConfig(LIMIT))
    assert_near(out, activated(x.double()), TOLERANCE[out.dtype])


def test_reduce():
    x, mask = torch.randn(9, 4, 100), torch.rand(9, 4, 100) < 0.7
    assert_near(reduce(x, 1, mask)[0], (x.double() * mask).sum(1), TOLERANCE[x.dtype])


def test_compaction():
    inputs = (
        torch.randn(6, 8),
        torch.randint(64, (6, 8)).int(),
        torch.randint(1 << 31, (6, 2)).int(),
    )
    assert all(map(torch.equal, compaction(*inputs), compaction_torch(*inputs)))
