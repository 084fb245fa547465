"""Other spellings, shapes and tile sizes of the kernels in `plain_kernels.py`."""

from dataclasses import replace

import xdsl_xpu as triton
import xdsl_xpu.language as tl
from plain_kernels import BIG, SIZES, TILE, XE, Build


@triton.jit
def gemm_strided(
    a,
    b,
    c,
    M,
    N,
    K,
    a_row,
    b_row,
    c_row,
    a_col: tl.constexpr,
    b_col: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    """Strides are arguments, and rows past the end wrap round instead of being masked."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    ks = tl.arange(0, BK)
    pa = a + ((rows % M)[:, None] * a_row + ks[None, :] * a_col)
    pb = b + (ks[:, None] * b_row + cols[None, :] * b_col)
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        left = K - step * BK
        x = tl.load(pa, mask=ks[None, :] < left, other=0.0)
        y = tl.load(pb, mask=(ks[:, None] < left) & (cols[None, :] < N), other=0.0)
        acc = tl.dot(x, y, acc)
        pa += BK * a_col
        pb += BK * b_row
    inside = (rows[:, None] < M) & (cols[None, :] < N)
    tl.store(c + rows[:, None] * c_row + cols[None, :], acc.to(c.dtype.element_ty), mask=inside)


@triton.jit
def gemm_a_transposed(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """A is stored as [K, M]."""
    row, col = tl.program_id(0) * BM, tl.program_id(1) * BN
    pa = tl.make_block_ptr(a, (M, K), (1, M), (row, 0), (BM, BK), (0, 1))
    pb = tl.make_block_ptr(b, (K, N), (N, 1), (0, col), (BK, BN), (1, 0))
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        acc += tl.dot(tl.load(pa, boundary_check=(0, 1)), tl.load(pb, boundary_check=(0, 1)))
        pa = tl.advance(pa, (0, BK))
        pb = tl.advance(pb, (BK, 0))
    pc = tl.make_block_ptr(c, (M, N), (N, 1), (row, col), (BM, BN), (1, 0))
    tl.store(pc, acc, boundary_check=(0, 1))


@triton.jit
def attention_pointers(
    q,
    k,
    v,
    out,
    L,
    scale,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    CAUSAL: tl.constexpr,
):
    first, head = tl.program_id(0) * BM, tl.program_id(1).to(tl.int64) * L * D
    rows, depth = first + tl.arange(0, BM), tl.arange(0, D)
    query = tl.load(q + head + rows[:, None] * D + depth[None, :])
    peak = tl.full((BM,), -float("inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for start in range(0, first + BM if CAUSAL else L, BN):
        cols = start + tl.arange(0, BN)
        at = head + cols[:, None] * D + depth[None, :]
        scores = tl.dot(query, tl.trans(tl.load(k + at))) * (scale * 1.44269504)
        if CAUSAL:
            scores = tl.where(cols[None, :] <= rows[:, None], scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        acc = tl.dot(weights.to(query.dtype), tl.load(v + at), acc * decay[:, None])
        peak = new_peak
    result = (acc / total[:, None]).to(out.dtype.element_ty)
    tl.store(out + head + rows[:, None] * D + depth[None, :], result)


def _tiled(name: str, num_warps: int, **sizes: int) -> Build:
    return replace(XE[name], constants=XE[name].constants | sizes, num_warps=num_warps)


def _attention(causal: bool) -> Build:
    constants = XE["attention"].constants | {"CAUSAL": causal}
    return replace(XE["attention"], kernel=attention_pointers, constants=constants)


VARIANTS = {
    # A launch turns a stride of 1 into a constant, as is done here by hand.
    "gemm_strided": Build(
        gemm_strided, f"*fp16 *fp16 *fp16 {SIZES} {SIZES}", TILE | {"a_col": 1, "b_col": 1}, **BIG
    ),
    "gemm_a_transposed": Build(gemm_a_transposed, f"*fp16 *fp16 *fp32 {SIZES}", TILE, **BIG),
    "gemm_f16_128x128x32": _tiled("gemm_f16", 8, BM=128, BN=128),
    "gemm_f16_64x128x64": _tiled("gemm_f16", 8, BM=64, BN=128, BK=64),
    "gemm_pointers_128x128x32": _tiled("gemm_pointers", 16, BM=128, BN=128),
    "attention_pointers": _attention(causal=False),
    "attention_causal": _attention(causal=True),
    "attention_64x32": _tiled("attention", 4, BM=64, BN=32),
    "attention_d128": _tiled("attention", 16, D=128),
    "add_4096": _tiled("add", 8, B=4096),
    "softmax_4096": _tiled("softmax", 16, B=4096),
}
