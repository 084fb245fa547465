"""The simulator against NumPy, on code that Intel's compiler makes from OpenCL C."""

import numpy as np
import pytest
from opencl_kit import runner
from xdsl_xpu.core.targets import TARGETS
from xdsl_xpu.simulator import LocalMemory

SOURCE = r"""
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define I get_global_id(0)

kernel void integers(global int *x, global int *y, global long *out) {
    int a = x[I], b = y[I];
    long wide = (long)a * b, results[] = {
        a / b, a % b, (uint)~a / (uint)b, mul_hi(a, b), mul_hi((uint)a, (uint)b), clz(a), ctz(a),
        popcount(a), rotate(a, b), add_sat(a, b), hadd(a, b), abs_diff(a, b), (a >> 7) & 0x1FF,
        wide, wide * wide, wide / (b | 1), (ulong)wide >> (b & 63), convert_uchar_sat(a >> 22)};
    for (int k = 0; k < 18; k++) out[k * get_global_size(0) + I] = results[k];
}

kernel void rounding(global float *x, global float *y, global float *out) {
    float a = x[I], b = y[I];
    float results[] = {
        a / b, sqrt(fabs(a)), fma(a, b, a), convert_half_rtz(a), convert_half_rtp(a), (half)a,
        convert_int_sat_rte(a), convert_float_rtn(as_int(b)), fmin(a, b), floor(a)};
    for (int k = 0; k < 10; k++) out[k * get_global_size(0) + I] = results[k];
}

kernel void library(global float *x, global float *out) {
    float a = x[I];
    vstore4((float4)(sin(a), log(fabs(a)), atan(a), pow(fabs(a), 0.3f)), I, out);
}

__attribute__((noinline)) int next(int n) { return n & 1 ? 3 * n + 1 : n / 2; }

kernel void collatz(global int *steps, int most) {
    int count = 0;
    for (int n = I + 1; n != 1; n = next(n))
        if (++count == most) { count = -1; break; }
    steps[I] = count;
}

kernel void sorted(global short *rows) {
    short own[24];
    for (int k = 0; k < 24; k++) {
        int at = k;
        for (short x = own[k] = rows[24 * I + k]; at && own[at - 1] > x; own[--at] = x)
            own[at] = own[at - 1];
    }
    for (int k = 0; k < 24; k++) rows[24 * I + k] = own[k];
}

kernel void collectives(global int *x, global int *sums, global int *counts, local int *bins) {
    int own = get_local_id(0);
    if (own < 8) bins[own] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(bins + (x[I] & 7));
    sums[I] = work_group_scan_inclusive_add(x[I]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (own < 8) atomic_add(counts + own, bins[own]);
}

kernel void bytes(global char4 *x, global uchar4 *y, global int *sums) {
    int4 a = convert_int4(x[I]), b = convert_int4(y[I]);
    sums[I] += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}

__attribute__((intel_reqd_sub_group_size(16))) kernel void votes(global int *x) {
    int odd = sub_group_ballot(x[I] & 1).x;
    if (x[I] > 5) x[I] = odd + sub_group_non_uniform_reduce_add(x[I]);
}

kernel void prints(long n) { printf("%s %d: %ld %.2f\n", "item", (int)I, n, 0.5f * I); }

#ifdef __opencl_c_fp64
kernel void doubles(global double *x, global double *y, global double *out) {
    double a = x[I], b = y[I];
    vstore4((double4)(a / b, sqrt(fabs(a)), (float)a, exp(fmod(a, 9.0))), I, out);
}
#endif
"""
rng = np.random.default_rng(0)
GPUS = [name for name, target in TARGETS.items() if target.is_gpu]


@pytest.fixture(
    params=[pytest.param(name, marks=() if name == "bmg" else pytest.mark.wide) for name in GPUS]
)
def target(request, ocloc):
    return request.param


@pytest.fixture
def run(target):
    return runner(SOURCE, target, "-cl-fp32-correctly-rounded-divide-sqrt")


def wrapped(n, bits):
    return (n + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def toward_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def test_integers(run):
    x, y = (rng.integers(-(2**31), 2**31, 120) >> rng.integers(0, 31, 120) for _ in range(2))
    x, y, out = np.int32(x), np.int32(np.where(y, y, 5)), np.zeros((18, 120), np.int64)
    run("integers", 3, 40, x, y, out)
    for a, b, found in zip(x.tolist(), y.tolist(), out.T.tolist(), strict=True):
        ua, ub, turn = a % 2**32, b % 2**32, b % 32
        assert found == [
            *(
                toward_zero(a, b),
                a - b * toward_zero(a, b),
                (~a % 2**32) // ub,
                a * b >> 32,
                ua * ub >> 32,
            ),
            *(32 - ua.bit_length(), (ua & -ua).bit_length() - 1 if a else 32, ua.bit_count()),
            *(wrapped(ua << turn | ua >> 32 - turn, 32), max(min(a + b, 2**31 - 1), -(2**31))),
            *(a + b >> 1, abs(a - b), a >> 7 & 0x1FF, a * b, wrapped((a * b) ** 2, 64)),
            *(toward_zero(a * b, b | 1), wrapped(a * b % 2**64 >> b % 64, 64)),
            max(min(a >> 22, 255), 0),
        ]


def directed(exact, dtype, direction):
    """Rounds toward `direction`, which is an infinity or zero."""
    nearest = exact.astype(dtype)
    passed = np.sign(nearest - exact) * np.sign(direction - exact) < 0
    return np.where(passed, np.nextafter(nearest, dtype(direction)), nearest)


def test_floats_are_rounded_once_in_each_mode(run):
    x, y = np.float32(rng.standard_normal((2, 256)) * 2.0 ** rng.integers(-20, 12, (2, 256)))
    out, a, b = np.zeros((10, 256), np.float32), np.float64(x), np.float64(y)
    run("rounding", 2, 128, x, y, out)
    expected = [
        *(x / y, np.sqrt(abs(x)), np.float32(np.longdouble(a) * b + a)),
        *(directed(a, np.float16, 0), directed(a, np.float16, np.inf), np.float16(x), np.rint(x)),
        *(directed(np.float64(y.view(np.int32)), np.float32, -np.inf), np.fmin(x, y), np.floor(x)),
    ]
    np.testing.assert_array_equal(out, expected)


def test_the_math_library(run):
    x = np.float32(rng.standard_normal(64) * 10.0 ** rng.integers(-3, 9, 64))
    out, a = np.zeros((64, 4), np.float32), np.float64(x)
    run("library", 1, 64, x, out)
    expected = [np.sin(a), np.log(abs(a)), np.arctan(a), abs(a) ** np.float64(np.float32(0.3))]
    np.testing.assert_allclose(out.T, expected, rtol=16 * 2**-23)


def test_doubles(run, target):
    if not TARGETS[target].has("f64"):
        pytest.skip(f"{target} has no f64")
    x, y = rng.standard_normal((2, 128)) * 2.0 ** rng.integers(-100, 100, (2, 128))
    out = np.zeros((128, 4))
    run("doubles", 1, 128, x, y, out)
    np.testing.assert_array_equal(out.T[:3], [x / y, np.sqrt(abs(x)), np.float32(x)])
    np.testing.assert_allclose(out.T[3], np.exp(np.fmod(x, 9)), rtol=4 * 2**-52)


def test_channels_that_diverge_in_a_loop_with_a_call(run):
    def steps_from(n, count=0):
        return count if n == 1 else steps_from(3 * n + 1 if n & 1 else n // 2, count + 1)

    steps = np.zeros(100, np.int32)
    run("collatz", 2, 50, steps, np.int32(60))
    assert steps.tolist() == [k if (k := steps_from(n)) < 60 else -1 for n in range(1, 101)]


def test_a_private_array_with_computed_indices(run):
    rows = rng.integers(-999, 999, (48, 24), np.int16)
    expected = np.sort(rows)
    run("sorted", 1, 48, rows)
    np.testing.assert_array_equal(rows, expected)


def test_local_memory_barriers_and_atomics(run):
    x, sums = rng.integers(0, 99, (2, 3, 96), np.int32)
    counts = np.zeros(8, np.int32)
    run("collectives", 3, 96, x, sums, counts, LocalMemory(32))
    np.testing.assert_array_equal(sums, x.cumsum(1))
    np.testing.assert_array_equal(counts, np.bincount(x.ravel() & 7))


def test_a_dot_of_four_bytes(run):
    x, y = rng.integers(-128, 128, (64, 4), np.int8), rng.integers(0, 256, (64, 4), np.uint8)
    run("bytes", 1, 64, x, y, sums := np.arange(64, dtype=np.int32))
    np.testing.assert_array_equal(sums, np.arange(64) + (np.int32(x) * y).sum(1))


def test_votes_of_some_channels_of_a_partial_thread(run):
    x = np.arange(13, dtype=np.int32) * 5 % 13
    voting = x > 5
    expected = np.where(voting, ((x & 1) << np.arange(13)).sum() + x[voting].sum(), x)
    run("votes", 1, 13, x)
    np.testing.assert_array_equal(x, expected)


def test_printf(run):
    printed = run("prints", 1, 2, np.int64(-(2**40))).printed
    assert printed == f"item 0: {-(2**40)} 0.00\nitem 1: {-(2**40)} 0.50\n"
