"""A launch for each benchmark kernel: its arguments, and what NumPy says that it must give."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import library_kernels as library
import ml_dtypes
import numpy as np
import plain_kernels as plain
import xe_kernels as spelled

BF16, E4M3, F16, F32 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.float16, np.float32
BIG = {"num_warps": 32, "num_stages": 3, "grf_mode": "256"}
rng = np.random.default_rng(0)


@dataclass
class Launch:
    kernel: Any
    grid: tuple[int, ...]
    arguments: list[Any]
    constants: dict[str, Any]
    results: list[tuple[np.ndarray, np.ndarray]]  # an argument, and what it must hold afterwards
    tolerance: float = 0  # as a share of the largest expected value
    options: dict[str, Any] = field(default_factory=dict)

    def run(self):
        return self.kernel[self.grid](*self.arguments, **self.constants, **self.options)

    def is_right(self):
        pairs = [(wide(got), wide(want)) for got, want in self.results]
        return all(abs(x - y).max() <= self.tolerance * abs(y).max() for x, y in pairs)


def small(shape, dtype):
    return rng.integers(-3, 4, shape).astype(dtype)


def normal(shape, dtype):
    return (rng.standard_normal(shape) / 2).astype(dtype)


def wide(x):
    return x.astype(np.float64)


def tile(m, n, k, **more):
    return {"BM": m, "BN": n, "BK": k} | more


def softmax_of(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def gemm(dtype, out, K=1024, BK=32, transposed=False):
    a, b, c = small((256, K), dtype), small((K, 256), dtype), np.zeros((256, 256), out)
    arguments = [a, b.T.copy() if transposed else b, c, 256, 256, K]
    constants = tile(256, 256, BK, B_TRANSPOSED=transposed)
    return Launch(plain.gemm, (1, 1), arguments, constants, [(c, wide(a) @ wide(b))], 0, BIG)


def gemm_pointers(N=256, K=1024):
    a, b, c = small((256, K), F16), small((K, N), F16), np.zeros((256, N), F16)
    return Launch(
        plain.gemm_pointers,
        (1, 1),
        [a, b, c, 256, N, K],
        tile(256, 256, 32),
        [(c, wide(a) @ wide(b))],
        0,
        BIG,
    )


def gemm_mxfp4(K=1024):
    x = rng.choice([0, 0.5, -1, 1.5, -2, 3, -4, 6], (128, K))
    bits, scales = (
        x.astype(ml_dtypes.float4_e2m1fn).view("u1"),
        rng.integers(125, 130, (128, K // 32), "u1"),
    )
    b, c = small((K, 128), BF16), np.zeros((128, 128), F32)
    want = (x * np.repeat(np.exp2(wide(scales) - 127), 32, 1)) @ wide(b)
    arguments = [bits[:, ::2] | bits[:, 1::2] << 4, b, scales, c, 128, 128, K]
    return Launch(
        plain.gemm_mxfp4,
        (1, 1),
        arguments,
        tile(128, 128, 64),
        [(c, want)],
        0,
        BIG | {"num_warps": 16},
    )


def attention(L=1024):
    q, k, v, out = *(normal((L, 64), F16) for _ in range(3)), np.zeros((L, 64), F16)
    want = softmax_of(wide(q[:128]) @ wide(k).T / 2) @ wide(v)
    return Launch(
        plain.attention,
        (1, 1),
        [q, k, v, out, L, 0.5],
        {"D": 64, "BM": 128, "BN": 64},
        [(out[:128], want)],
        3e-3,
        BIG | {"num_warps": 8},
    )


def add():
    x, y, out = normal(2048, F32), normal(2048, F32), np.zeros(2048, F32)
    return Launch(plain.add, (2,), [x, y, out, 2048], {"B": 1024}, [(out, x + y)])


def softmax(n=784):
    x, out = normal((2, n), F32), np.zeros((2, n), F32)
    return Launch(plain.softmax, (2,), [x, out, n], {"B": 1024}, [(out, softmax_of(wide(x)))], 1e-5)


def rms_norm(n=3584):
    x, w, out = normal((2, n), BF16), normal(n, BF16), np.zeros((2, n), BF16)
    want = wide(x) / np.sqrt((wide(x) ** 2).mean(1, keepdims=True) + 1e-5) * wide(w)
    return Launch(
        plain.rms_norm,
        (2,),
        [x, w, out, n, 1e-5],
        {"B": 4096},
        [(out, want)],
        5e-3,
        {"num_warps": 8},
    )


def cumsum():
    x, out = small((2, 1024), F32), np.zeros((2, 1024), F32)
    return Launch(plain.cumsum, (2,), [x, out], {"B": 1024}, [(out, x.cumsum(1))])


def transpose():
    x, out = normal((128, 128), F32), np.zeros((128, 128), F32)
    return Launch(plain.transpose, (2, 2), [x, out, 128, 128], {"B": 64}, [(out, x.T)])


def quantize_fp8():
    x, out = rng.integers(-448, 449, (2, 1024)).astype(F16), np.zeros((2, 1024), E4M3)
    x[:, 5] = 448
    return Launch(
        plain.quantize_fp8,
        (2,),
        [x, out, np.zeros(2, F32)],
        {"B": 1024},
        [(out, x.astype(F32).astype(E4M3))],
    )


def attention_dkdv(L=512):
    q, k, v, dout = (normal((L, 64), F16) / 2 for _ in range(4))
    lse, delta, dk, dv = (
        normal(L, F32),
        normal(L, F32),
        np.zeros((L, 64), F16),
        np.zeros((L, 64), F16),
    )
    weights = np.exp2(wide(k[:128]) @ wide(q).T - lse)
    slopes = weights * (wide(v[:128]) @ wide(dout).T - delta)
    return Launch(
        library.attention_dkdv,
        (1, 1),
        [q, k, v, dout, lse, delta, dk, dv, L],
        {"D": 64, "BM": 32, "BN": 128},
        [(dv[:128], weights @ wide(dout)), (dk[:128], slopes @ wide(q))],
        3e-3,
        BIG | {"num_warps": 16},
    )


def attention_paged(length=500):
    q, out, table = (
        normal((16, 128), BF16),
        np.zeros((16, 128), BF16),
        rng.permutation(16).astype("i4"),
    )
    k, v = (normal((16, 32, 8, 128), BF16) for _ in range(2))
    keys, values = (wide(x[table, :, 0]).reshape(-1, 128)[:length] for x in (k, v))
    want = softmax_of(wide(q) @ keys.T * np.log(2) / 4) @ values
    return Launch(
        library.attention_paged,
        (1,),
        [q, k, v, table, out, length, 0.25],
        {"HEADS": 8, "G": 16, "D": 128, "PAGE": 32},
        [(out, want)],
        1e-2,
    )


def gemm_rows(rows, M, BM, BK, K=1024):
    a, b, c, blocks = (
        small((M, K), BF16),
        small((128, K), BF16),
        np.zeros((M, 128), BF16),
        -(-M // BM),
    )
    arguments = [a, b, c, rng.permutation(blocks * BM).astype("i4"), M, 128, K]
    return Launch(
        library.gemm_rows,
        (blocks, 1),
        arguments,
        tile(BM, 128, BK, ROWS=rows),
        [(c, wide(a) @ wide(b).T)],
        4e-3,
        BIG | {"num_warps": 8},
    )


def gemm_packed(K=1024):
    a, b, c = small((200, K), BF16), small((K, 128), BF16), np.zeros((200, 128), BF16)
    return Launch(
        library.gemm_packed,
        (1, 1, 2),
        [a, b, c, np.int64([0, 77, 200]), 128, K],
        tile(128, 128, 32),
        [(c, wide(a) @ wide(b))],
        4e-3,
        BIG | {"num_warps": 8},
    )


def gemm_fp8_blocks(K=1024):
    a, b, c = normal((64, K), E4M3), normal((128, K), E4M3), np.zeros((64, 128), BF16)
    left, right = normal((64, K // 128), F32), normal((1, K // 128), F32)
    want = (wide(a) * left.repeat(128, 1)) @ (wide(b) * right.repeat(128, 1)).T
    return Launch(
        library.gemm_fp8_blocks,
        (1, 1),
        [a, b, left, right, c, 128, K],
        tile(64, 128, 64),
        [(c, want)],
        5e-3,
        {"num_warps": 16, "num_stages": 3},
    )


def gemm_mxfp8(K=1024):
    a, b, c = normal((128, K), E4M3), normal((128, K), E4M3), np.zeros((128, 128), BF16)
    left, right = (rng.integers(125, 130, (128, K // 32), "u1") for _ in range(2))
    x, y = (wide(v) * np.exp2(wide(s) - 127).repeat(32, 1) for v, s in ((a, left), (b, right)))
    return Launch(
        library.gemm_mxfp8,
        (1, 1),
        [a, b, left, right, c, 128, K],
        tile(128, 128, 128),
        [(c, x @ y.T)],
        5e-3,
        BIG | {"num_warps": 16},
    )


def gemm_int4(K=1024):
    a, codes, scales = (
        normal((32, K), F16),
        rng.integers(0, 16, (K // 8, 8, 64)),
        normal((K // 128, 64), F16),
    )
    b, c = (
        (codes << 4 * np.arange(8)[:, None]).sum(1).astype("u4").view("i4"),
        np.zeros((32, 64), F16),
    )
    want = wide(a) @ ((codes.reshape(K, 64) - 8) * wide(scales).repeat(128, 0))
    return Launch(
        library.gemm_int4,
        (1, 1),
        [a, b, scales, c, 64, K],
        tile(32, 64, 64),
        [(c, want)],
        3e-3,
        {"num_stages": 3},
    )


def gemm_blocks(activate, split, K=1024):
    a, b, c = small((256, K), BF16), small((K, 256), BF16), np.zeros((256, 256), F32)
    want = (np.exp2(wide(a)) if activate else wide(a)) @ wide(b)
    return Launch(
        library.gemm_blocks,
        (1, 1, split),
        [a, b, c, 256, 256, K],
        tile(256, 256, 32, ACTIVATE=activate, SPLIT=split),
        [(c, want)],
        0,
        BIG,
    )


def swap_axes(n=4096):
    x, gain, out = normal((32, 24, 128), BF16), normal(128, BF16), np.zeros(n, BF16)
    want = (wide(x[:, 0]) * wide(gain)).ravel()
    return Launch(library.swap_axes, (4,), [x, gain, out, n], {"B": 1024}, [(out, want)], 4e-3)


def append_cache():
    old, new, out = normal((2, 21, 128), F16), normal((2, 3, 128), F16), np.zeros((2, 24, 128), F16)
    return Launch(
        library.append_cache,
        (6,),
        [old, new, out, 21, 3, out.size],
        {"B": 1024},
        [(out, np.concatenate([old, new], 1))],
    )


def norm_backward(n=4096, rows=16):
    x, dy, w = normal((rows, n), BF16), normal((rows, n), BF16), normal(n, BF16)
    dx, dw, db, scaled = (
        np.zeros((rows, n), BF16),
        np.zeros(n, F32),
        np.zeros(n, F32),
        wide(w) * wide(dy),
    )
    want = scaled - wide(x) * (wide(x) * scaled).mean(1)[:, None] - scaled.mean(1)[:, None]
    return Launch(
        library.norm_backward,
        (1,),
        [x, dy, w, dx, dw, db, n, rows],
        {"B": 4096},
        [(dx, want), (dw, (wide(x) * wide(dy)).sum(0))],
        5e-3,
        {"num_warps": 8},
    )


def cumsum_columns():
    x, out = small((64, 64), F32), np.zeros((64, 64), F32)
    return Launch(
        library.cumsum_columns, (1,), [x, out, 64], {"T": 64, "D": 64}, [(out, x.cumsum(0))]
    )


def gemm_plain(M, BM, BK, transposed, K=1024):
    blocks = -(-M // BM)
    a, b, c = small((blocks * BM, K), BF16), small((K, 128), BF16), np.zeros((M, 128), BF16)
    arguments = [a, b.T.copy() if transposed else b, c, M, 128, K]
    return Launch(
        library.gemm_plain,
        (blocks, 1),
        arguments,
        tile(BM, 128, BK, B_TRANSPOSED=transposed),
        [(c, wide(a[:M]) @ wide(b))],
        4e-3,
        BIG | {"num_warps": 8},
    )


def gemm_interleaved(K=1024):
    a, scales, c = normal((32, K), F16), normal((K // 128, 64), F16), np.zeros((32, 64), F16)
    codes, zeros = rng.integers(0, 16, (K, 64)), rng.integers(0, 16, (K // 128, 64))
    b, offsets = (
        (x.reshape(-1, 8, 8) << 4 * np.arange(8)).sum(2).astype("u4").view("i4")
        for x in (codes, zeros)
    )
    want = wide(a) @ ((codes - zeros.repeat(128, 0)) * wide(scales).repeat(128, 0))
    return Launch(
        library.gemm_interleaved,
        (1, 1),
        [a, b, offsets, scales, c, 32, 64, K],
        tile(32, 64, 32),
        [(c, want)],
        3e-3,
    )


def attention_split(length=500):
    q, out, table = (
        normal((128, 128), BF16),
        np.zeros((128, 128), BF16),
        rng.permutation(16).astype("i4"),
    )
    k, v = normal((16, 16, 32, 8), BF16), normal((16, 128, 32), BF16)
    keys = wide(k[table]).transpose(0, 2, 1, 3).reshape(-1, 128)[:length]
    values = wide(v[table]).transpose(0, 2, 1).reshape(-1, 128)[:length]
    want = softmax_of(wide(q) @ keys.T * np.log(2) / 4) @ values
    return Launch(
        library.attention_split,
        (1,),
        [q, k, v, table, out, length, 0.25],
        {"D": 128, "BM": 128, "PAGE": 32},
        [(out, want)],
        1e-2,
        {"num_warps": 8},
    )


def gemm_i8_scaled(K=1024):
    a, b, c = small((64, K), np.int8), small((K, 128), np.int8), np.zeros((64, 128), BF16)
    left, right = normal(64, F32), normal(128, F32)
    want = wide(a) @ wide(b) * left[:, None] * right
    return Launch(
        library.gemm_i8_scaled,
        (1, 1),
        [a, b, left, right, c, 64, 128, K],
        tile(64, 128, 128),
        [(c, want)],
        4e-3,
    )


def gemm_fp8_wrapped(M=100, K=1024):
    a, b, c = normal((M, K), E4M3), normal((128, K), E4M3), np.zeros((M, 128), BF16)
    left, right = normal((M, K // 128), F32), normal((1, K // 128), F32)
    want = (wide(a) * left.repeat(128, 1)) @ (wide(b) * right.repeat(128, 1)).T
    return Launch(
        library.gemm_fp8_wrapped,
        (2, 1),
        [a, b, left, right, c, M, 128, K],
        tile(64, 128, 128),
        [(c, want)],
        5e-3,
        {"num_warps": 8, "num_stages": 3},
    )


def chunk_backward(V=256):
    v, dout, state, dstate = (
        small(shape, BF16) for shape in [(105, V), (105, V), (2, 64, V), (2, 64, V)]
    )
    dscores, dq, dk = (np.zeros((105, 64), F32) for _ in range(3))
    results = []
    for chunk, rows in enumerate([slice(0, 41), slice(41, 105)]):
        values, grad = wide(v[rows]), wide(dout[rows])
        results += [(dscores[rows, : len(values)], grad @ values.T)]
        results += [
            (dq[rows], grad @ wide(state[chunk]).T),
            (dk[rows], values @ wide(dstate[chunk]).T),
        ]
    arguments = [v, dout, state, dstate, dscores, dq, dk, np.int64([0, 41, 105]), V]
    return Launch(library.chunk_backward, (2,), arguments, {"T": 64, "D": 64, "BV": 64}, results)


def gemm_a_transposed(K=1024):
    a, b, c = small((K, 256), F16), small((K, 256), F16), np.zeros((256, 256), F32)
    return Launch(
        spelled.gemm_a_transposed,
        (1, 1),
        [a, b, c, 256, 256, K],
        tile(256, 256, 32),
        [(c, wide(a).T @ wide(b))],
        0,
        BIG,
    )


def attention_causal(L=512):
    q, k, v, out = *(normal((L, 64), F16) for _ in range(3)), np.zeros((L, 64), F16)
    want = softmax_of(np.where(np.tri(L), wide(q) @ wide(k).T / 2, -np.inf)) @ wide(v)
    return Launch(
        spelled.attention_pointers,
        (L // 128, 1),
        [q, k, v, out, L, 0.5],
        {"D": 64, "BM": 128, "BN": 64, "CAUSAL": True},
        [(out, want)],
        3e-3,
        BIG | {"num_warps": 8},
    )


def _by_name(*makers):
    return {make.__name__: make for make in makers}


#: The launches that the means are taken over.
SUITE = {
    "gemm_f16": partial(gemm, F16, F32),
    "gemm_bf16_bt": partial(gemm, BF16, F32, transposed=True),
    "gemm_i8": partial(gemm, np.int8, np.int32, BK=64),
    "gemm_short": partial(gemm, F16, F32, K=128),
    "gemm_odd_pitch": partial(gemm_pointers, N=250, K=1001),
    **_by_name(
        gemm_pointers,
        gemm_mxfp4,
        attention,
        add,
        softmax,
        rms_norm,
        cumsum,
        transpose,
        quantize_fp8,
    ),
    "gemm_gathered": partial(gemm_rows, "gathered", 112, 64, 32),
    "gemm_clamped": partial(gemm_rows, "clamped", 200, 128, 64),
    "gemm_wrapped": partial(gemm_rows, "wrapped", 100, 64, 64),
    "gemm_decode": partial(gemm_rows, "wrapped", 5, 16, 64),
    "gemm_activated": partial(gemm_blocks, True, 1),
    "gemm_split_k": partial(gemm_blocks, False, 4),
    **_by_name(
        attention_dkdv, attention_paged, gemm_packed, gemm_fp8_blocks, gemm_mxfp8, gemm_int4
    ),
    **_by_name(swap_axes, append_cache, norm_backward, cumsum_columns),
}
#: Each mixes several of the suite's patterns, or spells one in another way.
FURTHER = _by_name(
    gemm_interleaved,
    attention_split,
    gemm_i8_scaled,
    gemm_fp8_wrapped,
    chunk_backward,
    gemm_a_transposed,
    attention_causal,
)
#: The same tiles as in three of the suite's launches, with plain rows.
TWINS = {
    "gemm_clamped_twin": partial(gemm_plain, 200, 128, 64, True),
    "gemm_wrapped_twin": partial(gemm_plain, 100, 64, 64, True),
    "gemm_packed_twin": partial(gemm_plain, 200, 128, 32, False),
}
LAUNCHES = SUITE | FURTHER | TWINS
#: Launches, and the easier ones that they are measured against.
BASELINES = {name.removesuffix("_twin"): name for name in TWINS}
BASELINES["gemm_odd_pitch"] = "gemm_pointers"


def launch_named(name):
    """With the same data, whichever launches were made before it."""
    rng.bit_generator.state = np.random.PCG64(0).state
    return LAUNCHES[name]()
