"""The benchmark kernels: plain Triton, with the launch shapes used on Intel GPUs.

Each body compiles unchanged with Intel's Triton release (triton-xpu 3.3.0b1).
`XE` gives each kernel's signature and tile sizes; every pointer and integer argument
is taken to be divisible by 16, as a launch on large aligned arrays would find.
"""

from dataclasses import dataclass
from typing import Any

import xdsl_xpu as triton
import xdsl_xpu.language as tl


@triton.jit
def gemm(
    a,
    b,
    c,
    M,
    N,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    B_TRANSPOSED: tl.constexpr,
):
    row, col = tl.program_id(0) * BM, tl.program_id(1) * BN
    pa = tl.make_block_ptr(a, (M, K), (K, 1), (row, 0), (BM, BK), (1, 0))
    if B_TRANSPOSED:
        pb = tl.make_block_ptr(b, (K, N), (1, K), (0, col), (BK, BN), (0, 1))
    else:
        pb = tl.make_block_ptr(b, (K, N), (N, 1), (0, col), (BK, BN), (1, 0))
    acc = tl.zeros((BM, BN), c.dtype.element_ty)
    for _ in range(0, K, BK):
        acc += tl.dot(tl.load(pa, boundary_check=(0, 1)), tl.load(pb, boundary_check=(0, 1)))
        pa = tl.advance(pa, (0, BK))
        pb = tl.advance(pb, (BK, 0))
    pc = tl.make_block_ptr(c, (M, N), (N, 1), (row, col), (BM, BN), (1, 0))
    tl.store(pc, acc, boundary_check=(0, 1))


@triton.jit
def gemm_pointers(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """The way most kernels in the wild are written: tensors of pointers with masks."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    ks = tl.arange(0, BK)
    pa = a + rows[:, None] * K + ks[None, :]
    pb = b + ks[:, None] * N + cols[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        x = tl.load(pa, mask=(rows[:, None] < M) & (ks[None, :] < K - k), other=0.0)
        y = tl.load(pb, mask=(ks[:, None] < K - k) & (cols[None, :] < N), other=0.0)
        acc = tl.dot(x, y, acc)
        pa += BK
        pb += BK * N
    inside = (rows[:, None] < M) & (cols[None, :] < N)
    tl.store(c + rows[:, None] * N + cols[None, :], acc.to(c.dtype.element_ty), mask=inside)


@triton.jit
def gemm_mxfp4(a, b, scales, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """MXFP4 [M, K/2] with E8M0 scales [M, K/32], times bf16 [K, N]; sizes divide the tiles."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        x = tl.load(a + rows[:, None] * (K // 2) + (k // 2 + tl.arange(0, BK // 2))[None, :])
        s = tl.load(
            scales + rows[:, None] * (K // 32) + (k // 32 + tl.arange(0, BK // 32))[None, :]
        )
        y = tl.load(b + (k + tl.arange(0, BK))[:, None] * N + cols[None, :])
        acc = tl.dot_scaled(x, s, "e2m1", y, None, "bf16", acc)
    tl.store(c + rows[:, None] * N + cols[None, :], acc)


@triton.jit
def attention(q, k, v, out, L, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """Flash attention over [heads, L, D]; L is a multiple of BM and BN."""
    row, head = tl.program_id(0) * BM, tl.program_id(1).to(tl.int64) * L * D
    query = tl.load(tl.make_block_ptr(q + head, (L, D), (D, 1), (row, 0), (BM, D), (1, 0)))
    pk = tl.make_block_ptr(k + head, (D, L), (1, D), (0, 0), (D, BN), (0, 1))
    pv = tl.make_block_ptr(v + head, (L, D), (D, 1), (0, 0), (BN, D), (1, 0))
    peak = tl.full((BM,), -float("inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for _ in range(0, L, BN):
        scores = tl.dot(query, tl.load(pk)) * (scale * 1.44269504)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        acc = tl.dot(weights.to(query.dtype), tl.load(pv), acc * decay[:, None])
        peak = new_peak
        pk = tl.advance(pk, (0, BN))
        pv = tl.advance(pv, (BN, 0))
    po = tl.make_block_ptr(out + head, (L, D), (D, 1), (row, 0), (BM, D), (1, 0))
    tl.store(po, (acc / total[:, None]).to(out.dtype.element_ty))


@triton.jit
def add(x, y, out, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


@triton.jit
def softmax(x, out, n, B: tl.constexpr):
    cols = tl.arange(0, B)
    at = tl.program_id(0) * n + cols
    row = tl.load(x + at, mask=cols < n, other=-float("inf"))
    e = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, e / tl.sum(e, 0), mask=cols < n)


@triton.jit
def rms_norm(x, weight, out, n, eps, B: tl.constexpr):
    cols = tl.arange(0, B)
    at = tl.program_id(0) * n + cols
    row = tl.load(x + at, mask=cols < n, other=0.0).to(tl.float32)
    scaled = row * tl.rsqrt(tl.sum(row * row, 0) / n + eps)
    tl.store(out + at, scaled * tl.load(weight + cols, mask=cols < n), mask=cols < n)


@triton.jit
def cumsum(x, out, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + at, tl.cumsum(tl.load(x + at), 0))


@triton.jit
def transpose(x, out, M, N, B: tl.constexpr):
    rows = tl.program_id(0) * B + tl.arange(0, B)
    cols = tl.program_id(1) * B + tl.arange(0, B)
    tile = tl.load(x + rows[:, None] * N + cols[None, :])
    tl.store(out + cols[:, None] * M + rows[None, :], tl.trans(tile))


@triton.jit
def quantize_fp8(x, out, scales, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    row = tl.load(x + at).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(row), 0), 1e-10) / 448.0
    tl.store(out + at, (row / scale).to(tl.float8e4nv))
    tl.store(scales + tl.program_id(0), scale)


@dataclass(frozen=True)
class Build:
    kernel: Any
    types: str
    constants: dict[str, Any]
    num_warps: int = 4
    num_stages: int = 2
    large_grf: bool = False

    def source(self) -> Any:
        names = self.kernel.arg_names
        signature = dict(zip(names, self.types.split(), strict=False))
        signature |= dict.fromkeys(self.constants, "constexpr")
        aligned = {
            (i,): [["tt.divisibility", 16]]
            for i, kind in enumerate(self.types.split())
            if kind != "fp32"
        }
        return triton.compiler.ASTSource(self.kernel, signature, self.constants, aligned)


SIZES = "i32 i32 i32"
BIG = {"num_warps": 32, "num_stages": 3, "large_grf": True}
TILE = {"BM": 256, "BN": 256, "BK": 32}
XE = {
    "gemm_f16": Build(gemm, f"*fp16 *fp16 *fp32 {SIZES}", TILE | {"B_TRANSPOSED": False}, **BIG),
    "gemm_bf16_bt": Build(gemm, f"*bf16 *bf16 *fp32 {SIZES}", TILE | {"B_TRANSPOSED": True}, **BIG),
    "gemm_i8": Build(
        gemm, f"*i8 *i8 *i32 {SIZES}", TILE | {"BK": 64, "B_TRANSPOSED": False}, **BIG
    ),
    "gemm_pointers": Build(gemm_pointers, f"*fp16 *fp16 *fp16 {SIZES}", TILE, **BIG),
    "gemm_mxfp4": Build(
        gemm_mxfp4,
        f"*u8 *bf16 *u8 *fp32 {SIZES}",
        {"BM": 128, "BN": 128, "BK": 64},
        **BIG | {"num_warps": 16},
    ),
    "attention": Build(
        attention,
        "*fp16 *fp16 *fp16 *fp16 i32 fp32",
        {"D": 64, "BM": 128, "BN": 64},
        **BIG | {"num_warps": 8},
    ),
    "add": Build(add, "*fp32 *fp32 *fp32 i32", {"B": 1024}),
    "softmax": Build(softmax, "*fp32 *fp32 i32", {"B": 1024}),
    "rms_norm": Build(rms_norm, "*bf16 *bf16 *bf16 i32 fp32", {"B": 4096}, num_warps=8),
    "cumsum": Build(cumsum, "*fp32 *fp32", {"B": 1024}),
    "transpose": Build(transpose, "*fp32 *fp32 i32 i32", {"B": 64}),
    "quantize_fp8": Build(quantize_fp8, "*fp16 *fp8e4nv *fp32", {"B": 1024}),
}
