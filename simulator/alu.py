"""Arithmetic, logic, comparisons and moves.

Integers are computed in 64 bits and floats exactly, and then converted to the destination's type.
So `math` is correctly rounded, which the hardware's is not.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from ..core.formats import E4M3, E5M2
from . import floats
from .floats import Exact
from .instructions import FLOATS, Instruction, unknown
from .threads import Array, Step, Threads, type_of

Function = Callable[..., Any]
_WORD = 0xFFFFFFFF


def _bit_length(x: Array) -> Array:
    return np.frexp((x & _WORD).astype("f8"))[1].astype("i8")


def _boolean_function(table: int, a: Array, b: Array, c: Array) -> Any:
    terms = [k for k in range(8) if table >> k & 1]
    return sum((a if k & 1 else ~a) & (b if k & 2 else ~b) & (c if k & 4 else ~c) for k in terms)


def _dot_of_bytes(types: list[str], start: Array, *words: Array) -> Array:
    """A word's type tells whether its bytes have a sign."""
    a, b = (
        word.astype("u4")[..., None].view("u1" if name == "ud" else "i1").astype("i8")
        for word, name in zip(words, types, strict=True)
    )
    return start + (a * b).sum(-1)


def _table(**functions: Callable[..., Any]) -> dict[str, Function]:
    return {name.rstrip("_"): function for name, function in functions.items()}


def _unary(**functions: Callable[[Array], Any]) -> dict[str, Function]:
    return _table(**functions)


def _binary(**functions: Callable[[Array, Array], Any]) -> dict[str, Function]:
    return _table(**functions)


def _ternary(**functions: Callable[[Array, Array, Array], Any]) -> dict[str, Function]:
    return _table(**functions)


_COMPARISONS = _binary(
    eq=np.equal, ne=np.not_equal, lt=np.less, le=np.less_equal, gt=np.greater, ge=np.greater_equal
)
_ON_INTEGERS = {
    **_unary(
        mov=lambda a: a,
        not_=np.invert,
        lzd=lambda a: 32 - _bit_length(a),
        fbh=lambda a: np.where(x := np.maximum(a, ~a), 32 - _bit_length(x), -1),
        fbl=lambda a: _bit_length(a & -a) - 1,
        cbit=lambda a: np.bitwise_count(a & _WORD).astype("i8"),
        bfrev=lambda a: sum((a >> k & 1) << 31 - k for k in range(32)),
    ),
    **_binary(and_=np.bitwise_and, or_=np.bitwise_or, xor=np.bitwise_xor),
    **_binary(add=np.add, addc=np.add, subb=np.subtract, avg=lambda a, b: a + b + 1 >> 1),
    # The hardware finishes a product that `mul` began in the accumulator. We start again.
    **_binary(mul=np.multiply, macl=np.multiply, mullh=np.multiply, mach=lambda a, b: a * b >> 32),
    **_binary(bfi1=lambda width, at: (1 << (width & 31)) - 1 << (at & 31)),
    **_ternary(add3=lambda a, b, c: a + b + c, mad=lambda c, a, b: c + a * b),
}
_ON_FLOATS = _unary(
    mov=lambda a: a,
    rndd=np.floor,
    rndu=np.ceil,
    rndz=np.trunc,
    rnde=np.rint,
    frc=lambda a: a - np.floor(a),
    exp=np.exp2,
    log=np.log2,
    inv=np.reciprocal,
    sqt=np.sqrt,
    rsqt=lambda a: 1 / np.sqrt(a),
    sin=np.sin,
    cos=np.cos,
    tanh=np.tanh,
    sigm=lambda a: 1 / (1 + np.exp(-a)),
)


class _Operation:
    """One instruction's operands, and the conversions to and from the type that it computes in."""

    def __init__(self, i: Instruction, threads: Threads) -> None:
        self.i, self.threads = i, threads
        self.to, *self.types = [operand.type for operand in i.operands]
        self.dtype, self.write = type_of(i.operands[0]), threads.destination(i)
        self.readers = [threads.source(i, operand) for operand in i.operands[1:]]
        self.on_floats = any(name in FLOATS for name in self.types)
        self.unsigned = "uq" in self.types
        self.wide = np.dtype("f8" if self.on_floats else "i8")
        if i.condition and i.condition not in _COMPARISONS and i.condition != "eo":
            raise unknown(f"the condition {i.condition}")

    @property
    def has_one_type(self) -> bool:
        return {*self.types} == {self.to} and not self.i.saturates

    def read(self) -> list[Array]:
        return [read().astype(self.wide, copy=False) for read in self.readers]

    def compare(self, a: Array, b: Array) -> Array:
        if self.unsigned:
            a, b = a.view("u8"), b.view("u8")
        return _COMPARISONS[self.i.condition](a, b)

    def convert(self, result: Array | Exact) -> Array:
        exact = result if isinstance(result, Exact) else Exact(result)
        if self.to in FLOATS:
            exact = exact if self.on_floats else floats.of_integer(exact.value, self.unsigned)
            return self._to_float(exact)
        if self.on_floats:
            return floats.to_integer(exact.value, self.dtype)
        if not self.i.saturates:
            return exact.value.astype(self.dtype)
        limits = np.iinfo(self.dtype)
        value = exact.value.view("u8") if self.unsigned else exact.value
        return np.clip(value, limits.min, limits.max).astype(self.dtype)

    def _to_float(self, exact: Exact) -> Array:
        if self.to == "tf32":
            return floats.to_tf32(exact.value)
        if self.i.saturates and self.dtype.itemsize == 1:  # to the largest value, if it is finite
            top, value = (E4M3 if self.to == "hf8" else E5M2).largest, exact.value
            exact = Exact(np.where(np.isinf(value), value, np.clip(value, -top, top)))
        mode = self.threads.rounding() if self.to in ("hf", "f", "df") else 0
        value = floats.rounded(exact, self.dtype, mode)
        if self.i.saturates and self.dtype.itemsize > 1:
            return np.where(value > 0, np.minimum(value, 1), 0).astype(self.dtype)
        return value


def decode(i: Instruction, threads: Threads) -> Step | None:
    if not i.condition and (
        i.opcode == "csel" or (i.opcode == "mov" and i.operands[0].file == "null")
    ):
        return None  # work-arounds that only make the pipeline wait for a register
    if i.opcode == "mach" and threads.register_bytes == 32 and "AccWrEn" not in i.options:
        i.opcode = "macl"  # dg2 has no such opcode, and spells it so
    name = i.function if i.opcode == "math" else i.opcode
    if name in _SPECIAL:
        return _SPECIAL[name](_Operation(i, threads))
    if name not in _ON_FLOATS.keys() | _ON_INTEGERS.keys() | _TYPED:
        raise unknown("this instruction")
    op = _Operation(i, threads)
    function = _float_function(name, op) if op.on_floats else _integer_function(name, op)
    if function is None:
        raise unknown("this instruction on these types")
    general = _general(op, function)
    source = i.operands[1]
    if i.condition or not op.has_one_type:
        return general
    if name == "mov" and (op.on_floats or not (source.sign or source.absolute)):
        return lambda: op.write(op.readers[0](), threads.mask(i))  # keeps a NaN's bits
    if name in ("add", "mul") and op.to in ("f", "df"):  # NumPy rounds these to nearest itself
        (a, b), native = op.readers, _ON_INTEGERS[name]
        return lambda: (
            general() if threads.rounding() else op.write(native(a(), b()), threads.mask(i))
        )
    return general


def _general(op: _Operation, function: Function) -> Step:
    i, threads = op.i, op.threads
    second = None  # for the other half of the result
    if i.opcode in ("addc", "subb", "mach"):
        second = threads.view(threads.starts["acc"], "u4", (i.size, 1))
    elif i.opcode == "mullh":
        after = threads.place(i.operands[0], 4) + max(4 * i.size, threads.register_bytes)
        second = threads.view(after, "u4", (i.size, 1))

    def step() -> None:
        sources, mask = op.read(), threads.mask(i)
        result = function(*sources)
        value = op.convert(result)
        if second is not None:
            half = sources[0] * sources[1] if i.opcode == "mach" else result >> 32
            np.copyto(second, (half if i.opcode[0] == "m" else half & 1).astype("u4"), where=mask)
        if i.condition:
            threads.set_flag(i, _COMPARISONS[i.condition](value, 0), mask)
        op.write(value, mask)

    return step


#: The functions that depend on their operands' types.
_TYPED = {"madm", "shl", "shr", "asr", "rol", "ror", "bfn", "bfe", "dp4a"}


def _float_function(name: str, op: _Operation) -> Function | None:
    if "df" in op.types:
        fused, product = floats.multiply_add, floats.multiply
    else:
        fused, product = _ternary(f=lambda c, a, b: floats.add(c, a * b))["f"], np.multiply
    return (_ON_FLOATS | _table(add=floats.add, mul=product, mad=fused, madm=fused)).get(name)


def _integer_function(name: str, op: _Operation) -> Function | None:
    if name not in _TYPED:
        return _ON_INTEGERS.get(name)
    if name == "bfn":
        return partial(_boolean_function, int(op.i.function, 16))
    if name == "dp4a":
        return partial(_dot_of_bytes, op.types[1:])
    bits = 8 * type_of(op.i.operands[1]).itemsize
    count = 63 if 64 in (bits, 8 * op.dtype.itemsize) else 31

    def shift_right(a: Array, by: Array) -> Array:
        return ((a.view("u8") & np.uint64((1 << bits) - 1)) >> by.view("u8")).view("i8")

    def rotate(a: Array, by: Array) -> Array:
        return (a << by % bits | shift_right(a, -by % bits)) << 64 - bits >> 64 - bits

    def extract(width: Array, at: Array, a: Array) -> Array:
        field = a >> (at & 31) & (1 << (width & 31)) - 1
        sign = (1 << (width & 31)) >> 1 if op.to == "d" else 0
        return (field ^ sign) - sign

    functions = _binary(
        shl=lambda a, by: a << (by & count),
        asr=lambda a, by: a << 64 - bits >> 64 - bits >> (by & count),
        shr=lambda a, by: shift_right(a, by & count),
        rol=rotate,
        ror=lambda a, by: rotate(a, -by),
    )
    return (functions | _ternary(bfe=extract)).get(name)


def _compare(op: _Operation) -> Step:
    def step() -> None:
        bits, mask = op.compare(*op.read()), op.threads.mask(op.i)
        op.threads.set_flag(op.i, bits, mask)
        op.write((-bits.astype(f"i{op.dtype.itemsize}")).view(op.dtype), mask)

    return step


def _select(op: _Operation) -> Step:
    i, keeps_bits = op.i, op.on_floats and op.has_one_type
    if keeps_bits:
        op.wide = op.dtype

    def step() -> None:
        a, b, *tested = op.read()
        if tested:
            first = op.compare(tested[0], np.zeros_like(tested[0]))
        elif not i.condition:
            first = op.threads.predicate(i)
        elif op.on_floats and i.condition in ("lt", "ge"):  # min and max
            # They pass over a NaN, and take -0 to be less than +0.
            ordered = op.compare(a, b) | np.isnan(b) & ~np.isnan(a)
            first = np.where(np.equal(a, b), np.signbit(a) ^ (i.condition == "ge"), ordered)
        else:
            first = op.compare(a, b)
        value = np.where(first, a, b)
        op.write(value if keeps_bits else op.convert(value), op.threads.mask(i))

    return step


def _first_estimate(op: _Operation) -> Step:
    """Starts the macro for an exact quotient or root, which a set flag skips.

    The hardware gives the answer at once for zero, infinity and NaN, and refines the rest with
    a wider exponent. We lack that, so we also answer at once far from 1.
    """
    far = 2.0 ** (300 if op.to == "df" else 40)

    def step() -> None:
        sources, mask = op.read(), op.threads.mask(op.i)
        a, b = sources[0], sources[-1]
        answer = a / b if op.i.function == "invm" else np.sqrt(a)
        estimate = 1 / (b if op.i.function == "invm" else answer)
        sizes = np.minimum(np.abs(a), np.abs(b)), np.maximum(np.abs(a), np.abs(b))
        refined = (sizes[0] > 1 / far) & (sizes[1] < far) & np.isfinite(estimate)
        coarse = (estimate.view("i8") + (1 << 28) & -(1 << 29)).view("f8")  # 24 bits
        op.threads.set_flag(op.i, ~refined, mask)
        op.write(np.where(refined, coarse, answer).astype(op.dtype), mask)

    return step


def _look_up(op: _Operation) -> Step:
    """`shfl.idx4`: each nibble of a byte picks one half of a word from a table of 16 words."""
    if op.i.function != "idx4" or op.types[1] != "ub":
        raise unknown("this form of shfl")
    table = op.threads.view(op.threads.place(op.i.operands[1], 4), "u4", (16, 1))

    def step() -> None:
        low, high = (np.take_along_axis(table, op.readers[1]() >> at & 15, 1) for at in (0, 4))
        op.write(low & 0xFFFF | high & 0xFFFF0000, op.threads.mask(op.i))

    return step


def _downscale(op: _Operation) -> Step:
    """`dnscl`: each source's pair of 16-bit floats becomes a byte of e2m1, two bytes apart."""
    conversion, mode, rounding = op.i.function.split(".")
    if conversion[2:] != "toe2m1" or mode not in ("mode0", "mode2") or rounding != "rne":
        raise unknown("this form of dnscl")

    def narrow(words: Array) -> Array:
        pairs = words.astype("u4")[..., None].view(FLOATS[conversion[:2]]).astype("f4")
        finite = np.where(np.isnan(pairs), np.copysign(6, pairs), np.clip(pairs, -6, 6))
        codes = finite.astype(ml_dtypes.float4_e2m1fn).view("u1").astype("u4")
        return codes[..., 0] | codes[..., 1] << 4

    def step() -> None:
        first, second, *_ = op.read()
        value = (narrow(first) | narrow(second) << 16) << 8 * (mode == "mode2")
        op.write(value.astype(op.dtype), op.threads.mask(op.i))

    return step


_SPECIAL: dict[str, Callable[[_Operation], Step]] = {
    **{"cmp": _compare, "sel": _select, "csel": _select, "shfl": _look_up, "dnscl": _downscale},
    **{"invm": _first_estimate, "rsqtm": _first_estimate},
}
