"""FlagGems' operators. It has no vendor for Intel or a CPU, and NVIDIA's has its generic code."""

import os
from copy import deepcopy
from importlib import import_module
from unittest.mock import patch

import pytest
import torch
from comparing import TOLERANCE, also_on_bmg, assert_near, on_cpu
from torch.nn import functional

pytestmark = on_cpu


@pytest.fixture(scope="module")
def gems(cuda_stand_ins, tmp_path_factory):
    folder = tmp_path_factory.mktemp("flag_gems")
    with patch.dict(os.environ, GEMS_VENDOR="nvidia", FLAGGEMS_CACHE_DIR=str(folder)):
        yield import_module("flag_gems")


def compare(function, reference, *inputs):
    """Twice, because a second call launches the compiled kernel by itself."""
    for _ in range(2):
        inputs = [torch.randn_like(each) for each in inputs]
        expected = reference(*[each.double() for each in inputs])
        assert_near(function(*inputs), expected, TOLERANCE[inputs[0].dtype])


@also_on_bmg
def test_generated_pointwise_kernels(gems):
    x, row = torch.empty(3, 50, 7).transpose(1, 2), torch.empty(50)
    compare(lambda a, b: gems.add(a, b, alpha=2), lambda a, b: a + 2 * b, x, row)
    compare(gems.gelu, functional.gelu, x.bfloat16())


@also_on_bmg
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax(gems, axis):
    compare(lambda x: gems.softmax(x, axis), lambda x: x.softmax(axis), torch.empty(9, 200))


def test_layer_norm(gems):
    compare(
        lambda x, w, b: gems.layer_norm(x, [200], w, b)[0],
        lambda x, w, b: functional.layer_norm(x, [200], w, b),
        *(torch.empty(7, 200), torch.empty(200), torch.empty(200)),
    )


def test_mean_through_its_own_tuner(gems, monkeypatch):
    monkeypatch.delenv("XPU_AUTOTUNE")
    compare(lambda x: gems.mean_dim(x, [0, 2]), lambda x: x.mean((0, 2)), torch.empty(5, 9, 30))
    assert len(import_module("flag_gems.ops.mean").mean_dim_kernel.fn.configs_timings) > 1


def test_cumsum(gems):
    compare(lambda x: gems.cumsum(x, 1), lambda x: x.cumsum(1), torch.empty(5, 300))


def test_matmul(gems):
    compare(gems.bmm, torch.bmm, torch.empty(2, 20, 48).half(), torch.empty(2, 48, 40).half())


def test_topk(gems):
    found = gems.topk(x := torch.randn(3, 100), 5)
    assert all(map(torch.equal, found, x.topk(5)))


def test_gather(gems):
    x, index = torch.randn(6, 40), torch.randint(40, (6, 11))
    assert torch.equal(gems.gather(x, 1, index), x.gather(1, index))


def calls():
    """ATen's operators with their arguments. FlagGems' own function may have another name."""
    x, y, row = torch.randn(13, 37), torch.randn(13, 37), torch.randn(37)
    positive, image = x.abs() + 0.1, torch.randn(2, 4, 9, 11)
    whole, divisor = torch.randint(-50, 50, (13, 37)), torch.randint(1, 9, (13, 37))
    divisor = divisor * (1 - 2 * (y < 0))
    special = torch.tensor([0.0, -0.0, 1.5, -2.5, torch.inf, -torch.inf, torch.nan, 1e-40])
    index, labels = torch.randint(13, (20,)), torch.randint(37, (13,))
    groups = {
        "abs atan ceil cos cosh erf exp exp2 expm1 neg reciprocal relu round sigmoid sin tan tanh "
        "silu gelu elu celu selu softplus log_sigmoid hardsigmoid "
        "angle signbit square sum mean max min argmax argmin count_nonzero tril triu trace "
        "diag diag_embed": (x,),
        "log log10 sqrt rsqrt": (positive,),
        "isfinite isinf isnan isneginf nan_to_num logical_not": (special,),
        "add sub mul fmin atan2 hypot copysign logaddexp eq ge lt isclose "
        "mse_loss kron tanh_backward sigmoid_backward gelu_backward": (x, y),
        "remainder floor_divide bitwise_and:bitwise_and_tensor isin": (whole, divisor),
        "bitwise_not nonzero all any": (whole,),
        "cummax cummin argmax max:max_dim min:min_dim prod:prod_dim sort": (x, 1),
        "amax sum:sum_dim flip var var_mean std": (x, [0]),
        "_log_softmax:log_softmax": (x, 1, False),
        "_softmax_backward_data:softmax_backward": (x, y.softmax(1), 1, torch.float32),
        "linalg_vector_norm:vector_norm": (x, 2, [1]),
        "addcmul addcdiv lerp:lerp_tensor": (x, y, positive),
        "masked_fill": (x, y > 0, 2.0),
        "masked_select": (x, y > 0),
        "masked_scatter": (x, y > 0, positive),
        "mv": (x, row),
        "dot vdot": (row, row + 1),
        "mm": (x, y.T),
        "addmm": (row, x.T, y),
        "addr": (x, y[:, 0], row),
        "index_select": (x, 0, index),
        "index_add": (x, 0, index, torch.randn(20, 37)),
        "index": (x, [index]),
        "index_put": (x, [index], torch.randn(20, 37), True),
        "scatter": (x, 1, labels[:, None], y),
        "embedding": (x, index),
        "nll_loss_forward": (x, labels, None, 0, -100),
        "bincount": (index,),
        "_unique2": (whole, True, True, True),
        "cat stack": ([x, y], 1),
        "hstack vstack": ([x, y],),
        "repeat tile": (x, [2, 3]),
        "roll": (x, [3], [1]),
        "constant_pad_nd": (image, [1, 2, 3, 0]),
        "quantile": (x, torch.tensor([0.25, 0.8]), 1),
        "glu": (image, 1),
        "avg_pool2d max_pool2d_with_indices": (image, [3, 3], [2, 2], [1, 1]),
        "native_group_norm:group_norm": (image, row[:4], row[4:8], 2, 4, 99, 2, 1e-5),
        "native_batch_norm:batch_norm": (
            image,
            row[:4],
            row[4:8],
            *positive[:2, :4],
            True,
            0,
            1e-5,
        ),
        "_weight_norm_interface:weight_norm_interface": (x, positive[:, :1].contiguous(), 0),
        "conv2d": (image, torch.randn(6, 4, 3, 3)),
    }
    return [(name, arguments) for names, arguments in groups.items() for name in names.split()]


torch.manual_seed(0)
CALLS = calls()


@pytest.mark.wide
@pytest.mark.parametrize(("name", "arguments"), CALLS, ids=[name for name, _ in CALLS])
def test_against_aten(gems, name, arguments, monkeypatch):
    monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
    expected = getattr(torch.ops.aten, name.split(":")[0])(*deepcopy(arguments))
    found = getattr(gems, name.split(":")[-1])(*deepcopy(arguments))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4, equal_nan=True)
