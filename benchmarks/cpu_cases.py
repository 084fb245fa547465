"""What `cpu.py` times: each kernel's arrays and tiles, and the library calls that do the same."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cpu_layers
import numpy as np
import plain_kernels as kernels
import torch
from torch.nn.functional import scaled_dot_product_attention, silu
from xdsl_xpu import cdiv


@dataclass(frozen=True)
class Case:
    ours: Callable[[], object]
    out: torch.Tensor  # where `ours` leaves its result
    expected: Callable[[], torch.Tensor]
    rivals: dict[str, Callable[[], object]]
    tolerance: float = 1e-5


def gemm(kernel, scale, **constants):
    m, n, k = 1024 * scale, 1024, 1024
    a, b, c = torch.randn(m, k), torch.randn(k, n), torch.empty(m, n)
    if constants.get("B_TRANSPOSED"):
        b = b.T.contiguous().T
    tiles = {"BM": 256, "BN": 256, "BK": 256}
    grid = cdiv(m, tiles["BM"]), cdiv(n, tiles["BN"])
    rivals = {
        "torch": partial(torch.mm, a, b, out=c),
        "numpy": partial(np.matmul, a.numpy(), b.numpy(), out=c.numpy()),
    }
    ours = partial(kernel[grid], a, b, c, m, n, k, **tiles, **constants)
    return Case(ours, c, lambda: a @ b, rivals, 1e-3)


def attention(scale):
    heads, length, depth, rows = 8 * scale, 1024, 64, 256
    q, k, v, out = torch.randn(4, 1, heads, length, depth)
    launch = kernels.attention[length // rows, heads]
    ours = partial(launch, q, k, v, out, length, depth**-0.5, D=depth, BM=rows, BN=128)
    theirs = partial(scaled_dot_product_attention, q, k, v)
    return Case(ours, out, theirs, {"torch": theirs})


def softmax(scale, columns=1024):
    x, out = torch.randn(2, 4096 * scale, columns)
    ours = partial(kernels.softmax[len(x),], x, out, columns, B=1024)
    return Case(ours, out, lambda: x.softmax(1), {"torch": partial(torch.softmax, x, 1, out=out)})


def rms_norm(scale):
    x, out = torch.randn(2, 2048 * scale, 4096, dtype=torch.bfloat16)
    weight = torch.randn(4096, dtype=torch.bfloat16)
    ours = partial(kernels.rms_norm[len(x),], x, weight, out, 4096, 1e-6, B=4096)
    expected = partial(torch.rms_norm, x, (4096,), weight, 1e-6)
    rivals = {
        "torch copy": partial(out.copy_, x),
        "numpy copy": partial(np.copyto, *(t.view(torch.int16).numpy() for t in (out, x))),
    }
    return Case(ours, out, expected, rivals, 2e-2)


def add(scale):
    n, block = scale << 22, 1 << 16
    x, y, out = torch.randn(n), torch.randn(n), torch.empty(n)
    rivals = {
        "torch": partial(torch.add, x, y, out=out),
        "numpy": partial(np.add, x.numpy(), y.numpy(), out=out.numpy()),
    }
    ours = partial(kernels.add[cdiv(n, block),], x, y, out, n, B=block)
    return Case(ours, out, lambda: x + y, rivals, 0)


def transpose(scale):
    m, n, block = 2048 * scale, 2048, 128
    x, out = torch.randn(m, n), torch.empty(n, m)
    rivals = {
        "torch": partial(out.copy_, x.T),
        "numpy": partial(np.copyto, out.numpy(), x.numpy().T),
    }
    ours = partial(kernels.transpose[m // block, n // block], x, out, m, n, B=block)
    return Case(ours, out, lambda: x.T, rivals, 0)


def cumsum(scale):
    x, out = torch.randn(2, 4096 * scale, 1024)
    ours = partial(kernels.cumsum[len(x),], x, out, B=1024)
    rivals = {"torch": partial(torch.cumsum, x, 1, out=out)}
    return Case(ours, out, lambda: x.cumsum(1), rivals, 1e-3)


def matvec(scale, dtype=torch.float32):
    n, k, rows = 4096 * scale, 1536, 32
    x, w, out = torch.randn(k), torch.randint(-8, 8, (n, k), dtype=dtype), torch.empty(n)
    ours = partial(cpu_layers.matvec[n // rows,], x, w, out, n, k, BN=rows, BK=2048)
    return _beside_float_matvec(ours, w.float(), x, out)


def matvec_int4(scale):
    n, k, rows, group = 4096 * scale, 1536, 32, 64
    x, scales, out = torch.randn(k), torch.rand(n, k // group), torch.empty(n)
    codes = torch.randint(16, (n, k), dtype=torch.uint8)
    packed = codes[:, ::2] | codes[:, 1::2] << 4
    launch = cpu_layers.matvec_int4[n // rows,]
    ours = partial(launch, x, packed, scales, out, k, G=group, BN=rows, BK=512)
    return _beside_float_matvec(ours, (codes - 8.0) * scales.repeat_interleave(group, 1), x, out)


def _beside_float_matvec(ours, w, x, out):
    rivals = {
        "torch": partial(torch.mv, w, x, out=out),
        "numpy": partial(np.matmul, w.numpy(), x.numpy(), out=out.numpy()),
    }
    return Case(ours, out, lambda: w @ x, rivals, 1e-3)


def column_sum(scale):
    x, out = torch.randn(2048 * scale, 2048), torch.empty(2048)
    ours = partial(cpu_layers.column_sum[2,], x, out, *x.shape, BM=16, BN=1024)
    return Case(ours, out, lambda: x.sum(0), {"torch": partial(torch.sum, x, 0, out=out)}, 1e-2)


def layer_norm(scale):
    x, out = torch.randn(2, 2048 * scale, 576)
    weight, bias = torch.randn(2, 576)
    ours = partial(cpu_layers.layer_norm[len(x),], x, weight, bias, out, 576, 1e-5, B=1024)
    theirs = partial(torch.layer_norm, x, (576,), weight, bias)
    return Case(ours, out, theirs, {"torch": theirs})


def rope(scale):
    x, out = torch.randn(2, 1024 * scale, 16, 64)
    turn = torch.polar(torch.tensor(1.0), torch.randn(len(x), 1, 32))
    sin, cos = turn.imag.contiguous(), turn.real.contiguous()
    ours = partial(cpu_layers.rope[len(x),], x, sin, cos, out, H=16, D=64)
    pairs, turned = x.view(torch.complex64), out.view(torch.complex64)
    rivals = {"torch": partial(torch.mul, pairs, turn, out=turned)}
    return Case(ours, out, lambda: (pairs * turn).view(torch.float32), rivals)


def swiglu(scale):
    n, block = scale << 20, 1 << 12
    a, b, out = torch.randn(3, n)
    ours = partial(cpu_layers.swiglu[n // block,], a, b, out, n, B=block)
    return Case(ours, out, lambda: a * silu(b), {"torch": lambda: torch.mul(a, silu(b), out=out)})


#: Each takes the factor by which its arrays grow.
CASES: dict[str, Callable[[int], Case]] = {
    "gemm": partial(gemm, kernels.gemm, B_TRANSPOSED=False),
    "gemm_bt": partial(gemm, kernels.gemm, B_TRANSPOSED=True),
    "gemm_pointers": partial(gemm, kernels.gemm_pointers),
    "attention": attention,
    "softmax": softmax,
    "softmax_781": partial(softmax, columns=781),
    "rms_norm": rms_norm,
    "add": add,
    "transpose": transpose,
    "cumsum": cumsum,
    "matvec": matvec,
    "matvec_int8": partial(matvec, dtype=torch.int8),
    "matvec_int4": matvec_int4,
    "column_sum": column_sum,
    "layer_norm": layer_norm,
    "rope": rope,
    "swiglu": swiglu,
}
