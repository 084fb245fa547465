"""How the layout of each op's result follows from its operands', and theirs from it."""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects import tt
from ...dialects.base import Op
from ...dialects.encodings import Blocked, BlockedAttr, Slice, SliceAttr
from ...dialects.layouts import layout_for, linear_encoding
from ...dialects.linear import Layout, dim_bits
from ...dialects.types import Shape, is_tensor, shape_of

_MAX_DEPTH = 48


def rematerializable_in(root: Operation) -> set[SSAValue]:
    """The tiles that follow from scalars and positions alone, and so are free in any layout."""
    depths: dict[SSAValue, int] = {}
    for op in root.walk():
        if (
            isinstance(op, Op)
            and op.REMATERIALIZABLE
            and is_tensor(op.results[0])
            and not op.effects
        ):
            tiles = [depths.get(v, _MAX_DEPTH) for v in op.operands if is_tensor(v)]
            if (depth := max(tiles, default=0)) < _MAX_DEPTH:
                depths[op.results[0]] = depth + 1
    return set(depths)


@dataclass(frozen=True)
class Constraint:
    """Either direction gives None where the encoding on its side implies none on the other."""

    to_result: Callable[[Attribute], Attribute | None] = lambda encoding: encoding
    to_operand: Callable[[Attribute], Attribute | None] = lambda encoding: encoding


SAME = Constraint()


def constraint_of(op: Operation) -> Constraint:
    """The constraint between an op's tile operands and its result. Most ops keep the layout."""
    match op:
        case tt.BroadcastOp():
            # A small tile's layout would spread a large one badly.
            return Constraint(to_result=lambda _: None)
        case tt.ExpandDimsOp():
            reshape = _through_layouts(op, Layout.reshaped, Layout.reshaped)
            return Constraint(
                lambda encoding: _parent(encoding, op.axis) or reshape.to_result(encoding),
                lambda encoding: SliceAttr(Slice(op.axis, encoding)),
            )
        case tt.ReshapeOp():
            return _through_layouts(op, Layout.reshaped, Layout.reshaped)
        case tt.TransOp():
            inverse = [op.order.index(dim) for dim in range(len(op.order))]
            return Constraint(
                lambda encoding: _permuted(encoding, shape_of(op.source), op.order),
                lambda encoding: _permuted(encoding, shape_of(op.result), tuple(inverse)),
            )
        case tt.InterleaveOp():
            bit = pair_bit(op)
            return _through_layouts(
                op,
                lambda layout, shape: paired(layout, shape, bit),
                lambda layout, shape: unpaired(layout, shape, bit),
            )
        case tt.SplitOp():
            return _through_layouts(
                op,
                lambda layout, shape: unpaired(layout, shape, 1),
                lambda layout, shape: paired(layout, shape, 1),
            )
        case _:
            return SAME


def pair_bit(op: tt.InterleaveOp) -> int:
    """The bit of the result's index that tells the two halves of a pair apart."""
    return dim_bits(shape_of(op.result), op.axis)[0]


def paired(layout: Layout, shape: Shape, bit: int) -> Layout:
    """Each element becomes two, in neighbouring registers, which differ in `bit`."""
    wider = layout.mapped(shape, lambda basis: basis * 2 if basis >= bit else basis)
    return wider.with_registers((bit, *wider.registers))


def unpaired(layout: Layout, shape: Shape, bit: int) -> Layout:
    return layout.without([bit]).mapped(shape, lambda basis: basis // 2 if basis > bit else basis)


Rule = Callable[[Layout, Shape], Layout]


def _through_layouts(op: Operation, forward: Rule, backward: Rule) -> Constraint:
    source, result = shape_of(op.operands[0]), shape_of(op.results[0])
    return Constraint(
        lambda encoding: linear_encoding(forward(layout_for(encoding, source), result)),
        lambda encoding: linear_encoding(backward(layout_for(encoding, result), source)),
    )


def _parent(encoding: Attribute, dim: int) -> Attribute | None:
    return (
        encoding.data.parent
        if isinstance(encoding, SliceAttr) and encoding.data.dim == dim
        else None
    )


def _permuted(encoding: Attribute, shape: Shape, order: Shape) -> Attribute:
    if not isinstance(encoding, BlockedAttr):
        return linear_encoding(layout_for(encoding, shape).permuted(order))
    old = encoding.data
    sizes = (old.size_per_thread, old.threads_per_warp, old.warps)
    per_thread, lanes, warps = (tuple(each[dim] for dim in order) for each in sizes)
    return BlockedAttr(Blocked(per_thread, lanes, warps, tuple(map(order.index, old.order))))
