"""Derivatives beyond the first, and what happens where there is none."""

import pytest
import torch
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from ops_cases import CASES, HOOKS, assert_near, attention, is_float
from torch.autograd import gradcheck, gradgradcheck
from xdsl_xpu import LaunchError, UnsupportedError, ops
from xdsl_xpu.language.extra import libdevice

pytestmark = pytest.mark.devices("cpu")
USUAL = ("gelu_tanh", "index_select")
NAMES = [
    pytest.param(name, marks=[] if name in USUAL else [pytest.mark.wide])
    for name, case in CASES.items()
    if case.order == 3
]


@pytest.mark.parametrize("name", NAMES)
def test_three_orders_in_f64(device, name):
    case = CASES[name]
    given = case.arguments(torch.float64)
    inputs = [x.requires_grad_() for x in given if is_float(x)]

    def function(*floats):
        rest = iter(floats)
        return case.ours(*(next(rest) if is_float(x) else x for x in given))

    assert_near(function(*inputs), case.reference(*given))
    weights = torch.randn_like(function(*inputs), requires_grad=True)

    def gradient(weights, *floats):
        return torch.autograd.grad(function(*floats), floats, weights, create_graph=True)

    assert gradcheck(function, inputs, fast_mode=True)
    assert gradgradcheck(function, inputs, fast_mode=True)
    assert gradgradcheck(gradient, [weights, *inputs], fast_mode=True)


def test_a_gradient_sums_over_scattered_axes(device):
    a, b = torch.randn(3, 4, 5, 6), torch.randn(4, 1, 6, requires_grad=True)
    ops.mul(a, b).backward(torch.ones_like(a))
    assert_near(b.grad, a.double().sum((0, 2))[:, None])


def test_missing_derivatives_raise(device):
    x = torch.randn(3, 37, requires_grad=True)
    (grad,) = torch.autograd.grad(ops.softmax(x)[0, 0], x, create_graph=True)
    with pytest.raises(LaunchError, match="only once"):
        (grad.sum() + x.sum()).backward()
    with pytest.raises(LaunchError, match="no gradient for 'x'"):
        ops.batch_norm(x, torch.zeros(37), torch.ones(37)).sum().backward()
    with pytest.raises(LaunchError, match="'out' cannot be given"):
        ops.sin(x, out=torch.empty(3, 37))


def test_overwriting_a_saved_tensor_is_noticed(device):
    x, factor = torch.randn(3, 37, requires_grad=True), torch.randn(3, 37)
    product = (x * factor).sum()
    ops.sin(factor, out=factor)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


@triton.jit
def medley(s, b, h, i, j):
    size = tl.abs(s) + 1
    s += tl.exp(-size) + tl.exp2(-size) * tl.log(size) + tl.log2(size) * tl.rsqrt(size)
    s -= libdevice.log1p(size) / tl.sqrt(size) + libdevice.expm1(-size)
    s = tl.fma(tl.sin(s), tl.cos(s), s) + tl.erf(s) + tl.clamp(s, -1.0, 1.0)
    return tl.where(i > j, tl.maximum(s, s / 4), tl.minimum(s, 0.5))


def medley_in_pytorch(s, b, h, i, j):
    size = s.abs() + 1
    s = s + (-size).exp() + (-size).exp2() * size.log() + size.log2() * size.rsqrt()
    s = s - size.log1p() / size.sqrt() - (-size).expm1()
    s = s.sin() * s.cos() + s + s.erf() + s.clamp(-1, 1)
    return torch.where(i > j, s.maximum(s / 4), s.clamp(max=0.5))


@pytest.mark.devices("interpret")
def test_a_hook_is_differentiated_through_each_function(device, monkeypatch):
    monkeypatch.setitem(HOOKS, medley, medley_in_pytorch)
    torch.manual_seed(0)
    ours = torch.randn(3, 1, 1, 9, 16, requires_grad=True)
    exact = ours.detach().double().requires_grad_()
    ops.attention(*ours, score_mod=medley).square().sum().backward()
    attention(*exact, score_mod=medley).square().sum().backward()
    assert_near(ours.grad, exact.grad)


@triton.jit
def gamma(score, b, h, i, j):
    return libdevice.tgamma(tl.abs(score))


@pytest.mark.devices("interpret")
def test_a_hook_without_a_derivative_is_located(device):
    q = torch.randn(1, 1, 4, 16, requires_grad=True)
    with pytest.raises(UnsupportedError, match=r"(?s)differentiated.*tgamma\(tl.abs"):
        ops.attention(q, q, q, score_mod=gamma).sum().backward()
