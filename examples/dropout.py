"""Dropout that stores no mask: the same seed draws the same numbers in the backward pass."""

import numpy as np
import xdsl_xpu as triton
import xdsl_xpu.language as tl


@triton.jit(do_not_specialize=["seed"])  # one binary serves every seed
def dropout_kernel(x, out, n, rate, seed, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    kept = (i < n) & (tl.rand(seed, i) >= rate)
    tl.store(out + i, tl.load(x + i, mask=kept, other=0.0) / (1 - rate), mask=i < n)


def dropout(x, rate, seed):
    """Called on the gradient with the same seed, it is its own backward pass."""
    out = np.empty_like(x)
    dropout_kernel[(triton.cdiv(x.size, 512),)](x, out, x.size, rate, seed, BLOCK=512)
    return out


def main():
    x, gradient = np.random.default_rng(0).uniform(1, 2, (2, 20_000)).astype(np.float32)
    y = dropout(x, 0.25, seed=7)
    kept = y != 0
    np.testing.assert_allclose(y[kept], x[kept] / 0.75, rtol=1e-6)
    np.testing.assert_allclose(dropout(gradient, 0.25, seed=7), gradient * kept / 0.75, rtol=1e-6)
    np.testing.assert_allclose(kept.mean(), 0.75, atol=0.01)
    in_both = kept & (dropout(x, 0.25, seed=8) != 0)
    np.testing.assert_allclose(in_both.mean(), 0.75**2, atol=0.01)
    print(f"dropped {1 - kept.mean():.1%} of {x.size} values on {triton.get_device().name}")


if __name__ == "__main__":
    main()
