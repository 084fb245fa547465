"""Small questions about tiles, and ways to build them, that several passes share."""

from collections.abc import Sequence
from typing import TypeVar

from xdsl.ir import Attribute, Block, Operation, SSAValue

from ..dialects import arith, scf, tt, ttg
from ..dialects.builder import Builder
from ..dialects.types import (
    element_of,
    encoding_of,
    i1,
    i64,
    is_pointer,
    is_tensor,
    length_of,
    shape_of,
    with_element,
)

OpT = TypeVar("OpT", bound=Operation)


def is_uniform(value: SSAValue) -> bool:
    """Whether it is plain to see that all the elements are the same."""
    splat = isinstance(value.owner, tt.SplatOp)
    return splat or not shape_of(value) or arith.constant_bits(value) is not None


def feeds_a_dot(tile: SSAValue, budget: int = 16) -> bool:
    """Whether it becomes a multiplicand, through a few branches and elementwise ops."""
    for use in tile.uses if budget else ():
        op, made = use.operation, None
        if isinstance(op, tt.ProductOp) and use.index < 2:
            return True
        if isinstance(op, scf.YieldOp) and isinstance(branch := op.parent_op(), scf.IfOp):
            made = branch.results[use.index]
        elif isinstance(op, arith.ElementwiseOp | tt.RearrangeOp) and not is_pointer(op.result):
            made = op.result
        if made and length_of(made) == length_of(tile) and feeds_a_dot(made, budget // 2):
            return True
    return False


def scalar_of(value: SSAValue, b: Builder) -> SSAValue:
    """The element of a uniform value."""
    if isinstance(value.owner, tt.SplatOp):
        return value.owner.source
    bits = arith.constant_bits(value)
    return value if bits is None or not shape_of(value) else b.from_bits(bits, element_of(value))


def filled(scalar: SSAValue, result_type: Attribute, b: Builder) -> SSAValue:
    if (bits := arith.constant_bits(scalar)) is not None:
        return b.from_bits(bits, result_type)
    if not is_tensor(result_type):
        return scalar
    return b.value(tt.SplatOp(scalar, shape_of(result_type), encoding_of(result_type)))


def zero_of(result_type: Attribute, b: Builder) -> SSAValue:
    if not is_pointer(result_type):
        return b.from_bits(0, result_type)
    return b.value(
        tt.IntToPtrOp(b.constant(0, with_element(result_type, i64)), element_of(result_type))
    )


def to_layout(value: SSAValue, encoding: Attribute | None, b: Builder) -> SSAValue:
    if not is_tensor(value) or encoding_of(value) == encoding:
        return value
    return b.value(ttg.ConvertLayoutOp(value, encoding))


def copied(op: OpT, operands: Sequence[SSAValue], types: Sequence[Attribute], b: Builder) -> OpT:
    """An op of the same kind and properties, on as many other operands."""
    return b.insert(
        type(op).create(operands=operands, result_types=types, properties=op.properties)
    )


def inherit_hints(new: OpT, old: Operation) -> OpT:
    """Hands on the hints of an access and how it is cached."""
    new.attributes.update(old.attributes)
    if isinstance(new, tt.CachedOp) and isinstance(old, tt.CachedOp):
        new.cache, new.evict = old.cache, old.evict
    if isinstance(new, tt.LoadOp) and isinstance(old, tt.LoadOp):
        new.volatile = old.volatile
    return new


def all_of(conditions: SSAValue, b: Builder) -> SSAValue:
    """Whether every element is true, as a scalar."""
    conditions = to_layout(conditions, None, b)
    for axis in reversed(range(len(shape_of(conditions)))):
        combiner = Block(arg_types=[i1, i1])
        with b.inside(combiner):
            b.insert(tt.ReduceReturnOp(b.and_(*combiner.args)))
        conditions = b.insert(tt.ReduceOp([conditions], axis, combiner)).results[0]
    return conditions


def inline_block(block: Block, arguments: Sequence[SSAValue], b: Builder) -> list[SSAValue]:
    """Moves a block's ops to the builder's place, and gives the operands of its terminator."""
    for parameter, argument in zip(block.args, arguments, strict=True):
        parameter.replace_all_uses_with(argument)
    *body, end = block.ops
    for op in body:
        b.insert(block.detach_op(op))
    return list(end.operands)
