"""Each elementwise op against Python's integers and fractions, NumPy and ml_dtypes."""

import math
import operator
from fractions import Fraction
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from xdsl.ir import Block
from xdsl_xpu.dialects import arith, tt, types
from xdsl_xpu.interpreter.elementwise import function_of
from xdsl_xpu.interpreter.values import dtype_of, from_bits, unsigned

WIDTHS = [1, 8, 16, 32, 64]
FLOATS = {
    types.f16: np.float16,
    types.bf16: ml_dtypes.bfloat16,
    types.f32: np.float32,
    types.f64: np.float64,
    types.e4m3: ml_dtypes.float8_e4m3fn,
    types.e5m2: ml_dtypes.float8_e5m2,
}


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def run(make, element, *arrays):
    """The op on whole arrays, having checked that it does the same to scalars."""
    function = function_of(make(*Block(arg_types=[element] * len(arrays)).args))
    arrays = [x.view(dtype_of(element)) for x in arrays]
    found = function(*arrays)
    for at in range(0, len(found), len(found) // 16 + 1):
        one = function(*[x[at] for x in arrays])
        assert one.dtype == found.dtype and np.array_equal(one, found[at], equal_nan=True)
    return found


def edges(width):
    top = 1 << width - 1
    numbers = [0, 1, 2, 3, 7, -1, -2, -7, width, width + 1, top, top - 1, top + 1, top // 3]
    return sorted({n % (2 * top) for n in numbers})


def integers(bits, width):
    return from_bits(bits, types.tensor((len(bits),), types.integer(width)))


def truncated(x, y):
    return math.trunc(Fraction(x, y or 1))


# Each takes the operands as signed, the operands as unsigned, and the width.
INTEGER_OPS = {
    "addi": lambda x, y, u, v, n: x + y,
    "subi": lambda x, y, u, v, n: x - y,
    "muli": lambda x, y, u, v, n: x * y,
    "divsi": lambda x, y, u, v, n: truncated(x, y),
    "remsi": lambda x, y, u, v, n: x - truncated(x, y) * (y or 1),
    "floordivsi": lambda x, y, u, v, n: x // (y or 1),
    "ceildivsi": lambda x, y, u, v, n: math.ceil(Fraction(x, y or 1)),
    "divui": lambda x, y, u, v, n: u // (v or 1),
    "remui": lambda x, y, u, v, n: u % (v or 1),
    "andi": lambda x, y, u, v, n: x & y,
    "ori": lambda x, y, u, v, n: x | y,
    "xori": lambda x, y, u, v, n: x ^ y,
    "shli": lambda x, y, u, v, n: x << v % n,
    "shrsi": lambda x, y, u, v, n: x >> v % n,
    "shrui": lambda x, y, u, v, n: u >> v % n,
    "minsi": lambda x, y, u, v, n: min(x, y),
    "maxsi": lambda x, y, u, v, n: max(x, y),
    "minui": lambda x, y, u, v, n: min(u, v),
    "maxui": lambda x, y, u, v, n: max(u, v),
    "mulhiui": lambda x, y, u, v, n: u * v >> n,
    "absi": lambda x, y, u, v, n: abs(x),
    "ctpop": lambda x, y, u, v, n: u.bit_count(),
    "ctlz": lambda x, y, u, v, n: n - u.bit_length(),
    "cttz": lambda x, y, u, v, n: (u & -u).bit_length() - 1 if u else n,
}


@pytest.mark.parametrize("width", WIDTHS)
def test_integer_ops(width):
    pairs = list(product(edges(width), repeat=2))
    xs, ys = (integers(column, width) for column in zip(*pairs, strict=True))
    cases = [(arith.signed(u, width), arith.signed(v, width), u, v, width) for u, v in pairs]
    element = types.integer(width)
    for name, meaning in INTEGER_OPS.items():
        op, operands = (
            (arith.BINARY[name], (xs, ys)) if name in arith.BINARY else (arith.MATH[name], (xs,))
        )
        found = run(op, element, *operands)
        assert found.dtype == xs.dtype, name
        assert unsigned(found).tolist() == [meaning(*case) % 2**width for case in cases], name
    for name in arith.CmpIOp.predicate.keywords:
        relation, first = getattr(operator, name[-2:]), 2 * (name[0] == "u")
        found = run(lambda x, y, name=name: arith.CmpIOp(name, x, y), element, xs, ys)
        assert found.tolist() == [relation(*case[first : first + 2]) for case in cases], name


def assert_same(found, expected):
    """Bit for bit, but any NaN is as good as another."""
    nan = np.isnan(expected.astype(np.float64))
    assert np.isnan(found.view(expected.dtype).astype(np.float64)).tolist() == nan.tolist()
    np.testing.assert_array_equal(unsigned(found)[~nan], unsigned(expected)[~nan])


def floats(dtype, count=4096, seed=0):
    size = np.dtype(dtype).itemsize
    anything = np.frombuffer(np.random.default_rng(seed).bytes(count * size), dtype)
    near_one = np.random.default_rng(seed).normal(0, 3, count).astype(dtype)
    return np.concatenate([anything, near_one])


def narrowed(exact, dtype):
    if np.dtype(dtype).itemsize == 1:
        largest = float(ml_dtypes.finfo(dtype).max)
        exact = np.clip(exact, -largest, largest)
    return exact.astype(dtype)


@pytest.mark.parametrize("element", FLOATS, ids=str)
def test_float_arithmetic_rounds_once(element):
    dtype = FLOATS[element]
    x, y = floats(dtype), floats(dtype, seed=1)
    meanings = {
        "addf": np.add,
        "subf": np.subtract,
        "mulf": np.multiply,
        "divf": np.divide,
        "remf": np.fmod,
    }
    for name, meaning in meanings.items():
        exact = meaning(x.astype(np.float64), y.astype(np.float64))
        assert_same(run(arith.BINARY[name], element, x, y), narrowed(exact, dtype))


@pytest.mark.parametrize(
    ("source", "target"), [p for p in product(FLOATS, repeat=2) if p[0] != p[1]], ids=str
)
def test_conversions_between_floats(source, target):
    x = floats(FLOATS[source])
    found = run(lambda x: tt.FpToFpOp(x, target, "rtne"), source, x)
    assert_same(found, narrowed(x.astype(np.float64), FLOATS[target]))


def test_conversion_toward_zero():
    x = np.array([1 + 2**-10 - 2**-23, -1 - 2**-10 + 2**-23, 1e9, 2**-25], np.float32)
    assert run(lambda x: tt.FpToFpOp(x, types.f16, "rtz"), types.f32, x).tolist() == [
        1,
        -1,
        65504,
        0,
    ]


@pytest.mark.parametrize("width", WIDTHS[1:])
def test_floats_saturate_to_integers(width):
    numbers = [0.9, -0.9, -1.5, 127.5, 128, 256, -129, 2.0**31, 2.0**63, -(2.0**63), 2.0**64, 1e300]
    x = np.array([*numbers, math.inf, -math.inf, math.nan])
    for name, low in [("fptosi", -(2 ** (width - 1))), ("fptoui", 0)]:
        high = low + 2**width - 1
        expected = [*(min(max(math.trunc(n), low), high) for n in numbers), high, low, 0]
        found = run(lambda x, name=name: arith.CASTS[name](x, types.integer(width)), types.f64, x)
        assert unsigned(found).tolist() == [n % 2**width for n in expected]


def test_large_integers_round_once():
    # Just past half-way between two floats, by less than f64 can hold.
    x = np.array([2**62 + 2**38 + 1, -(2**62) - 2**38 - 1, 2**62 + 2**54 + 1], np.int64)
    to_f32 = run(lambda x: arith.CASTS["sitofp"](x, types.f32), types.i64, x)
    to_bf16 = run(lambda x: arith.CASTS["uitofp"](x, types.bf16), types.i64, x)
    assert to_f32[:2].tolist() == [2**62 + 2**39, -(2**62) - 2**39]
    assert float(to_bf16.view(ml_dtypes.bfloat16)[2]) == 2**62 + 2**55


def test_true_is_minus_one_when_signed():
    x = np.array([True, False])
    for name, target, true in [
        ("extsi", types.i8, -1),
        ("extui", types.i8, 1),
        ("sitofp", types.f32, -1),
    ]:
        assert run(lambda x, n=name, t=target: arith.CASTS[n](x, t), types.i1, x).tolist() == [
            true,
            0,
        ]


def test_fma_rounds_once():
    # The product is 2^-24 - 2^-70, and a sum in f64 would round it to the tie.
    x, y, z = (np.array([n], np.float32) for n in (2**-12 + 2**-35, 2**-12 - 2**-35, 1 + 2**-23))
    assert run(arith.MATH["fma"], types.f32, x, y, z).tolist() == [1 + 2**-23]
    x, y, z = (np.array([n]) for n in (1 + 2**-30, 1 - 2**-30, -1.0))
    assert run(arith.MATH["fma"], types.f64, x, y, z).tolist() == [-(2**-60)]


def test_extremes_of_zeros_and_nans():
    x, y = np.array([[0.0, -0.0, math.nan, 6, 1], [-0.0, 0.0, 8, math.nan, 2]], np.float32)
    for name, expected in {
        "minimumf": [-0.0, -0.0, math.nan, math.nan, 1],
        "maximumf": [0.0, 0.0, math.nan, math.nan, 2],
        "minnumf": [-0.0, -0.0, 8, 6, 1],
        "maxnumf": [0.0, 0.0, 8, 6, 2],
    }.items():
        assert_same(run(arith.BINARY[name], types.f32, x, y), np.array(expected, np.float32))


def test_float_comparisons():
    x, y = np.array([[1, 2, 3, math.nan], [2, 2, 2, 2]], ml_dtypes.bfloat16)
    # Where each holds, of less, equal, greater and unordered.
    table = (
        "false: oeq:= ogt:> oge:=> olt:< ole:<= one:<> ord:<=> ueq:=? ugt:>? uge:=>? ult:<? ule:<=?"
    )
    for name, holds in (entry.split(":") for entry in f"{table} une:<>? uno:? true:<=>?".split()):
        found = run(lambda x, y, name=name: arith.CmpFOp(name, x, y), types.bf16, x, y)
        assert found.tolist() == [outcome in holds for outcome in "<=>?"], name


def test_math_functions():
    x = np.linspace(0.05, 0.95, 19, dtype=np.float32)
    meanings = {"rsqrt": lambda x: x**-0.5, "acosh": None, "precise_sqrt": math.sqrt}
    unary = [
        name
        for name in arith.MATH
        if hasattr(math, name) and name not in ("atan2", "copysign", "fma")
    ]
    for name, meaning in ({name: getattr(math, name) for name in unary} | meanings).items():
        inputs = x + 1 if name == "acosh" else x
        expected = [(meaning or math.acosh)(n) for n in inputs.tolist()]
        np.testing.assert_allclose(
            run(arith.MATH[name], types.f32, inputs), expected, 1e-7, err_msg=name
        )
    halves = np.array([0.5, 1.5, 2.5, -2.5, 0.49999997], np.float32)
    assert run(arith.MATH["round"], types.f32, halves).tolist() == [1, 2, 3, -3, 0]
    assert run(arith.MATH["roundeven"], types.f32, halves).tolist() == [0, 2, 2, -2, 0]


@pytest.mark.parametrize(
    ("element", "signalling"),
    [(types.f16, 0x7C01), (types.bf16, 0x7F81), (types.f32, 0x7F800001)],
    ids=str,
)
def test_sign_ops_keep_a_signalling_nan(element, signalling):
    x = from_bits([signalling, 0], types.tensor((2,), element))
    sign = 1 << types.bits_of(element) - 1
    negated = run(arith.MATH["negf"], element, x)
    assert unsigned(negated).tolist() == [signalling | sign, sign]
    assert unsigned(run(arith.MATH["absf"], element, negated)).tolist() == [signalling, 0]
