"""Multiplies two f16 matrices, checks the result against NumPy, and names the device."""

import numpy as np
import xdsl_xpu as triton
import xdsl_xpu.language as tl


@triton.jit
def matmul_kernel(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    cols = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        ks = start + tl.arange(0, BK)
        x = tl.load(a + rows * K + ks[None, :], mask=(rows < M) & (ks[None, :] < K), other=0.0)
        y = tl.load(b + ks[:, None] * N + cols, mask=(ks[:, None] < K) & (cols < N), other=0.0)
        total = tl.dot(x, y, total)
    tl.store(c + rows * N + cols, total, mask=(rows < M) & (cols < N))


def matmul(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = np.empty((M, N), np.float32)
    grid = triton.cdiv(M, 64), triton.cdiv(N, 64)
    matmul_kernel[grid](a, b, c, M, N, K, BM=64, BN=64, BK=32)
    return c


def main():
    random = np.random.default_rng(0)
    a = random.standard_normal((200, 144)).astype(np.float16)
    b = random.standard_normal((144, 176)).astype(np.float16)
    c, expected = matmul(a, b), a.astype(np.float64) @ b.astype(np.float64)
    np.testing.assert_allclose(c, expected, rtol=1e-4, atol=1e-4)
    device = triton.get_device()
    print(f"200x144 @ 144x176 matches NumPy (largest error {np.abs(c - expected).max():.1e})")
    print(f"ran on {device.name}: {device.description}")


if __name__ == "__main__":
    main()
