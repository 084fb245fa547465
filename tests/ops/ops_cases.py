"""Each operator beside a reference, which is run in float64. Sizes do not divide any tile."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from xdsl_xpu import ops
from xdsl_xpu.language.extra import libdevice

#: Of an error, relative to the largest expected value.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


@dataclass(frozen=True)
class Case:
    ours: Any
    reference: Any
    inputs: tuple  # a tuple is the shape of a random array; anything else is passed as it is
    order: int = 1  # of its derivatives

    def arguments(self, dtype):
        torch.manual_seed(0)
        return [torch.randn(x).to(dtype) if type(x) is tuple else x for x in self.inputs]


def is_float(x):
    return torch.is_tensor(x) and x.dtype in TOLERANCES


def in_f64(arguments):
    return [x.detach().double() if is_float(x) else x for x in arguments]


def assert_near(found, expected, dtype=None):
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_near(*pair, dtype)
    elif is_float(found):
        largest = expected.nan_to_num(0, 0, 0).abs().max().item() if expected.numel() else 0
        bound = TOLERANCES[dtype or found.dtype] * max(largest, 1e-3)
        torch.testing.assert_close(
            found.double(), expected.double(), rtol=0, atol=bound, equal_nan=True
        )
    else:
        assert torch.equal(found, expected.to(found.dtype))


def causal(s, t):
    return torch.ones(s, t, dtype=torch.bool).tril(t - s)


def masked_softmax(x, keep):
    """A row that keeps nothing gives zeros."""
    has_any = keep.any(-1, keepdim=True)
    return x.masked_fill(~keep & has_any, -torch.inf).softmax(-1) * has_any


def causal_softmax(x):
    return masked_softmax(x, causal(*x.shape[-2:]))


def rope(x, positions, sin, cos, style):
    turn = torch.complex(cos, sin)[positions].unsqueeze(-2)
    if style == "gptj":
        return torch.view_as_real(torch.complex(x[..., ::2], x[..., 1::2]) * turn).flatten(-2)
    turned = torch.complex(*x.chunk(2, -1)) * turn
    return torch.cat([turned.real, turned.imag], -1)


def attention(q, k, v, is_causal=False, scale=None, score_mod=None, mask_mod=None):
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    places = torch.meshgrid(*map(torch.arange, scores.shape), indexing="ij")
    keep = causal(*scores.shape[-2:]) | (not is_causal)
    if score_mod:
        scores = HOOKS[score_mod](scores, *places)
    if mask_mod:
        keep = keep & HOOKS[mask_mod](*places)
    return masked_softmax(scores, keep) @ v


@triton.jit
def capped_alibi(score, b, h, i, j):
    return 2 * libdevice.tanh(score / 2) - tl.abs(i - j) / (8.0 + h + b)


@triton.jit
def window(b, h, i, j):
    return (tl.abs(i - j) < 20 + h) & (i != 3)


HOOKS = {
    capped_alibi: lambda s, b, h, i, j: 2 * (s / 2).tanh() - (i - j).abs() / (8.0 + h + b).double(),
    window: lambda b, h, i, j: ((i - j).abs() < 20 + h) & (i != 3),
}


def router(logits, bias, k, scale, groups=8, keep=4):
    sigmoid = logits.sigmoid()
    scores = (sigmoid + bias).unflatten(1, (groups, -1))
    merit = scores.topk(min(2, scores.shape[2])).values.sum(2)
    kept = torch.zeros_like(merit, dtype=torch.bool).scatter(1, merit.topk(keep).indices, True)
    chosen = scores.masked_fill(~kept[..., None], -torch.inf).flatten(1).topk(k).indices
    weights = sigmoid.gather(1, chosen)
    return scale * weights / (1e-9 + weights.sum(1, keepdim=True)), chosen


def gemm(a, b, c=None, alpha=1, beta=0):
    return alpha * a @ b + (beta * c if beta else 0)


def linear(x, w, bias=None, activation=None):
    tanh = partial(F.gelu, approximate="tanh")
    after = {None: torch.clone, "relu": F.relu, "gelu": F.gelu, "gelu_tanh": tanh}[activation]
    return after(F.linear(x, w, bias))


def unpack_int4(packed, both, size):
    codes = torch.stack([packed & 15, packed >> 4], -1).flatten(1).double()
    scale, zero = both.double().repeat_interleave(size, 0).permute(2, 1, 0)
    return (codes - 8) * scale + zero


def linear_int4(x, packed, both, size):
    return x @ unpack_int4(packed, both, size).T


def linear_int8(x, w, scales):
    return x @ (w * scales[:, None]).T


def rms_norm(x, weight, eps):
    return F.rms_norm(x, x.shape[-1:], weight, eps)


def layer_norm(x, weight, bias, eps):
    return F.layer_norm(x, x.shape[-1:], weight, bias, eps)


def batch_norm(x, mean, var, weight, bias, eps):
    return F.batch_norm(x, mean, var, weight, bias, eps=eps)


def gelu(x, approximate="none"):
    return F.gelu(x, approximate=approximate)


torch.manual_seed(1)
X = 3, 37
MASK, INDEX = torch.rand(37) < 0.4, torch.tensor([4, 0, 4, 2, 4, 1])
SIN, COS = torch.randn(2, 11, 12)
POSITIONS = torch.randint(11, (2, 5))
INT8 = torch.randint(-128, 128, (37, 200), dtype=torch.int8)
INT4 = torch.randint(256, (37, 288), dtype=torch.uint8)
Q, KV = (2, 4, 37, 24), (2, 2, 150, 24)
_softmax = partial(torch.softmax, dim=-1)

CASES = {
    "add": Case(ops.add, torch.add, ((2, 1, 37), (3, 1)), 3),
    "sub": Case(ops.sub, torch.sub, (X, X), 3),
    "mul": Case(ops.mul, torch.mul, (X, (37,)), 3),
    "mul_number": Case(ops.mul, torch.mul, (0.1, X), 3),
    "remainder": Case(ops.remainder, torch.remainder, (X, X), 3),
    "clip": Case(ops.clip, torch.clip, (X, X, X), 3),
    "clip_number": Case(ops.clip, torch.clip, (X, None, 0.3), 3),
    **{
        name: Case(getattr(ops, name), getattr(torch, name), (X,), 3)
        for name in ("abs", "sin", "cos", "tanh", "relu")
    },
    "softplus": Case(ops.softplus, F.softplus, (X, 2.1, 1.5), 3),
    "gelu": Case(ops.gelu, gelu, (X,), 3),
    "gelu_tanh": Case(ops.gelu, gelu, (X, "tanh"), 3),
    "swiglu": Case(ops.swiglu, lambda a, b: a * F.silu(b), (X, X), 3),
    "masked_fill": Case(ops.masked_fill, torch.masked_fill, (X, MASK, 0.1), 3),
    "index_select": Case(ops.index_select, torch.index_select, ((3, 5, 37), 1, INDEX), 3),
    "index_select_last": Case(ops.index_select, torch.index_select, (X, -1, INDEX.int()), 3),
    "repeat": Case(ops.repeat_interleave, torch.repeat_interleave, (X, 3, 0), 3),
    "repeat_flat": Case(ops.repeat_interleave, torch.repeat_interleave, (X, 2), 3),
    "repeat_each": Case(ops.repeat_interleave, torch.repeat_interleave, ((2, 3), INDEX), 3),
    "rms_norm": Case(ops.rms_norm, rms_norm, ((2, 3, 100), torch.randn(100), 1e-2)),
    "layer_norm": Case(ops.layer_norm, layer_norm, ((5, 100), (100,), (100,), 1e-2)),
    "layer_norm_long": Case(ops.layer_norm, layer_norm, ((2, 17000), None, None, 1e-5)),
    "batch_norm": Case(
        ops.batch_norm, batch_norm, ((2, 5, 3, 7), (5,), torch.rand(5), (5,), (5,), 1e-2), 0
    ),
    "softmax": Case(ops.softmax, _softmax, ((2, 3, 100),)),
    "softmax_long": Case(ops.softmax, _softmax, ((2, 17000),)),
    "causal_softmax": Case(ops.causal_softmax, causal_softmax, ((2, 20, 37),)),
    "causal_softmax_tall": Case(ops.causal_softmax, causal_softmax, ((37, 20),)),
    "rope_gptj": Case(ops.rope, rope, ((2, 5, 3, 24), POSITIONS, SIN, COS, "gptj")),
    "rope_neox": Case(ops.rope, rope, ((5, 3, 24), POSITIONS[0].int(), SIN, COS, "neox")),
    "router": Case(ops.topk_router, router, ((11, 96), torch.randn(96) / 9, 6, 2.5), 0),
    "router_odd": Case(ops.topk_router, router, ((3, 5), torch.randn(5), 2, 1, 5, 3), 0),
    "gemm": Case(ops.gemm, gemm, ((70, 150), (150, 37), (37,), 0.5, 2)),
    "gemm_batched": Case(ops.gemm, gemm, ((2, 1, 9, 40), (3, 40, 20))),
    "gemm_row": Case(ops.gemm, gemm, ((1, 150), (150, 70))),
    "linear": Case(ops.linear, linear, ((2, 35, 48), (80, 48), (80,), "gelu")),
    "linear_row": Case(ops.linear, linear, ((600,), (37, 600), None, "relu")),
    "linear_int8": Case(ops.linear_int8, linear_int8, ((20, 200), INT8, (37,)), 0),
    "linear_int8_row": Case(ops.linear_int8, linear_int8, ((1, 200), INT8, (37,)), 0),
    "linear_int4": Case(ops.linear_int4, linear_int4, ((20, 576), INT4, (6, 37, 2), 96), 0),
    "linear_int4_row": Case(ops.linear_int4, linear_int4, ((1, 576), INT4, (9, 37, 2), 64), 0),
    "conv1d": Case(ops.conv1d, F.conv1d, ((2, 6, 90), (10, 3, 4), (10,), 2, 3, 2, 2), 0),
    "conv1d_depthwise": Case(ops.conv1d, F.conv1d, ((5, 90), (5, 1, 3), None, 1, "same", 1, 5), 0),
    "attention": Case(ops.attention, attention, (Q, KV, (2, 2, 150, 40))),
    "attention_causal": Case(ops.attention, attention, (Q, KV, KV, True, 0.3)),
    "attention_tall": Case(
        ops.attention, attention, ((1, 2, 150, 24), *[(1, 2, 37, 24)] * 2, True)
    ),
    "attention_hooks": Case(
        ops.attention, attention, (Q, KV, KV, False, None, capped_alibi, window)
    ),
    "attention_decode": Case(
        ops.attention, attention, ((1, 4, 1, 64), *[(1, 2, 1100, 64)] * 2, True)
    ),
}
