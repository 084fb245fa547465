"""Attention that never stores the matrix of scores (Dao et al., 2022).

A program takes a block of queries and walks over the keys. It keeps each query's highest score so
far, and rescales its sums whenever that rises.
"""

import math

import numpy as np
import xdsl_xpu as triton
import xdsl_xpu.language as tl


@triton.jit
def head_of(array, length, ROWS: tl.constexpr, D: tl.constexpr):
    """This program's [length, D] matrix. Rows past the end load as zero, and are not stored."""
    start = array + tl.program_id(1).to(tl.int64) * length * D
    return tl.make_tensor_descriptor(start, (length, D), (D, 1), (ROWS, D))


@triton.jit
def attention_kernel(
    q, k, v, out, length, CAUSAL: tl.constexpr, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    first = tl.program_id(0) * BM
    queries = head_of(q, length, BM, D).load((first, 0))
    keys, values = head_of(k, length, BN, D), head_of(v, length, BN, D)
    rows = first + tl.arange(0, BM)[:, None]

    highest = tl.full((BM,), -math.inf, tl.float32)
    total = tl.zeros((BM,), tl.float32)
    mixed = tl.zeros((BM, D), tl.float32)
    for start in range(0, min(first + BM, length) if CAUSAL else length, BN):
        columns = start + tl.arange(0, BN)[None, :]
        scores = tl.dot(queries, keys.load((start, 0)).T) * (math.log2(math.e) / D**0.5)
        scores = tl.where(columns <= rows if CAUSAL else columns < length, scores, -math.inf)
        previous, highest = highest, tl.maximum(highest, tl.max(scores, 1))
        weights, shrink = tl.exp2(scores - highest[:, None]), tl.exp2(previous - highest)
        total = total * shrink + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(values.dtype), values.load((start, 0)), mixed * shrink[:, None])
    head_of(out, length, BM, D).store((first, 0), mixed / total[:, None])


def attention(q, k, v, causal=False):
    """The arrays are [heads, length, D], and D is a power of two."""
    (heads, length, D), out = q.shape, np.empty_like(q)
    grid = triton.cdiv(length, 64), heads
    attention_kernel[grid](q, k, v, out, length, CAUSAL=causal, D=D, BM=64, BN=32)
    return out


def reference(q, k, v, causal):
    weights = np.exp(q.astype(np.float64) @ k.swapaxes(1, 2) / math.sqrt(q.shape[2]))
    weights = np.tril(weights) if causal else weights
    return weights / weights.sum(2, keepdims=True) @ v


def main():
    q, k, v = np.random.default_rng(0).standard_normal((3, 2, 100, 32)).astype(np.float16)
    for causal in (False, True):
        np.testing.assert_allclose(
            attention(q, k, v, causal), reference(q, k, v, causal), atol=2e-3
        )
    print(f"full and causal attention match NumPy on {triton.get_device().name}")


if __name__ == "__main__":
    main()
