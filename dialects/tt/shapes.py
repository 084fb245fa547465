"""Ops that make tiles and move their elements about.

A constructor's `encoding` is that of the result.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, result_def

from ..base import Op, flag_prop, int_prop, ints_prop
from ..types import element_of, shape_of, tensor, with_element, with_shape


@irdl_op_definition
class MakeRangeOp(Op):
    name = "tt.make_range"
    result = result_def()
    start = int_prop()
    end = int_prop()

    def __init__(self, start: int, end: int, encoding: Attribute | None = None) -> None:
        self._init((), [tensor((end - start,), i32, encoding)], start=start, end=end)


class RearrangeOp(Op):
    """Each element of the result is an element of the one operand."""

    source = operand_def()
    result = result_def()


@irdl_op_definition
class SplatOp(RearrangeOp):
    name = "tt.splat"

    def __init__(
        self, source: SSAValue, shape: Sequence[int], encoding: Attribute | None = None
    ) -> None:
        self._init([source], [tensor(tuple(shape), source.type, encoding)])


@irdl_op_definition
class UnsplatOp(RearrangeOp):
    name = "tt.unsplat"

    def __init__(self, source: SSAValue) -> None:
        self._init([source], [element_of(source)])


@irdl_op_definition
class BroadcastOp(RearrangeOp):
    name = "tt.broadcast"

    def __init__(self, source: SSAValue, shape: Sequence[int]) -> None:
        self._init([source], [with_shape(source, shape)])


@irdl_op_definition
class ExpandDimsOp(RearrangeOp):
    name = "tt.expand_dims"
    axis = int_prop()

    def __init__(self, source: SSAValue, axis: int, encoding: Attribute | None = None) -> None:
        shape = shape_of(source)
        result = tensor((*shape[:axis], 1, *shape[axis:]), element_of(source), encoding)
        self._init([source], [result], axis=axis)


@irdl_op_definition
class ReshapeOp(RearrangeOp):
    """Keeps row-major order, even where `allow_reorder` permits another."""

    name = "tt.reshape"
    allow_reorder = flag_prop()
    efficient_layout = flag_prop()

    def __init__(
        self, source: SSAValue, shape: Sequence[int], encoding: Attribute | None = None
    ) -> None:
        self._init([source], [tensor(tuple(shape), element_of(source), encoding)])


@irdl_op_definition
class TransOp(RearrangeOp):
    name = "tt.trans"
    order = ints_prop()

    def __init__(
        self, source: SSAValue, order: Sequence[int], encoding: Attribute | None = None
    ) -> None:
        shape = tuple(shape_of(source)[dim] for dim in order)
        self._init([source], [tensor(shape, element_of(source), encoding)], order=tuple(order))


@irdl_op_definition
class JoinOp(Op):
    """Stacks two tiles along a new last dimension."""

    name = "tt.join"
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()

    def __init__(self, lhs: SSAValue, rhs: SSAValue, encoding: Attribute | None = None) -> None:
        self._init([lhs, rhs], [tensor((*shape_of(lhs), 2), element_of(lhs), encoding)])


@irdl_op_definition
class SplitOp(Op):
    name = "tt.split"
    source = operand_def()
    lhs = result_def()
    rhs = result_def()

    def __init__(self, source: SSAValue, encoding: Attribute | None = None) -> None:
        self._init([source], [tensor(shape_of(source)[:-1], element_of(source), encoding)] * 2)


@irdl_op_definition
class CatOp(Op):
    """Concatenates along the first dimension."""

    name = "tt.cat"
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        rows, *rest = shape_of(lhs)
        self._init([lhs, rhs], [with_shape(lhs, (2 * rows, *rest))])


@irdl_op_definition
class GatherOp(Op):
    """NumPy's `take_along_axis`."""

    name = "tt.gather"
    source = operand_def()
    indices = operand_def()
    result = result_def()
    axis = int_prop()
    efficient_layout = flag_prop()

    def __init__(self, source: SSAValue, indices: SSAValue, axis: int) -> None:
        self._init([source, indices], [with_element(indices, element_of(source))], axis=axis)
