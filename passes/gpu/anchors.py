"""How a pass states the layout that one op wants, leaving the rest to propagation."""

from collections.abc import Sequence

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.builder import Builder
from ...dialects.types import encoding_of, is_tensor, with_encoding
from ..rewriting import rewrite_uses
from ..tiles import to_layout


def has_layout(op: Operation) -> bool:
    return any(encoding_of(value) is not None for value in (*op.results, *op.operands[:1]))


def retype(value: SSAValue, encoding: Attribute | None) -> SSAValue:
    """Changes a tile's encoding where it is defined. The value that was passed in is then stale."""
    if encoding_of(value) == encoding:
        return value
    return Rewriter.replace_value_with_new_type(value, with_encoding(value, encoding))


def define_in(value: SSAValue, encoding: Attribute | None, seen_as: Attribute | None) -> None:
    """Changes the encoding in which a tile is made, and converts it for its users."""
    rewrite_uses(retype(value, encoding), lambda b, tile: to_layout(tile, seen_as, b))


def anchor(op: Operation, operands: Sequence[Attribute | None], result: Attribute | None) -> None:
    """Gives the op these encodings, between conversions from and to those it had."""
    b = Builder.before(op)
    for n, (operand, encoding) in enumerate(zip(op.operands, operands, strict=True)):
        op.operands[n] = to_layout(operand, encoding, b)
    for old in filter(is_tensor, op.results):
        define_in(old, result, encoding_of(old))
