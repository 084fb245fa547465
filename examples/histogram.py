"""Counts values into bins: each program counts its own block, then adds its counts atomically."""

import numpy as np
import xdsl_xpu as triton
import xdsl_xpu.language as tl


@triton.jit
def histogram(values, counts, n, BINS: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < n
    found = tl.histogram(tl.load(values + offsets, inside), BINS, inside)
    tl.atomic_add(counts + tl.arange(0, BINS), found, found > 0, sem="relaxed")


def main():
    BINS, BLOCK = 64, 1024
    values = np.random.default_rng(0).binomial(BINS - 1, 0.3, 100_000).astype(np.int32)
    counts = np.zeros(BINS, np.int32)
    histogram[(triton.cdiv(values.size, BLOCK),)](values, counts, values.size, BINS, BLOCK)
    np.testing.assert_array_equal(counts, np.bincount(values, minlength=BINS))
    print(f"The fullest bin is {counts.argmax()}, with {counts.max()} of {counts.sum()} values.")


if __name__ == "__main__":
    main()
