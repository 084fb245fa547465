"""Ops that make tiles and move their elements about.

A constructor's `encoding` is that of the result. Where an op changes a tile's shape, its result may
have any layout.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, result_def

from ..base import Op
from ..constraints import need, need_axis, need_indices, need_order, need_tile, need_type
from ..properties import flag_prop, int_prop, ints_prop
from ..types import (
    element_of,
    encoding_of,
    is_tensor,
    length_of,
    shape_of,
    tensor,
    with_element,
    with_shape,
)


@irdl_op_definition
class MakeRangeOp(Op):
    name = "tt.make_range"
    REMATERIALIZABLE = True
    result = result_def()
    start = int_prop()
    end = int_prop()

    def __init__(self, start: int, end: int, encoding: Attribute | None = None) -> None:
        self._init((), [tensor((end - start,), i32, encoding)], start=start, end=end)

    def verify_(self) -> None:
        need(self.start < self.end, "its start below its end", self.start, self.end)
        need_tile(self.result, "result", [self.end - self.start], i32)


class RearrangeOp(Op):
    """Each element of the result is an element of the one operand."""

    REMATERIALIZABLE = True
    SYNTAX = "$source{} : @source -> @result"

    source = operand_def()
    result = result_def()

    def verify_(self) -> None:
        source, result = self.source, self.result
        need(element_of(source) == element_of(result), "one element type", source, result)
        wanted = not isinstance(self, SplatOp), not isinstance(self, UnsplatOp)
        roles = ["a tile" if tile else "a scalar" for tile in wanted]
        takes_tile = is_tensor(source) if wanted[0] else bool(shape_of(source))
        need((takes_tile, is_tensor(result)) == wanted, " and ".join(roles), source, result)
        if isinstance(self, ReshapeOp | UnsplatOp):
            same = length_of(source) == length_of(result)
            need(same, "as many elements on both sides", source, result)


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
    SYNTAX = "$source{} : @source", lambda t: [element_of(t["source"])]

    def __init__(self, source: SSAValue) -> None:
        self._init([source], [element_of(source)])


@irdl_op_definition
class BroadcastOp(RearrangeOp):
    name = "tt.broadcast"

    def __init__(self, source: SSAValue, shape: Sequence[int]) -> None:
        self._init([source], [with_shape(source, shape)])

    def verify_(self) -> None:
        super().verify_()
        old, new = shape_of(self.source), shape_of(self.result)
        fits = len(old) == len(new) and all(n in (1, m) for n, m in zip(old, new, strict=True))
        need(fits, "to change only sizes of 1", self.source, self.result)
        alike = (encoding_of(self.source) is None) == (encoding_of(self.result) is None)
        need(alike, "a layout on both sides or on neither", self.source, self.result)


@irdl_op_definition
class ExpandDimsOp(RearrangeOp):
    name = "tt.expand_dims"
    axis = int_prop()

    def __init__(self, source: SSAValue, axis: int, encoding: Attribute | None = None) -> None:
        shape = shape_of(source)
        result = tensor((*shape[:axis], 1, *shape[axis:]), element_of(source), encoding)
        self._init([source], [result], axis=axis)

    def verify_(self) -> None:
        super().verify_()
        shape = shape_of(self.source)
        need_axis(self.axis, len(shape) + 1)
        need_tile(
            self.result,
            "result",
            (*shape[: self.axis], 1, *shape[self.axis :]),
            element_of(self.source),
        )


@irdl_op_definition
class ReshapeOp(RearrangeOp):
    """Keeps row-major order, even where `allow_reorder` permits another."""

    name = "tt.reshape"
    SYNTAX = "$source` $allow_reorder`` $efficient_layout`{} : @source -> @result"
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

    def verify_(self) -> None:
        super().verify_()
        shape = shape_of(self.source)
        need_order(self.order, len(shape))
        need_tile(
            self.result, "result", [shape[dim] for dim in self.order], element_of(self.source)
        )


class InterleaveOp(Op):
    """Each position in its operands gives two elements of the result, neighbours along `axis`."""

    result = result_def()

    @property
    def axis(self) -> int:
        return len(shape_of(self.result)) - 1


@irdl_op_definition
class JoinOp(InterleaveOp):
    """Stacks two tiles along a new last dimension."""

    name = "tt.join"
    SYNTAX = "$lhs, $rhs{} : @lhs -> @result"
    lhs = operand_def()
    rhs = operand_def()

    def __init__(self, lhs: SSAValue, rhs: SSAValue, encoding: Attribute | None = None) -> None:
        self._init([lhs, rhs], [tensor((*shape_of(lhs), 2), element_of(lhs), encoding)])

    def verify_(self) -> None:
        need_type(self.rhs, self.lhs, "second operand")
        need_tile(self.result, "result", (*shape_of(self.lhs), 2), element_of(self.lhs))


@irdl_op_definition
class SplitOp(Op):
    name = "tt.split"
    SYNTAX = "$source{} : @source -> @lhs", lambda t: [t["lhs"]] * 2
    source = operand_def()
    lhs = result_def()
    rhs = result_def()

    def __init__(self, source: SSAValue, encoding: Attribute | None = None) -> None:
        self._init([source], [tensor(shape_of(source)[:-1], element_of(source), encoding)] * 2)

    def verify_(self) -> None:
        shape = shape_of(self.source)
        need(shape[-1:] == (2,), "a last dimension of 2", self.source)
        need_type(self.rhs, self.lhs, "second result")
        fits = shape_of(self.lhs) == shape[:-1] and element_of(self.lhs) == element_of(self.source)
        need(fits, "results like its operand without the last dimension", self.source, self.lhs)


@irdl_op_definition
class CatOp(Op):
    """Concatenates along the first dimension."""

    name = "tt.cat"
    SYNTAX = "$lhs, $rhs{} : @lhs -> @result"
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        rows, *rest = shape_of(lhs)
        self._init([lhs, rhs], [with_shape(lhs, (2 * rows, *rest))])

    def verify_(self) -> None:
        need(shape_of(self.lhs), "tiles", self.lhs)
        need_type(self.rhs, self.lhs, "second operand")
        rows, *rest = shape_of(self.lhs)
        need_tile(self.result, "result", (2 * rows, *rest), element_of(self.lhs))


@irdl_op_definition
class GatherOp(Op):
    """NumPy's `take_along_axis`."""

    name = "tt.gather"
    VECTORIZABLE = False
    SYNTAX = "$source[$indices]{} : @function"
    source = operand_def()
    indices = operand_def()
    result = result_def()
    axis = int_prop()
    efficient_layout = flag_prop()

    def __init__(self, source: SSAValue, indices: SSAValue, axis: int) -> None:
        self._init([source, indices], [with_element(indices, element_of(source))], axis=axis)

    def verify_(self) -> None:
        need_indices(self.indices, self.axis, shape_of(self.source))
        need_type(self.result, with_element(self.indices, element_of(self.source)), "result")
