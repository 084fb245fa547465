"""Kernels of the shapes that a language model's layers have, for `cpu_cases.py`."""

import xdsl_xpu as triton
import xdsl_xpu.language as tl


@triton.jit
def matvec(x, w, out, N, K, BN: tl.constexpr, BK: tl.constexpr):
    """w is [N, K], of floats or integers."""
    rows = tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros((BN,), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        inside = (rows[:, None] < N) & (ks[None, :] < K)
        tile = tl.load(w + rows[:, None] * K + ks[None, :], inside).to(tl.float32)
        total += tl.sum(tile * tl.load(x + ks, ks < K)[None, :], 1)
    tl.store(out + rows, total, rows < N)


@triton.jit
def matvec_int4(x, packed, scales, out, K, G: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """packed is [N, K/2], with even k in the low bits; scales is [N, K/G]. No edges."""
    rows = tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros((BN,), tl.float32)
    for k in range(0, K, BK):
        pairs = tl.load(packed + rows[:, None] * (K // 2) + k // 2 + tl.arange(0, BK // 2)[None, :])
        scale = tl.load(scales + rows[:, None] * (K // G) + k // G + tl.arange(0, BK // G)[None, :])
        codes = tl.reshape(tl.join(pairs & 15, pairs >> 4), (BN, BK // G, G))
        tile = tl.reshape((codes.to(tl.float32) - 8) * scale[:, :, None], (BN, BK))
        total += tl.sum(tile * tl.load(x + k + tl.arange(0, BK))[None, :], 1)
    tl.store(out + rows, total)


@triton.jit
def column_sum(x, out, M, N, BM: tl.constexpr, BN: tl.constexpr):
    columns = tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros((BN,), tl.float32)
    for row in range(0, M, BM):
        rows = row + tl.arange(0, BM)
        inside = (rows[:, None] < M) & (columns[None, :] < N)
        total += tl.sum(tl.load(x + rows[:, None] * N + columns[None, :], inside), 0)
    tl.store(out + columns, total, columns < N)


@triton.jit
def layer_norm(x, weight, bias, out, n, eps, B: tl.constexpr):
    columns = tl.arange(0, B)
    at, inside = tl.program_id(0) * n + columns, columns < n
    row = tl.load(x + at, inside)
    centred = tl.where(inside, row - tl.sum(row) / n, 0.0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred) / n + eps)
    result = normal * tl.load(weight + columns, inside) + tl.load(bias + columns, inside)
    tl.store(out + at, result, inside)


@triton.jit
def rope(x, sin, cos, out, H: tl.constexpr, D: tl.constexpr):
    """Turns each pair of neighbours in [positions, H, D]."""
    at = (tl.program_id(0) * H + tl.arange(0, H)[:, None]) * D + tl.arange(0, D)[None, :]
    angle = tl.program_id(0) * (D // 2) + tl.arange(0, D // 2)[None, :]
    s, c = tl.load(sin + angle), tl.load(cos + angle)
    even, odd = tl.split(tl.reshape(tl.load(x + at), (H, D // 2, 2)))
    tl.store(out + at, tl.reshape(tl.join(even * c - odd * s, even * s + odd * c), (H, D)))


@triton.jit
def swiglu(a, b, out, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    gate = tl.load(b + i, i < n)
    tl.store(out + i, tl.load(a + i, i < n) * gate * tl.sigmoid(gate), i < n)
