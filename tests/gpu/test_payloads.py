"""Block messages that share a payload still go each to its own place."""

import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl


@xpu.jit
def two_speeds(a, b, c, K, trips):
    """Two loads of one surface start at one corner and move apart. Only odd trips store."""
    rows, ks = tl.arange(0, 16), tl.arange(0, 16)
    left = tl.load(a + rows[:, None] * K + ks[None, :])
    for n in range(trips):
        slow = tl.load(b + rows[None, :] * K + n * 16 + ks[:, None])
        quick = tl.load(b + rows[None, :] * K + n * 32 + ks[:, None])
        both = tl.dot(left, quick, 2 * tl.dot(left, slow))
        if n % 2:
            tl.store(c + rows[:, None] * K + n * 16 + ks[None, :], both)


@pytest.mark.devices("simulate:pvc", "simulate:bmg")
def test_payloads_in_a_loop(device):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-3, 4, (2, 16, 192)).astype(np.float16)
    c, want = np.zeros((2, 16, 192), np.float32)
    kernel = two_speeds[1,](a, b, c, 192, 6, num_warps=1)
    for n in (1, 3, 5):
        right = 2 * b[:, 16 * n :][:, :16] + b[:, 32 * n :][:, :16]
        want[:, 16 * n :][:, :16] = a[:, :16].astype("f4") @ right.T.astype("f4")
    np.testing.assert_array_equal(c, want)
    assert b"block_read_ap_transpose" in kernel.kernel and b"block_write_ap" in kernel.kernel


@xpu.jit
def product(a, b, c, K):
    rows, ks = tl.arange(0, 32), tl.arange(0, 32)
    total = tl.zeros((32, 32), tl.float32)
    for k in range(0, K, 32):
        x = tl.load(a + rows[:, None] * 96 + k + ks[None, :])
        total += tl.dot(x, tl.load(b + (k + ks)[:, None] * 32 + rows[None, :]))
    tl.store(c + rows[:, None] * 32 + rows[None, :], total)


@pytest.mark.devices("simulate:pvc")
def test_a_peeled_first_iteration_may_be_the_only_one_or_none(device):
    rng, found = np.random.default_rng(0), {}
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in [(32, 96), (96, 32)])
    for K in (96, 32, 0):
        found[K] = product[1,](a, b, c := np.ones((32, 32), np.float32), K, num_warps=1)
        np.testing.assert_array_equal(c, a[:, :K].astype("f4") @ b[:K].astype("f4"))
    assert found[96] is found[32] and found[96].asm["spirv"].count("MultiplyAccumulate") == 2 * 16


def test_a_whole_kernel_keeps_to_the_specification():
    types = dict(zip(two_speeds.arg_names, ["*fp16", "*fp16", "*fp32", "i32", "i32"], strict=True))
    spirv = xpu.compile(xpu.compiler.ASTSource(two_speeds, types), "pvc", {"num_warps": 1}).kernel
    assert b"SPV_INTEL_2d_block_io" in spirv and b"__builtin_IB" not in spirv
