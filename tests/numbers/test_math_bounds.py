"""Math functions and narrow arithmetic stay within the bounds of docs/numbers.md."""

import itertools
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from xdsl_xpu.core.errors import UnsupportedError
from xdsl_xpu.core.libdevice import FUNCTIONS
from xdsl_xpu.language.extra import libdevice

BLOCK = 64
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, np.inf, -np.inf, np.nan]
DTYPES = {"fp32": "f4", "fp64": "f8", "i32": "i4", "u32": "u4", "i64": "i8", "u64": "u8"}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def documented_bounds():
    manual = (Path(__file__).parents[2] / "docs" / "numbers.md").read_text()
    rows = re.findall(r"^\| (`.*?) \| ([\d.]+) ulp", manual, re.MULTILINE)
    return {name: float(ulp) for names, ulp in rows for name in re.findall(r"`(\w+)`", names)}


BOUNDS = documented_bounds()


def assert_within(found, exact, ulp, what, floor=0.0):
    rounded = exact.astype(found.dtype)
    same = (found == rounded) | (np.isnan(found) & np.isnan(rounded))
    error = np.abs(found.astype(np.float64) - exact)
    wrong = ~(same | (error <= ulp * np.spacing(np.abs(rounded)).astype(np.float64) + floor))
    assert not wrong.any(), f"{what}: {found[wrong][:4]} instead of {exact[wrong][:4]}"


def any_f32(seed, count=1 << 16):
    return np.random.default_rng(seed).integers(0, 1 << 32, count, np.uint32).view(np.float32)


def with_special_pairs(x, y):
    pairs = np.array(list(itertools.product(SPECIAL, repeat=2)))
    x[: len(pairs)], y[: len(pairs)] = pairs.T
    return x, y


@triton.jit
def apply(x, y, outputs, FUNCTION: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    results = FUNCTION(tl.load(x + offsets), tl.load(y + offsets))
    for n in tl.static_range(len(outputs)):
        tl.store(outputs[n] + offsets, results[n])


def results_of(function, x, y, count):
    outputs = tuple(np.zeros_like(x) for _ in range(count))
    apply[(x.size // BLOCK,)](x, y, outputs, function, BLOCK, num_warps=1)
    return outputs


def test_exponentials(device):
    @triton.jit
    def function(x, y):
        return tl.exp(x), tl.exp2(y)

    x, y = (np.linspace(-reach, reach, 1 << 18, dtype=np.float32) for reach in (110, 160))
    x, y = with_special_pairs(np.append(x, any_f32(0)), np.append(y, any_f32(1)))
    natural, binary = results_of(function, x, y, 2)
    growth = 0 if device == "cpu" else 1.5 * np.abs(np.nan_to_num(x)).clip(0, 110)
    assert_within(natural, np.exp(x.astype(float)), BOUNDS["exp"] + growth, "exp", 2.0**-125)
    assert_within(binary, np.exp2(y.astype(float)), BOUNDS["exp2"], "exp2", 2.0**-125)
    assert (natural[x == 0] == 1).all() and (natural[x == -np.inf] == 0).all()
    np.testing.assert_array_equal(binary[np.isin(y, [0, 1, -1])], 2 ** y[np.isin(y, [0, 1, -1])])


@pytest.mark.devices("interpret", "cpu", "simulate:pvc", "simulate:dg2")
def test_precise_division_and_root_are_correctly_rounded(device):
    @triton.jit
    def function(x, y):
        return tl.div_rn(x, y), tl.sqrt_rn(x)

    x, y = with_special_pairs(any_f32(0), any_f32(1))
    # Quotients that are subnormal, many of them ties, and exact squares.
    x[128:1152], y[128:1152] = np.arange(1024) * 2.0**-149, np.resize([2, 4, 3, 2048], 1024)
    x[2048:4096] = np.arange(2048) ** 2
    quotient, root = results_of(function, x, y, 2)
    np.testing.assert_array_equal(quotient, x / y)
    np.testing.assert_array_equal(root, np.sqrt(x))


def test_fused_and_unfused_sums_round_as_they_promise(device):
    @triton.jit
    def function(x, z):
        unfused = libdevice.add_rn(libdevice.mul_rn(x, x), z)
        return tl.fma(x, x, z), libdevice.fma(x, x, z), libdevice.fma_rn(x, x, z), unfused

    # The square is halfway between two f32 values, and the first addend is too small for an f64.
    x, low = np.full(BLOCK, 1 + 2**-12, np.float32), 1 + 2**-11
    *fused, unfused = results_of(function, x, np.resize(np.float32([2**-60, -low]), BLOCK), 4)
    assert [found[:2].tolist() for found in fused] == [[low + 2**-23, 2**-24]] * 3
    assert unfused[:2].tolist() == [low, 0]


@pytest.mark.parametrize("block", [BLOCK, 256])  # a long row is scaled behind a branch
def test_division_by_one_value_keeps_its_range(device, block):
    @triton.jit
    def kernel(x, divisors, out, BLOCK: tl.constexpr):
        offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + offsets, tl.load(x + offsets) / tl.load(divisors + tl.program_id(0)))

    x, divisors = any_f32(0).reshape(-1, block), any_f32(1, (1 << 16) // block)
    x[:, : len(SPECIAL)], divisors[:12] = SPECIAL, [*SPECIAL, 1e-45, 1e-40, 3e38]
    out = np.zeros_like(x)
    kernel[(len(x),)](x, divisors, out, block, num_warps=1)
    assert_within(out, x.astype(float) / divisors[:, None], 2.5, "division", 2.0**-149)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_arithmetic_rounds_once(device, dtype):
    @triton.jit
    def function(x, y):
        keep: tl.constexpr = tl.PropagateNan.ALL
        return (
            *(x + y, x - y, x * y, x % y, tl.abs(x), tl.where(x < y, x, y)),
            *(tl.minimum(x, y, keep), tl.maximum(x, y, keep), tl.minimum(x, y), tl.maximum(x, y)),
            *(tl.clamp(x, -1.0, 2.0, keep), tl.clamp(x, -1.0, 2.0)),
        )

    random = np.random.default_rng(0)
    x, y = (random.normal(size=4096) * 2.0 ** random.integers(-12, 12, 4096) for _ in range(2))
    x, y = with_special_pairs(x.astype(dtype), y.astype(dtype))
    found = results_of(function, x, y, 12)
    x, y = x.astype(float), y.astype(float)
    expected = [x + y, x - y, x * y, np.fmod(x, y), abs(x), np.where(x < y, x, y)]
    expected += [np.minimum(x, y), np.maximum(x, y), np.fmin(x, y), np.fmax(x, y)]
    expected += [np.clip(x, -1, 2), np.fmin(np.fmax(x, -1), 2)]
    for n, (result, exact) in enumerate(zip(found, expected, strict=True)):
        np.testing.assert_array_equal(result.astype(float), exact.astype(dtype).astype(float), n)
    zeros = (x == 0) & (y == 0) & (np.signbit(x) != np.signbit(y))
    assert np.signbit(found[6][zeros]).all() and not np.signbit(found[7][zeros]).any()


@triton.jit
def call_each(inputs, outputs, NAMES: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    for n in tl.static_range(len(NAMES)):
        arguments = [tl.load(pointer + offsets) for pointer in inputs[n]]
        tl.store(outputs[n] + offsets, getattr(libdevice, NAMES[n])(*arguments))


def argument(random, kind, function, count=512):
    if kind[0] == "f":
        values = random.normal(size=count) * 2.0 ** random.integers(-6, 6, count)
        values[:128] = random.choice(SPECIAL, 128)
        return values.astype(DTYPES[kind])
    if function.arguments[0][0] == "f":
        return random.integers(-9, 10, count).astype(DTYPES[kind])
    bits = random.integers(0, 1 << 64, count, np.uint64) >> random.integers(0, 65, count, np.uint64)
    return bits.astype(DTYPES[kind])


def library_cases(doubles, size=24):
    for start in range(0, len(FUNCTIONS), size):
        functions = FUNCTIONS[start : start + size]
        if doubles == all("fp64" in (*each.arguments, each.result) for each in functions):
            yield pytest.param(functions, id=functions[0].stem)


@pytest.mark.devices("cpu", "simulate:pvc")
@pytest.mark.parametrize("functions", list(library_cases(doubles=False)))
def test_device_library(device, functions):
    check_library(functions)


@pytest.mark.devices("cpu", pytest.param("simulate:pvc", marks=pytest.mark.wide))
@pytest.mark.parametrize("functions", list(library_cases(doubles=True)))
def test_device_library_in_f64(device, functions):
    check_library(functions)


def check_library(functions):
    random = np.random.default_rng(0)
    inputs = tuple(tuple(argument(random, kind, f) for kind in f.arguments) for f in functions)
    outputs = tuple(np.zeros(512, DTYPES[function.result]) for function in functions)
    call_each[(32,)](inputs, outputs, tuple(f.name for f in functions), 16, num_warps=1)
    for function, arguments, found in zip(functions, inputs, outputs, strict=True):
        expected = function.evaluate(*arguments)
        plain = re.sub(r"^fast_(.*)f$", r"\1", function.name)
        ulp = BOUNDS.get(function.name, BOUNDS.get(plain, 0))
        if found.dtype.kind != "f":
            np.testing.assert_array_equal(found, expected, function.symbol)
        else:
            x = np.abs(np.nan_to_num(arguments[0].astype(float))).clip(0, 110)
            growth = {"exp": 1.5 * x, "normcdf": 2 * x * x}.get(function.served_by, 0)
            # The reference is a rounded value too, and in f64 only as good as the host's library.
            ulp += bool(ulp) * (0.5 if found.dtype == np.float32 else 4)
            floors = {"exp": 2.0**-125, "exp2": 2.0**-125, "lgamma": 16 * np.finfo(found.dtype).eps}
            floor = floors.get(function.served_by, 0)
            if re.fullmatch("[jy][01]", function.served_by):
                floor = ulp * np.finfo(found.dtype).eps * np.where(x > 0.5, x**-0.5, 0)
            assert_within(found, expected, ulp + growth, function.symbol, floor)


ROUNDED_QUOTIENTS = """
tt.func @quotients(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>) {
  %i = tt.get_program_id x : i32
  %px = tt.addptr %x, %i : !tt.ptr<i32>, i32
  %py = tt.addptr %y, %i : !tt.ptr<i32>, i32
  %a = tt.load %px : !tt.ptr<i32>
  %b = tt.load %py : !tt.ptr<i32>
  %down = arith.floordivsi %a, %b : i32
  %up = arith.ceildivsi %a, %b : i32
  tt.store %px, %down : !tt.ptr<i32>
  tt.store %py, %up : !tt.ptr<i32>
  tt.return
}
"""


@pytest.mark.devices("cpu")
def test_quotients_rounded_down_and_up(device, tmp_path):
    (path := tmp_path / "quotients.mlir").write_text(ROUNDED_QUOTIENTS)
    x, y = np.int32(list(itertools.product(range(-7, 8), [-3, -1, 2, 9]))).T.copy()
    expected = x // y, -(-x // y)
    triton.compile(path)[(x.size,)](x, y)
    np.testing.assert_array_equal((x, y), expected)


@pytest.mark.devices("simulate:dg2", exact=True)
def test_f64_is_refused_where_the_target_lacks_it(device):
    @triton.jit
    def kernel(x):
        tl.store(x, tl.sqrt(tl.load(x).to(tl.float64)))

    with pytest.raises(UnsupportedError, match="dg2 has no float64") as caught:
        kernel[(1,)](np.ones(1, np.float32))
    assert "tl.float64" in caught.value.spans[0].excerpt()[0]


@pytest.mark.devices("cpu", "simulate:pvc", "emulate:pvc")
def test_printed_values_are_exact_and_the_prefix_is_text(device, capfd):
    @triton.jit
    def kernel(signed, unsigned, small, real):
        tl.device_print("100%d \\n", tl.load(signed), tl.load(unsigned), tl.load(small))
        tl.device_print("real", tl.load(real + tl.arange(0, 2)))
        tl.device_print("bits", tl.load(real), tl.load(small), hex=True)

    real = np.array([1.5, -np.nan], ml_dtypes.bfloat16)
    kernel[(1,)](np.int64([-(2**63)]), np.uint64([2**64 - 1]), np.int8([-2]), real)
    assert sorted(capfd.readouterr().out.splitlines()) == [
        "pid (0, 0, 0) idx () 100%d \\n: -9223372036854775808, 18446744073709551615, -2",
        "pid (0, 0, 0) idx () bits: 0x1.8p+0, 0xfe",
        "pid (0, 0, 0) idx (0) real: 1.500000",
        "pid (0, 0, 0) idx (1) real: nan",
    ]
