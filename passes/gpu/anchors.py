"""How a pass states the layout that one op wants, leaving the rest to propagation."""

from collections.abc import Callable, Sequence

from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects import ttg
from ...dialects.builder import Builder
from ...dialects.types import encoding_of, is_tensor, with_encoding


def has_layout(op: Operation) -> bool:
    return any(encoding_of(value) is not None for value in (*op.results, *op.operands[:1]))


def retype(value: SSAValue, encoding: Attribute | None) -> SSAValue:
    """Changes a tile's encoding where it is defined. The value that was passed in is then stale."""
    if encoding_of(value) == encoding:
        return value
    return Rewriter.replace_value_with_new_type(value, with_encoding(value, encoding))


def after(value: SSAValue) -> Builder:
    """A builder at the first place where `value` is defined."""
    owner = value.owner
    if isinstance(owner, Block):
        parent = owner.parent_op()
        assert parent is not None
        return Builder(owner, owner.first_op, parent.location)
    assert owner.parent is not None
    return Builder(owner.parent, owner.next_op, owner.location)


def converted(b: Builder, tile: SSAValue, encoding: Attribute | None) -> SSAValue:
    return tile if encoding_of(tile) == encoding else b.value(ttg.ConvertLayoutOp(tile, encoding))


def follow(value: SSAValue, change: Callable[[Builder, SSAValue], SSAValue]) -> None:
    """Gives the users of a value what `change` builds from it, right after its definition."""
    uses = list(value.uses)
    changed = change(after(value), value)
    for use in uses:
        use.operation.operands[use.index] = changed


def define_in(value: SSAValue, encoding: Attribute | None, seen_as: Attribute | None) -> None:
    """Changes the encoding in which a tile is made, and converts it for its users."""
    follow(retype(value, encoding), lambda b, tile: converted(b, tile, seen_as))


def anchor(op: Operation, operands: Sequence[Attribute | None], result: Attribute | None) -> None:
    """Gives the op these encodings, between conversions from and to those it had."""
    b = Builder.before(op)
    for n, (operand, encoding) in enumerate(zip(op.operands, operands, strict=True)):
        if is_tensor(operand):
            op.operands[n] = converted(b, operand, encoding)
    for old in filter(is_tensor, op.results):
        define_in(old, result, encoding_of(old))
