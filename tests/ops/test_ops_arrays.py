"""What all operators share: kinds of arrays, strides, `out`, scratch memory and errors."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import torch
import xdsl_xpu
from ops_cases import CASES, COS, POSITIONS, SIN, assert_near, attention, in_f64, is_float
from torch import ones
from xdsl_xpu import KernelAssertionError, LaunchError, ops
from xdsl_xpu.ops import _plans

pytestmark = pytest.mark.devices("cpu")
VALUES = np.linspace(-2, 2, 24, dtype=np.float32).reshape(4, 6)


def dpnp_array(values):
    return pytest.importorskip("dpnp").asarray(values)


def misaligned(values):
    """As weights are that were mapped from a file whose header has no padding."""
    memory = bytearray(b"\0\0" + values.tobytes())
    return torch.frombuffer(memory, dtype=torch.float32, offset=2).view(values.shape)


@pytest.mark.devices("cpu", "simulate:pvc")
def test_arrays_that_are_not_aligned_to_their_elements(device):
    w, x = misaligned(VALUES).requires_grad_(), torch.ones(2, 6)
    ops.linear(x, w).sum().backward()
    assert torch.equal(w.grad, torch.full((4, 6), 2.0))
    out = misaligned(np.zeros((2, 4), np.float32))
    assert ops.linear(x, w.detach(), out=out) is out
    assert np.allclose(out, np.ones((2, 6)) @ VALUES.T, atol=1e-5)
    packed = np.zeros((4, 6), [("tag", "u1"), ("value", "f4")])
    packed["tag"], packed["value"] = 7, VALUES
    ops.relu(packed["value"], out=packed["value"])
    assert np.array_equal(packed["value"], VALUES.clip(0))
    assert (packed["tag"] == 7).all()


@pytest.mark.parametrize("make", [np.array, torch.tensor, xdsl_xpu.to_device, dpnp_array])
def test_the_kind_is_kept(device, make):
    result = ops.relu(x := make(VALUES))
    assert type(result) is type(x)
    assert np.array_equal(xdsl_xpu.to_device(result).numpy(), VALUES.clip(0))


def test_numpy_needs_no_pytorch(device):
    program = "from xdsl_xpu import ops; import numpy, sys; x = ops.relu(-numpy.ones(24, 'f'))\n"
    program += "assert not x.any() and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_reversed_bf16_and_special_values(device):
    x = np.array([np.nan, -np.inf, np.inf, -1.5, 2], ml_dtypes.bfloat16)[::-1]
    found = ops.clip(x, -1, 1)
    assert found.dtype == x.dtype
    np.testing.assert_array_equal(found.astype("f"), [1, -1, 1, -1, np.nan])


def test_remainder_is_exact(device):
    values = np.array([0, 1e-40, 0.1, 0.3, 3, 7.5, 1e9, 3e38, np.inf, np.nan], "f")
    a, b = np.meshgrid(*[np.concatenate([values, -values])] * 2)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(ops.remainder(a, b), a % b)


def test_equal_numbers_that_differ_get_their_own_plans(device):
    assert [np.signbit(ops.mul(VALUES, zero)[3, 5]) for zero in (0.0, -0.0)] == [False, True]


def test_moves_take_any_type(device):
    mask, large = VALUES > 0, (1 << 62) + 1
    found = ops.masked_fill(np.full((4, 6), -large), mask, large)
    assert np.array_equal(found, np.where(mask, large, -large))
    assert np.array_equal(ops.masked_fill(mask, mask[::-1], True), mask | mask[::-1])
    assert np.array_equal(ops.index_select(mask, 0, np.array([3, 0])), mask[[3, 0]])


def scattered(x):
    """The same values, with the axes in reverse order in memory and gaps between elements."""
    room = torch.zeros(*x.shape[::-1], 3, dtype=x.dtype)[..., 1]
    return room.permute(*reversed(range(x.ndim))).copy_(x)


def some(*usual):
    return [pytest.param(n, marks=[] if n in usual else [pytest.mark.wide]) for n in CASES]


@pytest.mark.parametrize("name", some("add", "layer_norm", "rope_gptj", "linear"))
def test_any_strides_in_64_bits(device, name, monkeypatch):
    monkeypatch.setattr(_plans, "WIDE", 0)
    case = CASES[name]
    given = case.arguments(torch.float32)
    expected = case.reference(*in_f64(given))
    out = tuple(
        scattered(torch.zeros(x.shape, dtype=torch.float32 if is_float(x) else torch.int32))
        for x in (expected if isinstance(expected, tuple) else [expected])
    )
    found = case.ours(*(scattered(x) if torch.is_tensor(x) else x for x in given), out=out)
    assert (found[0] if out[1:] else found) is out[0]
    assert_near(found, expected)


def test_offsets_past_2_to_the_31(device):
    x = np.empty((3, (1 << 30) + 64), np.float16)[:, :40]  # only the pages in use take memory
    x[:] = values = torch.randn(3, 40).half()
    assert_near(torch.tensor(ops.linear(x, x)), values.double() @ values.double().T)
    ops.softmax(x, out=x)
    assert_near(torch.tensor(x), values.double().softmax(1))


@pytest.mark.wide
def test_more_than_2_to_the_31_elements(device):
    x = np.zeros((1 << 31) + 5, np.int8)
    ops.masked_fill(x, np.array(True), 1, out=x)
    assert x.min() == x.max() == 1


def test_empty_arrays(device):
    none = ones(0, 8)
    for result in (ops.add(none, ones(8)), ops.softmax(none), ops.linear(none, ones(8, 8))):
        assert result.shape == (0, 8)
    nowhere = ones(()).expand(8, 0)  # no strides, and a null address
    for rows in (nowhere, ones(8, 4)[:, :0]):
        assert not ops.quantize(rows, "int8")[1].any()
    out = np.empty((8, 0), np.int8), np.ones(8, np.float32)  # NumPy's strides are 0 here
    assert not ops.quantize(np.ones((8, 4), np.float32)[:, :0], "int8", out=out)[1].any()
    assert ops.rms_norm(none.T).shape == (8, 0)
    assert ops.topk_router(none, ones(8), 2)[1].shape == (0, 2)
    assert ops.repeat_interleave(ones(2, 3), 0, 1).shape == (2, 0)
    assert torch.equal(ops.gemm(none.T, none, ones(8), beta=2), 2 * ones(8, 8))
    keys = ones(1, 1, 0, 16)
    assert torch.equal(ops.attention(ones(1, 1, 1, 16), keys, keys), torch.zeros(1, 1, 1, 16))


def test_c_is_not_read_when_beta_is_zero(device):
    assert ops.gemm(ones(8, 8), ones(8, 8), ones(8, 8) * torch.nan).eq(8).all()


def test_out_may_overlap_an_input(device):
    x = np.arange(40000, dtype=np.float32)
    ops.add(x[:-1], 0.5, out=x[1:])
    assert np.array_equal(x[1:], np.arange(39999) + 0.5)
    a = torch.randn(300, 300)
    expected = a.double() @ a.double()
    assert_near(ops.gemm(a, a, out=a), expected)


def test_scratch_may_be_given(device):
    q, k, v, _ = given = CASES["attention_decode"].arguments(torch.float32)
    scratch = torch.full([ops.attention_scratch_size(q, v)], torch.nan)
    assert_near(ops.attention(*given, scratch=scratch), attention(*in_f64(given)))
    assert not scratch.isnan().any()
    with pytest.raises(LaunchError, match="'scratch' must have 520 elements"):
        ops.attention(*given, scratch=scratch[1:])
    with pytest.raises(LaunchError, match="'scratch' shares memory with 'k'"):
        ops.attention(*given, scratch=k.flatten())


def test_an_index_on_the_device_is_checked_there(device):
    x, index = xdsl_xpu.to_device(VALUES), xdsl_xpu.to_device(np.array([1, 4]))
    with pytest.raises(KernelAssertionError, match="out of range"):
        ops.index_select(x, 0, index).numpy()


M, HEADS = ones(4, 6), ones(1, 4, 2, 16)
BAD_CALLS = {
    "'b' has shape [5], which does not go with [4, 6]": lambda: ops.add(M, ones(5)),
    "'b' must have elements of type fp32, but has fp16": lambda: ops.add(M, M.half()),
    "'x' must have elements of type": lambda: ops.sin(M.int()),
    "'x' must be an array, but is list": lambda: ops.sin([1.0]),
    "'out' must have shape [4, 6]": lambda: ops.sin(M, out=M.T),
    "'out' is broadcast": lambda: ops.sin(M, out=ones(6).expand(4, 6)),
    "'out' is read-only": lambda: ops.sin(M, out=np.broadcast_to(VALUES, (4, 6))),
    "'out' must be a tuple": lambda: ops.quantize(M, "int8", out=M.char()),
    "'approximate' must be": lambda: ops.gelu(M, "fast"),
    "'weight' must have shape [6]": lambda: ops.rms_norm(M, ones(4)),
    "'eps' must be a number": lambda: ops.layer_norm(M, eps="small"),
    "'b' must have shape [..., 6, N]": lambda: ops.gemm(M, M),
    "'c' must be an array": lambda: ops.gemm(M, M.T, beta=1),
    "'activation' must be": lambda: ops.linear(M, M, activation="elu"),
    "'groups' is 3": lambda: ops.conv1d(M, ones(3, 1, 1), groups=3),
    "'k' has 3 heads": lambda: ops.attention(HEADS, HEADS[:, :3], HEADS[:, :3]),
    "'score_mod' must be a @jit function": lambda: ops.attention(*[HEADS] * 3, score_mod=abs),
    "'mask' must have elements of type i1": lambda: ops.masked_fill(M, M, 0),
    "'index' holds the index 4": lambda: ops.index_select(M, 0, torch.tensor([0, 4])),
    "'index' holds the index -1": lambda: ops.index_select(M, 0, torch.tensor([0, -1])),
    "'dim' must be an integer from -2 to 1": lambda: ops.index_select(M, 2, torch.tensor([0])),
    "'repeats' must have 1 or 4": lambda: ops.repeat_interleave(M, [1, 2], 0),
    "'positions' holds": lambda: ops.rope(ones(5, 1, 24), POSITIONS[0] + 11, SIN, COS, "neox"),
    "'k' must be an integer from 1 to 2": lambda: ops.topk_router(M, ones(6), 3, 1, 3, 1),
    "'group_size' must be": lambda: ops.quantize(ones(2, 64), "int4", 48),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_refusals_name_the_argument(device, message):
    with pytest.raises(LaunchError) as caught:
        BAD_CALLS[message]()
    assert f"argument {message}" in str(caught.value)
