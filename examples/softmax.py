"""Softmax of each row in one pass over memory: a program holds its whole row as a tile."""

import numpy as np
import xdsl_xpu as triton
import xdsl_xpu.language as tl


@triton.jit
def softmax_kernel(x, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0).to(tl.int64) * width + columns
    # Padding with -inf leaves both the maximum and the sum as they are.
    row = tl.load(x + at, mask=columns < width, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + at, weights / tl.sum(weights), mask=columns < width)


def softmax(x):
    (rows, width), out = x.shape, np.empty_like(x)
    softmax_kernel[(rows,)](x, out, width, BLOCK=triton.next_power_of_2(width))
    return out


def main():
    x = 10 * np.random.default_rng(0).standard_normal((50, 700), np.float32)
    weights = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(softmax(x), weights / weights.sum(1, keepdims=True), rtol=1e-4)
    print(f"softmax of {len(x)} rows matches NumPy on {triton.get_device().name}")


if __name__ == "__main__":
    main()
