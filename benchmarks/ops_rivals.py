"""What `ops.py` times: each operator, and the same in eager PyTorch.

Where PyTorch has no such operator, the rival is the usual few lines. A quantized product's rival
is the f32 product with weights that were unpacked beforehand.
"""

from functools import partial

import torch
import torch.nn.functional as F
import xdsl_xpu
from torch import randn
from xdsl_xpu import ops

X = 1024, 2048


def both(ours, theirs, *arguments):
    """A tuple stands for a random tensor of that shape."""
    arguments = [randn(each) if type(each) is tuple else each for each in arguments]
    return partial(ours, *arguments), partial(theirs, *arguments)


def case(*arguments):
    return partial(both, *arguments)


def causal_softmax():
    hidden = torch.ones(512, 512, dtype=torch.bool).triu(1)
    return both(
        ops.causal_softmax, lambda x: x.masked_fill(hidden, -torch.inf).softmax(-1), (8, 512, 512)
    )


def rope(style):
    def theirs(x, positions, sin, cos, _):
        sin, cos = sin[positions, None], cos[positions, None]
        if style == "gptj":
            return (x.view(torch.complex64) * torch.complex(cos, sin)).view(torch.float32)
        first, second = x.chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    return both(ops.rope, theirs, (512, 32, 128), torch.arange(512), (512, 64), (512, 64), style)


def router(logits, bias, k, scale):
    sigmoid = logits.sigmoid()
    scores = (sigmoid + bias).view(len(logits), 8, -1)
    best = scores.topk(2).values.sum(2).topk(4).indices
    dropped = torch.ones(len(logits), 8, dtype=torch.bool).scatter_(1, best, False)
    chosen = scores.masked_fill(dropped[..., None], -torch.inf).flatten(1).topk(k).indices
    weights = sigmoid.gather(1, chosen)
    return weights * (scale / (1e-9 + weights.sum(1, keepdim=True))), chosen


def linear_int8(rows):
    x, (w, scales) = randn(rows, 2048), ops.quantize(randn(2048, 2048), "int8")
    return partial(ops.linear_int8, x, w, scales), partial(F.linear, x, w * scales[:, None])


def linear_int4(rows):
    x, (packed, scales) = randn(rows, 2048), ops.quantize(randn(2048, 2048), "int4", 64)
    scale, zero = scales.repeat_interleave(64, 0).permute(2, 1, 0)
    w = (torch.stack([packed & 15, packed >> 4], -1).flatten(1) - 8.0) * scale + zero
    return partial(ops.linear_int4, x, packed, scales, 64), partial(F.linear, x, w.contiguous())


def scaled_matmul(format, group_size=None):
    def unpacked(values, scales):
        if format == "fp8":
            scales = scales.view(len(values), -1, 1)
            return (values.float().unflatten(1, (scales.shape[1], -1)) * scales).flatten(1)
        codes, kind = values.view(torch.uint8).numpy(), "e2m1" if format == "mxfp4" else "e4m3"
        return torch.from_numpy(xdsl_xpu.dequantize_mx(codes, scales.numpy(), kind))

    a, b = (ops.quantize(randn(rows, 1024), format, group_size) for rows in (512, 1024))
    return partial(ops.scaled_matmul, *a, *b), partial(F.linear, unpacked(*a), unpacked(*b))


def quantize(x, format):
    scales = x.abs().amax(1, keepdim=True) / (127 if format == "int8" else 448)
    values = x / scales
    return values.round_().char() if format == "int8" else values.to(torch.float8_e4m3fn), scales


def attention(queries, keys, heads, key_heads, causal):
    theirs = partial(F.scaled_dot_product_attention, is_causal=causal, enable_gqa=True)
    shapes = (1, heads, queries, 64), *[(1, key_heads, keys, 64)] * 2
    return both(partial(ops.attention, causal=causal), theirs, *shapes)


def batch_norm():
    rest = (64,), torch.rand(64), (64,), (64,)
    return both(ops.batch_norm, F.batch_norm, (32, 64, 1024), *rest)


ROW = X[1:]
CASES = {
    **{name: case(getattr(ops, name), getattr(torch, name), X, X) for name in ("add", "sub")},
    "mul": case(ops.mul, torch.mul, X, ROW),
    "remainder": case(ops.remainder, torch.remainder, X, X),
    "clip": case(ops.clip, torch.clip, X, -0.5, 0.5),
    **{
        name: case(getattr(ops, name), getattr(torch, name), X)
        for name in ("abs", "sin", "cos", "tanh", "relu")
    },
    "softplus": case(ops.softplus, F.softplus, X),
    "gelu": case(ops.gelu, F.gelu, X),
    "swiglu": case(ops.swiglu, lambda a, b: a * F.silu(b), X, X),
    "rms_norm": case(ops.rms_norm, lambda x, *rest: F.rms_norm(x, ROW, *rest), X, ROW, 1e-6),
    "layer_norm": case(ops.layer_norm, lambda x, *rest: F.layer_norm(x, ROW, *rest), X, ROW, ROW),
    "batch_norm": batch_norm,
    "conv1d": case(ops.conv1d, F.conv1d, (4, 128, 1024), (128, 128, 3), (128,), 1, 1),
    "conv1d_depthwise": case(ops.conv1d, F.conv1d, (4, 512, 1024), (512, 1, 4), None, 1, 3, 1, 512),
    "softmax": case(ops.softmax, partial(torch.softmax, dim=-1), X),
    "causal_softmax": causal_softmax,
    "rope_gptj": partial(rope, "gptj"),
    "rope_neox": partial(rope, "neox"),
    "topk_router": case(ops.topk_router, router, (1024, 256), (256,), 8, 2.5),
    "gemm": case(ops.gemm, torch.mm, (1024, 1024), (1024, 1024)),
    "gemm_batched": case(ops.gemm, torch.bmm, (16, 256, 128), (16, 128, 256)),
    "gemm_row": case(ops.gemm, torch.mm, (1, 2048), (2048, 2048)),
    "linear": case(
        partial(ops.linear, activation="gelu"),
        lambda *arguments: F.gelu(F.linear(*arguments)),
        *((512, 576), (1536, 576), (1536,)),
    ),
    "linear_row": case(ops.linear, F.linear, (1, 2048), (2048, 2048)),
    "linear_int8": partial(linear_int8, 128),
    "linear_int8_row": partial(linear_int8, 1),
    "linear_int4": partial(linear_int4, 128),
    "linear_int4_row": partial(linear_int4, 1),
    "scaled_mxfp4": partial(scaled_matmul, "mxfp4"),
    "scaled_mxfp8": partial(scaled_matmul, "mxfp8"),
    "scaled_fp8": partial(scaled_matmul, "fp8"),
    "scaled_fp8_groups": partial(scaled_matmul, "fp8", 128),
    "quantize_int8": case(ops.quantize, quantize, X, "int8"),
    "quantize_fp8": case(ops.quantize, quantize, X, "fp8"),
    "attention": partial(attention, 512, 512, 8, 8, False),
    "attention_causal": partial(attention, 1024, 1024, 8, 2, True),
    "attention_decode": partial(attention, 1, 2048, 32, 8, False),
    "masked_fill": lambda: both(ops.masked_fill, torch.masked_fill, X, torch.rand(X) < 0.5, 0),
    "index_select": lambda: both(
        ops.index_select, torch.index_select, (4096, 2048), 0, torch.randint(4096, (1024,))
    ),
    "repeat_interleave": case(ops.repeat_interleave, torch.repeat_interleave, (256, 2048), 4, 0),
}
