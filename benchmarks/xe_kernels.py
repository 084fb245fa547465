"""Other spellings of the kernels in `plain_kernels.py`."""

import xdsl_xpu as triton
import xdsl_xpu.language as tl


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
