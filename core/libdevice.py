"""The device library: the functions that `tt.extern_elementwise` may name.

Each answers to `__imf_STEM` and to `__nv_STEM`. `served_by` names an op of `arith` or `math`, a
formula of `passes.lane.library`, or else an instruction of OpenCL.std.
"""

import math
import operator
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .bessel import bessel

Array = NDArray[Any]
BESSEL = ("j0", "j1", "y0", "y1", "cyl_bessel_i0", "cyl_bessel_i1")
PREFIXES = ("__imf_", "__nv_")
_DTYPES = {"fp32": "f4", "fp64": "f8", "i32": "i4", "u32": "u4", "i64": "i8", "u64": "u8"}


class Function(NamedTuple):
    name: str  # in `tl.extra.libdevice`, where its overloads share it
    stem: str
    arguments: tuple[str, ...]  # "fp32", "fp64", "i32", "u32", "i64" or "u64"
    result: str
    served_by: str
    meaning: Callable[..., Any]  # floats come as float64
    is_predicate: bool = False  # the result is 0 or 1, and the language makes it a bool

    @property
    def symbol(self) -> str:
        return PREFIXES[0] + self.stem

    def evaluate(self, *arguments: Array) -> Array:
        """The result in its own dtype. Integer arguments may come with either sign."""
        with np.errstate(all="ignore"):
            typed = [
                np.asarray(argument).astype("f8" if kind[0] == "f" else _DTYPES[kind])
                for argument, kind in zip(arguments, self.arguments, strict=True)
            ]
            return np.asarray(self.meaning(*typed)).astype(_DTYPES[self.result])


def _each(function: Callable[..., Any], dtype: str = "f8") -> Callable[..., Array]:
    """A function of Python numbers, applied to arrays."""

    def apply(*arrays: Array) -> Array:
        columns = np.broadcast_arrays(*arrays)
        rows = zip(*[column.ravel().tolist() for column in columns], strict=True)
        return np.array([function(*row) for row in rows], dtype).reshape(columns[0].shape)

    return apply


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except OverflowError:
        return math.copysign(math.inf, x)
    except ValueError:
        return math.copysign(math.inf, x) if x == 0 else math.nan


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (OverflowError, ValueError):
        return math.inf


def _remainder(x: float, y: float) -> float:
    return math.nan if math.isinf(x) or y == 0 else math.remainder(x, y)


def exact_fma(x: float, y: float, z: float) -> float:
    if not all(map(math.isfinite, (x, y, z))):
        return z if math.isfinite(x) and math.isfinite(y) else x * y + z
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    try:
        return float(exact) if exact else x * y + z
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def fused_multiply_add(x: Array, y: Array, z: Array) -> Array:
    """As float64. Of narrower operands, it rounds to their type as the exact result does."""
    if x.dtype == np.float64:
        return _each(exact_fma)(x, y, z)
    # The product is exact in f64. Rounding the sum to odd makes the later rounding the only one.
    product = x.astype(np.float64) * y.astype(np.float64)
    total = product + z
    part = total - product
    lost = (product - (total - part)) + (z - part)
    to_odd = (np.abs(lost) > 0) & (total.view(np.int64) & 1 == 0)
    return np.where(to_odd, np.nextafter(total, np.copysign(np.inf, lost)), total)


def round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _sinpi(x: Array) -> Array:
    nearest = np.rint(x)
    return np.sin(np.pi * (x - nearest)) * (1 - 2 * np.abs(np.fmod(nearest, 2)))


def _logb(x: Array) -> Array:
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(np.abs(x)))


def _norm(*sides: Array) -> Array:
    return np.hypot.reduce(np.broadcast_arrays(*sides))


def _saturated(kind: str, rounding: Callable[[Array], Array]) -> Callable[[Array], Array]:
    limits = np.iinfo(_DTYPES[kind])

    def clip(x: float) -> int:
        return 0 if math.isnan(x) else int(min(max(x, limits.min), limits.max))

    return lambda x: _each(clip, _DTYPES[kind])(rounding(x))


def _cospi(x: Array) -> Array:
    turn = np.abs(x - 2 * np.rint(x / 2))
    return np.where(turn < 0.25, np.cos(np.pi * turn), _sinpi(0.5 - turn))


def _fdim(x: Array, y: Array) -> Array:
    return np.where(x <= y, 0, x - y)


def _inverse(function: Callable[..., Array]) -> Callable[..., Array]:
    def invert(*arguments: Array) -> Array:
        return 1 / function(*arguments)

    return invert


def _normcdf(x: Array) -> Array:
    return _each(math.erfc)(-x / math.sqrt(2)) / 2


def _erfcx(x: float) -> float:
    if x > 6:  # Laplace's continued fraction
        return 1 / math.sqrt(math.pi) / reduce(lambda f, n: x + n / 2 / f, range(40, 0, -1), x)
    if not x > -26.64:  # the exponential overflows
        return -x * math.inf
    lost = exact_fma(x, x, -x * x)
    return math.exp(x * x) * (1 + lost) * math.erfc(x)


def _erf_root(x: float, rest: float) -> float:
    """The y for which erf(y) is x and erfc(|y|) is `rest`, by Newton's method."""
    if not rest > 0:
        return math.copysign(math.inf, x) if rest == 0 else math.nan
    y, slope = (abs(x) if rest > 0.5 else math.sqrt(-math.log(rest))), math.sqrt(math.pi) / 2
    for _ in range(6):
        if rest > 0.5:
            y -= (math.erf(y) - abs(x)) * math.exp(y * y) * slope
        else:  # on the logarithms, which do not underflow
            scaled = _erfcx(y)
            y += (math.log(scaled) - math.log(rest) - y * y) * scaled * slope
    return math.copysign(y, x)


def _erfinv(x: Array) -> Array:
    return _each(_erf_root)(x, 1 - np.abs(x))


def _erfcinv(q: Array) -> Array:
    return _each(_erf_root)(1 - q, np.minimum(q, 2 - q))


def _normcdfinv(p: Array) -> Array:
    return 0 - math.sqrt(2) * _erfcinv(2 * p)


#: Name, what serves it, number of arguments, and meaning. C's names: `NAMEf` is for f32.
_REAL: tuple[tuple[str, str, int, Callable[..., Any]], ...] = (
    *[
        (name, name, 1, getattr(np, name))
        for names in ("exp exp2 expm1 log log2 log10 log1p", "sin cos tan sinh cosh tanh")
        for name in names.split()
    ],
    *[(name, name, 1, getattr(np, name)) for name in ("sqrt", "cbrt", "floor", "ceil", "trunc")],
    *[
        (f"a{name}", f"a{name}", 1, getattr(np, f"arc{name}"))
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    ],
    *[(name, name, 1, partial(bessel, np, name, bits=64)) for name in BESSEL],
    ("atan2", "atan2", 2, np.arctan2),
    ("copysign", "copysign", 2, np.copysign),
    ("cospi", "cospi", 1, _cospi),
    ("erf", "erf", 1, _each(math.erf)),
    ("erfc", "erfc", 1, _each(math.erfc)),
    ("erfcinv", "erfcinv", 1, _erfcinv),
    ("erfcx", "erfcx", 1, _each(_erfcx)),
    ("erfinv", "erfinv", 1, _erfinv),
    ("exp10", "exp10", 1, partial(np.power, 10.0)),
    ("fabs", "absf", 1, np.abs),
    ("fdim", "fdim", 2, _fdim),
    ("fmax", "maxnumf", 2, np.fmax),
    ("fmin", "minnumf", 2, np.fmin),
    ("fmod", "remf", 2, np.fmod),
    ("hypot", "hypot", 2, _norm),
    ("lgamma", "lgamma", 1, _each(_log_gamma)),
    ("logb", "logb", 1, _logb),
    ("nearbyint", "roundeven", 1, np.rint),
    ("norm3d", "norm", 3, _norm),
    ("norm4d", "norm", 4, _norm),
    ("normcdf", "normcdf", 1, _normcdf),
    ("normcdfinv", "normcdfinv", 1, _normcdfinv),
    ("pow", "powf", 2, np.power),
    ("rcbrt", "rcbrt", 1, _inverse(np.cbrt)),
    ("remainder", "remainder", 2, _each(_remainder)),
    ("rhypot", "rnorm", 2, _inverse(_norm)),
    ("rint", "roundeven", 1, np.rint),
    ("rnorm3d", "rnorm", 3, _inverse(_norm)),
    ("rnorm4d", "rnorm", 4, _inverse(_norm)),
    ("round", "round", 1, round_away),
    ("rsqrt", "rsqrt", 1, _inverse(np.sqrt)),
    ("sinpi", "sinpi", 1, _sinpi),
    ("tgamma", "tgamma", 1, _each(_gamma)),
)
_FAST = ("sin", "cos", "tan", "tanh", "exp", "exp10", "log", "log2", "log10", "pow")
_ROUNDINGS: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "rn": ("roundeven", np.rint),
    "rz": ("trunc", np.trunc),
    "rd": ("floor", np.floor),
    "ru": ("ceil", np.ceil),
}
_C_INTEGERS = {"int": "i32", "uint": "u32", "ll": "i64", "ull": "u64"}


def _float_functions(kind: str) -> Iterator[Function]:
    single, dtype = kind == "fp32", _DTYPES[kind]
    suffix, letter, c_name = ("f", "f", "float") if single else ("", "d", "double")
    one = (kind,)
    for name, served_by, count, meaning in _REAL:
        public = "abs" if name == "fabs" else name
        yield Function(public, name + suffix, one * count, kind, served_by, meaning)
        if single and name in _FAST:
            yield Function(f"fast_{name}f", f"fast_{name}f", one * count, kind, served_by, meaning)

    def step(x: Array, y: Array) -> Array:
        return np.nextafter(x.astype(dtype), y.astype(dtype))

    yield Function("nextafter", "nextafter" + suffix, one * 2, kind, "nextafter", step)
    yield Function("pow", "powi" + suffix, (kind, "i32"), kind, "pown", np.power)
    for name in ("ldexp", "scalbn"):
        yield Function(name, name + suffix, (kind, "i32"), kind, "ldexp", np.ldexp)
    yield Function("ilogb", "ilogb" + suffix, one, "i32", "ilogb", _ilogb)
    for name, served_by, rounding in [
        ("llrint", "roundeven", np.rint),
        ("llround", "round", round_away),
    ]:
        yield Function(name, name + suffix, one, "i64", served_by, _saturated("i64", rounding))

    for name, served_by, count, meaning in [
        ("add", "addf", 2, np.add),
        ("sub", "subf", 2, np.subtract),
        ("mul", "mulf", 2, np.multiply),
        ("div", "precise_divf", 2, np.divide),
        ("rcp", "reciprocal", 1, np.reciprocal),
        ("sqrt", "precise_sqrt", 1, np.sqrt),
    ]:
        yield Function(f"{name}_rn", f"{letter}{name}_rn", one * count, kind, served_by, meaning)

    def fma(*arguments: Array) -> Array:
        return fused_multiply_add(*[argument.astype(dtype) for argument in arguments])

    for mode in ("", "_rn"):
        yield Function(f"fma{mode}", f"fma{suffix}{mode}", one * 3, kind, "fma", fma)

    for name, meaning in [("isnan", np.isnan), ("isinf", np.isinf), ("signbit", np.signbit)]:
        for stem in dict.fromkeys([name + letter, name + suffix]):
            yield Function(name, stem, one, "i32", name, meaning, is_predicate=True)
    finite = "finitef" if single else "isfinited"
    for name, stem in [(finite, finite), ("isfinite", "isfinite" + suffix)]:
        yield Function(name, stem, one, "i32", "isfinite", np.isfinite, is_predicate=True)

    for c_integer, integer in _C_INTEGERS.items():
        for mode, (served_by, rounding) in _ROUNDINGS.items():
            name = f"{c_name}2{c_integer}_{mode}"
            yield Function(name, name, one, integer, served_by, _saturated(integer, rounding))
        yield from _conversions(f"{c_integer}2{c_name}", integer, kind)


def _conversions(stem: str, source: str, result: str) -> Iterator[Function]:
    """To a float, in each rounding. `served_by` is "convert", then the direction if it has one."""
    yield Function(f"{stem}_rn", f"{stem}_rn", (source,), result, "convert", np.asarray)
    for mode in ("rz", "rd", "ru"):
        name, meaning = f"{stem}_{mode}", partial(_directed, mode, _DTYPES[result])
        yield Function(name, name, (source,), result, f"convert_{mode}", meaning)


def _directed(mode: str, dtype: str, x: Array) -> Array:
    nearest = x.astype(dtype)
    # Python compares a float with an integer exactly.
    is_above, is_below = (_each(each, "?")(nearest, x) for each in (operator.gt, operator.lt))
    falls = x > 0 if mode == "rz" else np.full(x.shape, mode == "rd")
    neighbour = np.nextafter(nearest, np.where(falls, -np.inf, np.inf).astype(dtype))
    return np.where(np.where(falls, is_above, is_below), neighbour, nearest)


def _ilogb(x: Array) -> Array:
    return _saturated("i32", np.asarray)(np.where(np.isnan(x), -np.inf, _logb(x)))


def _integer_functions(width: int) -> Iterator[Function]:
    signed, unsigned, mask = f"i{width}", f"u{width}", (1 << width) - 1
    suffix, high = ("", "mulhi") if width == 32 else ("ll", "mul64hi")
    counts: dict[str, tuple[str, Callable[[int], int]]] = {
        "clz": ("ctlz", lambda x: width - (x & mask).bit_length()),
        "popc": ("ctpop", lambda x: (x & mask).bit_count()),
        "ffs": ("ffs", lambda x: (x & -x).bit_length()),
    }
    for name, (served_by, meaning) in counts.items():
        yield Function(name, name + suffix, (signed,), "i32", served_by, _each(meaning, "i4"))

    def reverse(x: int) -> int:
        return int(f"{x & mask:0{width}b}"[::-1], 2)

    def high_half(x: int, y: int) -> int:
        return x * y >> width

    def average(carry: int, x: int, y: int) -> int:
        return (x + y + carry) >> 1

    yield Function("brev", "brev" + suffix, (signed,), signed, "brev", _each(reverse, "u8"))
    yield Function("abs", suffix + "abs", (signed,), signed, "absi", np.abs)
    for kind, letter, sign in [(signed, "", "s"), (unsigned, "u", "u")]:
        product = _each(high_half, _DTYPES[kind])
        yield Function("mulhi", letter + high, (kind, kind), kind, f"{sign}_mul_hi", product)
        if width == 32:
            for name, carry in [("hadd", 0), ("rhadd", 1)]:
                mean = _each(partial(average, carry), "i8")
                yield Function(name, letter + name, (kind, kind), kind, f"{sign}_{name}", mean)


def _word_functions() -> Iterator[Function]:
    def permuted(x: int, y: int, selector: int) -> int:
        source = (x % 2**32).to_bytes(4, "little") + (y % 2**32).to_bytes(4, "little")
        return int.from_bytes([source[selector >> 4 * n & 7] for n in range(4)], "little")

    def distance_sum(x: int, y: int, z: int) -> int:
        return abs(x - y) + z

    def low_product(x: Array, y: Array) -> Array:
        return (x << 8 >> 8) * (y << 8 >> 8)

    def word(shift: int, x: Array) -> Array:
        return x.view("i8") >> shift

    def joined(high: Array, low: Array) -> Array:
        return (high.astype("i8") << 32 | low.astype("u4")).view("f8")

    yield Function(
        "byte_perm", "byte_perm", ("i32",) * 3, "i32", "byte_perm", _each(permuted, "i8")
    )
    for kind, letter, sign in [("i32", "", "s"), ("u32", "u", "u")]:
        yield Function("mul24", f"{letter}mul24", (kind, kind), kind, f"{sign}_mul24", low_product)
        sums = _each(distance_sum, "i8")
        yield Function("sad", f"{letter}sad", (kind, kind, "u32"), kind, f"{sign}_sad", sums)
    for name, shift in [("double2hiint", 32), ("double2loint", 0)]:
        yield Function(name, name, ("fp64",), "i32", name, partial(word, shift))
    name = "hiloint2double"
    yield Function(name, name, ("i32", "i32"), "fp64", name, joined)


def _bitcasts() -> Iterator[Function]:
    for c_integer, integer, c_name, kind in [
        ("int", "i32", "float", "fp32"),
        ("uint", "u32", "float", "fp32"),
        ("longlong", "i64", "double", "fp64"),
    ]:
        for name, source, result in [
            (f"{c_integer}_as_{c_name}", integer, kind),
            (f"{c_name}_as_{c_integer}", kind, integer),
        ]:
            yield Function(name, name, (source,), result, "bitcast", _view(source, result))


def _view(source: str, result: str) -> Callable[[Array], Array]:
    return lambda x: x.astype(_DTYPES[source]).view(_DTYPES[result])


def _saturate(x: Array) -> Array:
    return np.fmin(np.fmax(x, 0), 1)


FUNCTIONS: tuple[Function, ...] = (
    *_float_functions("fp32"),
    *_float_functions("fp64"),
    *_integer_functions(32),
    *_integer_functions(64),
    *_bitcasts(),
    Function("saturatef", "saturatef", ("fp32",), "fp32", "saturate", _saturate),
    Function("fast_dividef", "fast_fdividef", ("fp32", "fp32"), "fp32", "divf", np.divide),
    *_conversions("double2float", "fp64", "fp32"),
    *_word_functions(),
)
_BY_SYMBOL = {prefix + function.stem: function for function in FUNCTIONS for prefix in PREFIXES}


def find_function(symbol: str) -> Function | None:
    return _BY_SYMBOL.get(symbol)


def overloads(name: str) -> dict[tuple[str, ...], Function]:
    """The functions of one name, by their argument types."""
    return {function.arguments: function for function in FUNCTIONS if function.name == name}
