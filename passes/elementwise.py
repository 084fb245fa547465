"""What both back ends make of an elementwise op: the same op on registers, pointers as integers."""

from collections.abc import Sequence

from xdsl.ir import Attribute, SSAValue

from ..dialects import arith, tt
from ..dialects.builder import Builder
from ..dialects.types import (
    Typed,
    bytes_of,
    element_of,
    i64,
    is_pointer,
    length_of,
    pointee_of,
    vector,
)


def lane_element(item: Typed) -> Attribute:
    return i64 if is_pointer(item) else element_of(item)


def elementwise(b: Builder, op: arith.ElementwiseOp, operands: Sequence[SSAValue]) -> SSAValue:
    """Applies `op` to vectors of one length. A scalar among them stands for all its registers."""
    longest = max(operands, key=length_of)
    operands = [b.like(operand, longest) for operand in operands]
    if isinstance(op, tt.AddPtrOp):
        offset = b.mul(b.resize(operands[1], i64), bytes_of(pointee_of(op.pointer)))
        return b.add(operands[0], offset)
    if isinstance(op, arith.CastOp) and (is_pointer(op.source) or is_pointer(op.result)):
        return b.resize(operands[0], lane_element(op.result), is_signed=False)
    result = vector(length_of(longest), lane_element(op.result))
    return b.value(op.create(operands=operands, result_types=[result], properties=op.properties))
