"""Arithmetic that SPIR-V has no instruction for, in terms of what it has."""

from xdsl.ir import SSAValue

from ...core.formats import F16, Specials
from ...dialects import arith, tt, xe
from ...dialects.builder import Builder
from ...dialects.module import target_of
from ...dialects.types import element_of, f32, format_of, i1, i32
from ..rewriting import Replacement, Rules
from .bits import as_integer, is_narrow

RULES = Rules()

#: What devices compute directly in f16, correctly rounded.
_IN_HALF = frozenset(
    {"addf", "subf", "mulf", "minnumf", "maxnumf", "minimumf", "maximumf", "cmpf"}
    | {"negf", "absf", "copysign", "fma"}
)


@RULES.rule
def clamp(op: tt.ClampFOp, b: Builder) -> Replacement:
    larger, smaller = ("maximumf", "minimumf") if op.propagate_nan else ("maxnumf", "minnumf")
    return b.binary(smaller, b.binary(larger, op.source, op.low), op.high)


@RULES.rule
def sign_of_narrow_float(op: arith.MathOp, b: Builder) -> Replacement:
    """Where zero has two signs, the sign is only a bit."""
    fmt, name = format_of(op.result), op.mnemonic
    if name not in ("negf", "absf", "copysign") or fmt is None or not is_narrow(op.result):
        return None
    if fmt.specials is Specials.NAN_FOR_MINUS_ZERO:
        return None
    bits = as_integer(b, op.arguments[0])
    bits = b.xor(bits, fmt.sign_bit) if name == "negf" else b.and_(bits, fmt.sign_bit - 1)
    if name == "copysign":
        bits = b.or_(bits, b.and_(as_integer(b, op.arguments[1]), fmt.sign_bit))
    return b.cast("bitcast", bits, element_of(op.result))


@RULES.rule
def compute_in_single(op: arith.BinaryOp | arith.MathOp | arith.CmpFOp, b: Builder) -> Replacement:
    """bf16 and fp8 arithmetic, and the functions of f16, are done in f32 and rounded once."""
    first, name = op.operands[0], op.mnemonic
    if not (is_narrow(first) or (format_of(first) is F16 and name not in _IN_HALF)):
        return None
    wide = [b.convert(operand, f32) for operand in op.operands]
    if isinstance(op, arith.CmpFOp):
        return b.compare(op.predicate, *wide)
    found = b.math(name, *wide) if isinstance(op, arith.MathOp) else b.binary(name, *wide)
    return b.convert(found, element_of(first))


@RULES.rule
def combine_lanes_in_words(op: xe.WarpReduceOp, b: Builder) -> Replacement:
    def combined(value: SSAValue) -> SSAValue:
        return b.value(xe.WarpReduceOp(op.kind, value, op.cluster))

    element = element_of(op.source)
    if element == i1:
        return b.resize(combined(b.resize(op.source, i32)), i1)
    return b.convert(combined(b.convert(op.source, f32)), element) if is_narrow(element) else None


@RULES.rule
def extreme_with_nan(op: arith.BinaryOp, b: Builder) -> Replacement:
    """NaN wins, and -0 is below 0."""
    if (name := op.mnemonic) not in ("minimumf", "maximumf"):
        return None
    beats, merge = ("olt", "ori") if name == "minimumf" else ("ogt", "andi")
    x, y = op.operands
    if not target_of(op).is_gpu:
        # Each is one instruction of x86, and they differ only for zeros and NaN.
        ways = [b.select(b.compare(beats, p, q), p, q) for p, q in ((x, y), (y, x))]
        bits = b.binary(merge, *(as_integer(b, way) for way in ways))
        if merge == "andi":  # which could clear a NaN's bits
            bits = b.or_(bits, b.cast("extsi", b.compare("uno", x, y), element_of(bits)))
        return b.cast("bitcast", bits, element_of(x))
    tie = b.cast("bitcast", b.binary(merge, as_integer(b, x), as_integer(b, y)), element_of(x))
    found = b.select(b.compare("oeq", x, y), tie, b.select(b.compare(beats, x, y), x, y))
    return b.select(b.compare("une", x, x), x, found)


@RULES.rule
def rounded_quotient(op: arith.BinaryOp, b: Builder) -> Replacement:
    """An inexact quotient moves one step if truncation took it the other way."""
    if (name := op.mnemonic) not in ("ceildivsi", "floordivsi"):
        return None
    x, y = op.operands
    side, step = ("sge", 1) if name == "ceildivsi" else ("slt", -1)
    inexact = b.compare("ne", b.binary("remsi", x, y), 0)
    quotient = b.binary("divsi", x, y)
    moves = b.and_(inexact, b.compare(side, b.xor(x, y), 0))
    return b.select(moves, b.add(quotient, step), quotient)
