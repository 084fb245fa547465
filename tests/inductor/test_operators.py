"""`xdsl_xpu.ops` inside a full graph. tests/ops compares their eager results with PyTorch's."""

import pytest
import torch
import torch.nn.functional as F
import xdsl_xpu
from compiling import agree, compiled, leaf
from xdsl_xpu import ops


def test_forward_and_backward_with_dynamic_shapes():
    def ours(x, w):
        return ops.swiglu(ops.rms_norm(x, w, 1e-3), x + w).exp()

    def theirs(x, w):
        return (F.rms_norm(x, w.shape, w, 1e-3) * F.silu(x + w)).exp()

    fast = compiled(ours, dynamic=True)
    agree(fast, theirs, leaf(3, 8), leaf(8), tolerance=1e-3)
    with torch.compiler.set_stance("fail_on_recompile"):
        agree(fast, theirs, leaf(5, 8), leaf(8), tolerance=1e-3)


def test_out_and_mistakes():
    x, out = torch.randn(2, 8), torch.zeros(2, 8)
    compiled(lambda x: ops.relu(x, out=out), backend="aot_eager")(x)
    assert out.equal(x.relu())
    with pytest.raises(Exception, match=r"argument 'weight' must have shape \[8\]"):
        compiled(lambda x: ops.rms_norm(x, x), backend="aot_eager")(x)


@xdsl_xpu.jit
def capped(score, b, h, i, j):
    return xdsl_xpu.language.minimum(score, 0.5)


def index(n, limit):
    return torch.arange(n) * 7 % limit


def plain(*shape):
    return torch.randn(*shape)


#: A function, and its arguments for a size.
CASES = {
    "add": (lambda a, b: ops.add(ops.sub(a, 2), ops.mul(b, 0.5)), lambda n: (leaf(n, 4), leaf(4))),
    "clip": (lambda x: ops.clip(ops.softplus(ops.gelu(x)), None, 1.0), lambda n: (leaf(n, 4),)),
    "masked_fill": (lambda x: ops.masked_fill(x, x > 0, 3), lambda n: (leaf(n, 4),)),
    "layer_norm": (ops.layer_norm, lambda n: (leaf(3, n), leaf(n), leaf(n))),
    "batch_norm": (ops.batch_norm, lambda n: (plain(n, 3), plain(3), plain(3).exp())),
    "softmax": (lambda x: ops.causal_softmax(ops.softmax(x)), lambda n: (leaf(3, n),)),
    "gemm": (ops.gemm, lambda n: (leaf(2, n, 4), leaf(4, n + 1))),
    "linear": (lambda *x: ops.linear(*x, "gelu"), lambda n: (leaf(2, n, 4), leaf(3, 4), leaf(3))),
    "conv1d": (lambda *x: ops.conv1d(*x, stride=(2,)), lambda n: (plain(2, 3, n), plain(4, 3, 2))),
    "select": (lambda x, i: ops.index_select(x, 1, i), lambda n: (leaf(3, 4), index(n, 4))),
    "repeat": (lambda x: ops.repeat_interleave(x, 2, 0), lambda n: (leaf(n, 4),)),
    "rope": (
        lambda *x: ops.rope(*x, "neox"),
        lambda n: (leaf(n, 2, 4), index(n, 3), plain(3, 2), plain(3, 2)),
    ),
    "attention": (
        lambda q: ops.attention(q, q, q, True, score_mod=capped),
        lambda n: (leaf(1, 2, n, 16),),
    ),
    "int8": (
        lambda x, w: ops.linear_int8(x, *ops.quantize(w, "int8")),
        lambda n: (plain(n, 32), plain(3, 32)),
    ),
    "int4": (
        lambda x, w: ops.linear_int4(x, *ops.quantize(w, "int4", 32), 32),
        lambda n: (plain(n, 64), plain(3, 64)),
    ),
    "scaled": (
        lambda a: ops.scaled_matmul(*ops.quantize(a, "mxfp4"), *ops.quantize(a, "mxfp8")),
        lambda n: (plain(n, 64),),
    ),
    "router": (lambda *x: ops.topk_router(*x, 2, 1.5, 2, 1), lambda n: (plain(n, 8), plain(8))),
}


@pytest.mark.wide
@pytest.mark.parametrize("name", CASES)
def test_each_kind_of_operator(name):
    function, inputs = CASES[name]
    fast = compiled(lambda *x: function(*x), dynamic=True)
    agree(fast, function, *inputs(6))
    with torch.compiler.set_stance("fail_on_recompile"):
        agree(fast, function, *inputs(9))


@pytest.mark.wide
def test_a_missing_gradient_raises_only_when_it_is_asked_for():
    result = compiled(ops.batch_norm)(leaf(2, 3), torch.zeros(3), torch.ones(3))
    with pytest.raises(xdsl_xpu.LaunchError, match="no gradient for 'x'"):
        result.sum().backward()
