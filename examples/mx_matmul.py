"""Multiplies an MXFP4 matrix by an MXFP8 one with `tl.dot_scaled`."""

import numpy as np
import xdsl_xpu as triton
import xdsl_xpu.language as tl


@triton.jit
def mx_matmul(a, a_scales, b, b_scales, c, N, K, BLOCK: tl.constexpr):
    """`a` is e2m1, two to a byte, and `b` is e4m3. BLOCK divides every size."""
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(0, K, BLOCK):
        x = tl.load(a + rows * (K // 2) + k // 2 + tl.arange(0, BLOCK // 2))
        y = tl.load(b + (k + tl.arange(0, BLOCK))[:, None] * N + columns)
        # Each 32 values along K share a scale. Both sides keep their scales with K last.
        groups = k // 32 + tl.arange(0, BLOCK // 32)
        x_scales = tl.load(a_scales + rows * (K // 32) + groups)
        y_scales = tl.load(b_scales + columns[:, None] * (K // 32) + groups)
        total = tl.dot_scaled(x, x_scales, "e2m1", y, y_scales, "e4m3", total)
    tl.store(c + rows * N + columns, total)


def main():
    M, N, K, BLOCK = 128, 128, 256, 64
    random = np.random.default_rng(0)
    a, b = random.normal(size=(M, K)), random.normal(size=(K, N))
    a_mx = triton.quantize_mx(a, "e2m1")
    b_mx = triton.quantize_mx(b, "e4m3", axis=0)
    c = np.empty((M, N), np.float32)
    mx_matmul[(M // BLOCK, N // BLOCK)](*a_mx, *b_mx, c, N, K, BLOCK)

    expected = triton.dequantize_mx(*a_mx, "e2m1") @ triton.dequantize_mx(*b_mx, "e4m3", axis=0)
    np.testing.assert_allclose(c, expected, atol=1e-3)
    loss = np.linalg.norm(c - a @ b) / np.linalg.norm(a @ b)
    print(f"The product of the quantized matrices is right. Quantizing changed it by {loss:.0%}.")


if __name__ == "__main__":
    main()
