"""What the tests' scripts run under the driver."""

import numpy as np
import xdsl_xpu as xpu
import xdsl_xpu.language as tl


@xpu.jit
def matmul(a, b, c, M, N, K, B: tl.constexpr):
    rows, columns = tl.program_id(0) * B + tl.arange(0, B), tl.program_id(1) * B + tl.arange(0, B)
    total = tl.zeros((B, B), tl.float32)
    for start in range(0, K, 32):
        ks = start + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * K + ks, (rows[:, None] < M) & (ks < K), 0.0)
        right = tl.load(b + ks[:, None] * N + columns, (ks[:, None] < K) & (columns < N), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * N + columns, total, (rows[:, None] < M) & (columns < N))


@xpu.jit
def softmax(x, out, n, B: tl.constexpr):
    i = tl.arange(0, B)
    row = tl.load(x + tl.program_id(0) * n + i, i < n, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + tl.program_id(0) * n + i, powers / tl.sum(powers), i < n)


@xpu.jit
def add(x, y, out, B: tl.constexpr = 16):
    i = tl.arange(0, B)
    tl.store(out + i, tl.load(x + i) + tl.load(y + i))


def check_matmul():
    random, (m, n, k) = np.random.default_rng(0), (40, 48, 80)
    a, b = (random.integers(-8, 8, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    kernel = matmul[(2, 2)](a, b, c := np.zeros((m, n), np.float32), m, n, k, 32)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    return kernel


def check_softmax():
    x = np.random.default_rng(0).normal(size=(3, 100)).astype(np.float32)
    kernel = softmax[(3,)](x, out := np.zeros_like(x), 100, 128)
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    return kernel


def check_add(dtype):
    x = np.arange(16, dtype=dtype) / 3
    add[(1,)](x, xpu.to_device(x), out := np.zeros_like(x))
    np.testing.assert_array_equal(out, x + x)
