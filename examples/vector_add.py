"""The smallest useful kernel: each program adds one block of two vectors."""

import numpy as np
import xdsl_xpu as triton
import xdsl_xpu.language as tl


@triton.jit
def add_kernel(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n  # the last block hangs over the end
    tl.store(out + i, tl.load(x + i, mask=inside) + tl.load(y + i, mask=inside), mask=inside)


def add(x, y):
    out = np.empty_like(x)
    add_kernel[(triton.cdiv(x.size, 1024),)](x, y, out, x.size, BLOCK=1024)
    return out


def main():
    x, y = np.random.default_rng(0).standard_normal((2, 100_003), np.float32)
    np.testing.assert_array_equal(add(x, y), x + y)
    print(f"{x.size} sums match NumPy on {triton.get_device().name}")


if __name__ == "__main__":
    main()
