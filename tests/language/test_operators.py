import itertools
import math

import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from tile_kit import (
    FLOATS,
    INTEGERS,
    LARGE,
    SMALL,
    bfloat16,
    check,
    check_each,
    e4m3,
    e5m2,
    epsilon,
    over_dtypes,
    run,
    sample,
)
from xdsl_xpu.language.extra import libdevice


def pairs(dtype):
    return [(sample(dtype, n), sample(dtype, n, seed=1)) for n in (SMALL, LARGE)]


def shared_by_numpy(x, y):
    return x + y, x - y, x * y, -x, abs(x), x < y, x <= y, x > y, x >= y, x == x, x != y


@over_dtypes([np.int8, np.uint32, np.int64], INTEGERS)
def test_integer_operators(device, dtype):
    bits = 8 * np.dtype(dtype).itemsize

    def both(x, y):
        amount = y & bits - 1
        return *shared_by_numpy(x, y), x & y, x | y, x ^ y, ~x, x << amount, x >> amount

    def kernel(x, y):
        divisor = y >> bits // 2 | 2
        ends = tl.minimum(x, y), tl.maximum(x, y), tl.clamp(x, 3, 100)
        return *both(x, y), x // divisor, x % divisor, *ends

    def reference(x, y):
        divisor = y >> bits // 2 | 2
        rest = np.fmod(x, divisor)
        ends = np.minimum(x, y), np.maximum(x, y), np.clip(x, 3, 100)
        return *both(x, y), (x - rest) // divisor, rest, *ends

    check_each(kernel, pairs(dtype), reference)


@over_dtypes([bfloat16, np.float32], FLOATS)
def test_float_operators(device, dtype):
    cases = pairs(dtype)
    for x, y in cases:
        x[:3], y[1:4] = [np.nan, np.inf, np.nan], [1, np.nan, np.nan]
    wide = np.float64 if dtype is np.float64 else np.float32

    def kernel(x, y):
        ends = tl.minimum(x, y), tl.maximum(x, y), tl.maximum(x, y, tl.PropagateNan.ALL)
        return *shared_by_numpy(x, y), tl.div_rn(x, y), x % y, *ends, tl.clamp(x, -0.5, 0.5)

    def reference(x, y):
        a, b = x.astype(wide), y.astype(wide)
        ends = np.fmin(a, b), np.fmax(a, b), np.maximum(a, b), np.fmin(np.fmax(a, -0.5), 0.5)
        return *shared_by_numpy(x, y), a / b, np.fmod(a, b), *[end.astype(dtype) for end in ends]

    check_each(kernel, cases, reference)


@over_dtypes([np.float16, np.float32], FLOATS)
def test_math(device, dtype):
    def kernel(x, y):
        size = tl.abs(x) + 0.5
        of_any = [f(x) for f in (tl.exp, tl.exp2, tl.sin, tl.cos, tl.erf, tl.floor, tl.ceil)]
        of_positive = [f(size) for f in (tl.log, tl.log2, tl.sqrt, tl.sqrt_rn, tl.rsqrt)]
        return *of_any, *of_positive, x.sigmoid(), tl.fma(x, y, size), tl.fdiv(x, size).to(x.dtype)

    def reference(x, y):
        x, y, size = (each.astype(np.float64) for each in (x, y, abs(x) + dtype(0.5)))
        erf = np.vectorize(math.erf)
        of_any = [f(x) for f in (np.exp, np.exp2, np.sin, np.cos, erf, np.floor, np.ceil)]
        of_positive = [f(size) for f in (np.log, np.log2, np.sqrt, np.sqrt, lambda v: v**-0.5)]
        results = *of_any, *of_positive, 1 / (1 + np.exp(-x)), x * y + size, x / size
        return [each.astype(dtype) for each in results]

    tolerance = epsilon(dtype) * (16 if np.dtype(dtype).itemsize > 2 else 1)
    check_each(kernel, pairs(dtype), reference, rtol=tolerance, atol=tolerance)


def test_libdevice_picks_overloads(device):
    x, n = np.abs(sample(np.float32, 32)) + 0.5, np.arange(32, dtype=np.int32) - 4
    half, double = x.astype(np.float16), x.astype(np.float64)

    def kernel(x, n, half, double):
        powers = libdevice.pow(x, n % 4), libdevice.pow(2.0, x), libdevice.pow(double, x)
        others = libdevice.tanh(half), libdevice.hypot(x, 1), libdevice.isinf(x / n)
        return *powers, *others, libdevice.popc(n), libdevice.llrint(x * 9), libdevice.abs(n)

    powers = (double ** np.fmod(n, 4)).astype(np.float32), 2**x, double**double
    others = np.tanh(half.astype(np.float32)).astype(np.float16), np.hypot(x, 1), n == 0
    bits = np.array([int(each).bit_count() for each in n.view(np.uint32)], np.int32)
    expected = [*powers, *others, bits, np.rint(x * 9).astype(np.int64), abs(n)]
    check(kernel, [x, n, half, double], expected, rtol=1e-5)


@over_dtypes([np.int16, np.float16], [bool, *INTEGERS, *FLOATS, e4m3, e5m2])
def test_casts_to_every_type(device, dtype):
    targets = [bool, *INTEGERS, *FLOATS, e4m3, e5m2]
    names = [tl.int1, tl.int8, tl.uint8, tl.int16, tl.uint16, tl.int32, tl.uint32, tl.int64]
    names += [tl.uint64, tl.float16, tl.bfloat16, tl.float32, tl.float64]
    names += [tl.float8e4nv, tl.float8e5]
    x = (np.arange(256) * 0.4375).astype(dtype)
    expected = [x.astype(np.float64).astype(target) for target in targets]
    check(lambda x: [x.to(name) for name in names], [x], expected)


def test_casts_keep_signs_and_bits(device):
    x = np.array([-1, -128, 127, 0], np.int8)
    signalling = np.array([0x7F80_0001, 0xFFA0_0000, 0x8000_0000, 1], np.uint32)
    halves = np.array([0x7C01, 0xFD00, 0x8000, 1], np.uint16)

    def moved(bits, kind):
        floats = bits.to(kind, bitcast=True)
        return tl.where(bits != 0, floats, 0.0).flip().flip().to(bits.dtype, bitcast=True)

    def kernel(x, signalling, halves):
        widened = x.to(tl.uint32), x.to(tl.uint8).to(tl.int64), x.to(tl.float32), x.to(tl.int1)
        cut = (x.to(tl.float32) * 1.00390625).to(tl.bfloat16, fp_downcast_rounding="rtz")
        return *widened, cut, moved(signalling, tl.float32), moved(halves, tl.float16)

    widened = x.astype(np.uint32), x.view(np.uint8).astype(np.int64), x.astype(np.float32), x != 0
    check(kernel, [x, signalling, halves], [*widened, x.astype(bfloat16), signalling, halves])


def test_broadcasting_and_mixed_types(device):
    column, row = sample(np.int8, 16, 1), sample(np.float16, 32)
    flags, big = sample(bool, 16, 32), sample(np.uint32, 32)

    def kernel(column, row, flags, big):
        chosen = tl.where(flags, column, row), tl.where(flags, 1, 0.5)
        return column + row, *chosen, flags + 1, column < 300, big + column, tl.umulhi(big, big)

    chosen = np.where(flags, column, row), np.where(flags, 1, 0.5).astype(np.float32)
    high = (big.astype(np.uint64) ** 2 >> 32).astype(np.uint32)
    rest = flags + np.int32(1), np.ones((16, 1), bool), big + column.astype(np.uint32), high
    check(kernel, [column, row, flags, big], [column + row, *chosen, *rest])


PROMOTIONS = [
    (tl.int8, tl.int32, tl.int32),
    (tl.int32, tl.uint32, tl.uint32),
    (tl.uint32, tl.int64, tl.int64),
    (tl.int1, tl.int8, tl.int8),
    (tl.int64, tl.float16, tl.float16),
    (tl.int8, tl.bfloat16, tl.float32),
    (tl.float16, tl.bfloat16, tl.float16),
    (tl.float8e5, tl.float8e4nv, tl.float16),
    (tl.float32, tl.float64, tl.float64),
    (tl.uint8, 1, tl.uint8),
    (tl.int1, 1, tl.int32),
    (tl.int64, 1.0, tl.float32),
    (tl.int8, 1e300, tl.float64),
    (tl.bfloat16, 1.0, tl.bfloat16),
]


@pytest.mark.devices("interpret")
def test_promotion_is_tritons(device):
    def kernel():
        for *given, result in PROMOTIONS:
            values = [tl.zeros((), each) if isinstance(each, tl.dtype) else each for each in given]
            for x, y in itertools.permutations(values):
                assert (x * y).dtype == result, given
                assert (x / y).dtype == (result if result == tl.float64 else tl.float32), given
        return [tl.to_tensor(n) for n in (True, -(2**31), 2**31, 2**32, 2**63, 0.5)]

    expected = [True, np.int32(-(2**31)), np.uint32(2**31), np.int64(2**32), np.uint64(2**63)]
    check(kernel, [], [*expected, np.float32(0.5)])


def philox(counter, key, multipliers, steps, bits):
    """The generator as Salmon et al. define it, on Python integers."""
    for _ in range(10):
        (high0, low0), (high1, low1) = (
            divmod(word * multiplier, 1 << bits)
            for word, multiplier in zip(counter[::2], multipliers, strict=True)
        )
        counter = high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0
        key = [(word + step) % (1 << bits) for word, step in zip(key, steps, strict=True)]
    return counter


def philox32(counter, key):
    return philox(counter, key, (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85), 32)


def test_the_reference_philox_gives_the_published_vector():
    assert philox32((0, 0, 0, 0), (0, 0)) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)


def test_random_streams(device):
    seed, offsets = 0x1234_5678_9ABC, np.arange(128) * 0x0800_0001
    key = seed % 2**32, seed >> 32
    words = np.array([philox32((n % 2**32, n >> 32, 0, 0), key) for n in offsets.tolist()]).T
    signed = words.astype(np.uint32).view(np.int32)
    uniform = np.maximum(signed, ~signed).astype(np.float32) * np.float32(4.6566127342e-10)
    radius, angle = np.sqrt(-2 * np.log(uniform[::2])), 2 * np.pi * uniform[1::2]
    normal = [radius[n] * f(angle[n]) for n in (0, 1) for f in (np.cos, np.sin)]

    def kernel(seed, offsets):
        firsts = [f(seed, offsets) for f in (tl.randint, tl.rand, tl.randn)]
        return (
            *tl.randint4x(seed, offsets),
            *tl.rand4x(seed, offsets),
            *tl.randn4x(seed, offsets),
            *firsts,
        )

    exact = [*words.astype(np.uint32), *uniform]
    expected = [*exact, *normal, exact[0], uniform[0], normal[0]]
    results = run(kernel, [np.int64(seed), offsets], expected)
    np.testing.assert_array_equal(results[:8], exact)
    np.testing.assert_allclose(results, expected, atol=1e-5)


def test_philox_of_64_bits_is_numpys(device):
    expected = np.random.Philox(key=77, counter=0).random_raw(32).reshape(8, 4).T
    signed = expected[0].view(np.int64)
    uniform = np.maximum(signed, ~signed).astype(np.float32) * np.float32(1.0842020432385337e-19)

    def kernel(n):
        words = tl.philox(77, n, 0, 0, 0)
        return *words, tl.philox_impl(n, 0, 0, 0, 77, 0)[0], tl.uint_to_uniform_float(words[0])

    check(kernel, [np.arange(1, 9, dtype=np.uint64)], [*expected, expected[0], uniform])


@triton.jit
def collatz_steps(n, limit):
    steps = 0
    while n != 1 and steps < limit:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    if steps == limit:
        return -1, n
    return steps, n


def test_map_elementwise(device):
    def reference(n):
        path = [n]
        while path[-1] != 1 and len(path) <= 20:
            path.append(3 * path[-1] + 1 if path[-1] % 2 else path[-1] // 2)
        return len(path) - 1 if len(path) <= 20 else -1, path[-1]

    def kernel(x):
        swapped = tl.map_elementwise(lambda a, b: (a + 1, b + 1), x, pack=2)
        return *tl.map_elementwise(collatz_steps, x, 20), *swapped

    x = np.arange(1, 257, dtype=np.int32)
    check(kernel, [x], [*np.array([reference(n) for n in x.tolist()], np.int32).T, x + 1])


def declared_by_a_library(x):
    overloads = {(tl.float32,): ("__nv_tanhf", tl.float32)}
    return tl.core.extern_elementwise("", "", [x], overloads, is_pure=True)


def test_other_spellings(device):
    def kernel(x, n):
        named = tl.sub(tl.mul(tl.add(n, 1), n), 2), tl.cast(n, tl.int8), n.abs().cdiv(3)
        logical = (n > 0).logical_and(n & 1), (n > 0).logical_or(n & 1), tl.view(n, 4, 8).ravel()
        tanhs = [each.libdevice.tanh(x) for each in (tl.extra, tl.extra.cuda, tl.extra.intel)]
        return *named, *logical, *tanhs, tl.math.tanh(x), declared_by_a_library(x)

    x, n = sample(np.float32, 32), np.arange(-16, 16, dtype=np.int32)
    named = (n + 1) * n - 2, n.astype(np.int8), -(-abs(n) // 3)
    logical = np.logical_and(n > 0, n & 1), np.logical_or(n > 0, n & 1), n
    check(kernel, [x, n], [*named, *logical, *[np.tanh(x)] * 5], rtol=1e-6)


def test_a_number_shifts_right_in_the_type_of_the_amount(device):
    n = np.arange(8)

    def kernel(byte, half, signed):
        return 200 >> byte, 0x8001 >> half, -128 >> signed

    amounts = n.astype(np.uint8), n.astype(np.uint16), n.astype(np.int8)
    check(kernel, amounts, kernel(*amounts))
