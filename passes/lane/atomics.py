"""Atomics that a target lacks, from those that it has."""

from xdsl.ir import SSAValue

from ...core.targets import Feature, Target
from ...dialects import xe
from ...dialects.builder import Builder, Values
from ...dialects.tt import RMW_OPERATORS
from ...dialects.types import bits_of, f16, i32, i64, is_float
from ..rewriting import Replacement, Rules
from .bits import as_integer

RULES = Rules()
#: Negative floats are ordered as their bits are, backwards.
_FOR_NEGATIVES = {"max": "umin", "min": "umax"}


@RULES.rule
def extreme_of_floats(op: xe.AtomicOp, b: Builder) -> Replacement:
    """One integer atomic, chosen by the value's sign, orders by value with -0 below 0."""
    if op.kind not in _FOR_NEGATIVES or not is_float(op.value) or bits_of(op.value) < 32:
        return None
    bits = as_integer(b, op.value)

    def update(kind: str) -> Values:
        return [b.value(xe.AtomicOp(kind, op.base, op.offset, bits, op.sem, op.scope, op.mask))]

    negative = b.compare("slt", bits, 0)
    (old,) = b.branch(negative, lambda: update(_FOR_NEGATIVES[op.kind]), lambda: update(op.kind))
    return b.cast("bitcast", old, op.value.type)


@RULES.rule
def part_of_a_word(op: xe.AtomicOp, b: Builder, target: Target) -> Replacement:
    """A compare-exchange loop on the enclosing word, which writes the neighbours back unchanged."""
    if bits_of(op.value) >= 32:
        return None
    if op.kind == "fadd" and op.value.type == f16 and target.has(Feature.F16_ATOMIC_ADD):
        return None
    zero = b.from_bits(0, op.value.type)
    return b.branch(op.mask, lambda: [_update_word(b, op)], lambda: [zero])


def _update_word(b: Builder, op: xe.AtomicOp) -> SSAValue:
    address = b.resize(op.offset, i32)
    if op.base.type == i64:  # buffers are aligned already
        address = b.add(address, b.resize(op.base, i32))
    within = b.and_(address, 3)
    offset = b.sub(op.offset, b.resize(within, op.offset.type))
    shift = b.shl(within, 3)
    part = as_integer(b, op.value).type

    def access(kind: str, sem: str, word: SSAValue, expected: SSAValue | None = None) -> SSAValue:
        return b.value(xe.AtomicOp(kind, op.base, offset, word, sem, op.scope, None, expected))

    def field(word: SSAValue) -> SSAValue:
        return b.cast("bitcast", b.resize(b.shr(word, shift), part), op.value.type)

    def attempt(word: SSAValue) -> tuple[SSAValue, Values]:
        old = field(word)
        change = b.xor(as_integer(b, old), as_integer(b, _updated(b, op, old)))
        wanted = b.xor(word, b.shl(b.resize(change, i32, is_signed=False), shift))
        seen = access("cas", op.sem, wanted, word)
        return b.compare("ne", seen, word), [seen]

    if op.kind == "load":
        return field(access("load", op.sem, b.constant(0)))
    return field(*b.repeat([access("load", "relaxed", b.constant(0))], attempt))


def _updated(b: Builder, op: xe.AtomicOp, old: SSAValue) -> SSAValue:
    if op.expected is not None:
        matches = b.compare("eq", as_integer(b, old), as_integer(b, op.expected))
        return b.select(matches, op.value, old)
    if op.kind in _FOR_NEGATIVES and is_float(old):
        old_bits, bits = as_integer(b, old), as_integer(b, op.value)
        backwards = b.binary(RMW_OPERATORS[_FOR_NEGATIVES[op.kind]], old_bits, bits)
        forwards = b.binary(RMW_OPERATORS[op.kind], old_bits, bits)
        found = b.select(b.compare("slt", bits, 0), backwards, forwards)
        return b.cast("bitcast", found, old.type)
    return b.binary(RMW_OPERATORS[op.kind], old, op.value) if op.kind in RMW_OPERATORS else op.value
