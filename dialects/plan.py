"""`plan`: accesses whose addresses are known to form a regular grid. Its text is private.

Access planning makes these from loads and stores, behind a guard where the proof needs one.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, result_def

from .base import Op
from .constraints import (
    need,
)
from .properties import int_prop, ints_prop
from .traits import Effect
from .types import (
    i32,
    i64,
    shape_of,
)


class Window(NamedTuple):
    """A tile's place in a matrix that meets the rules of 2D block IO.

    Element (row, column) of the window is `(y + row) * pitch + (x + column) * size` bytes from
    `base`. It is inside if `0 <= y + row < height` and `0 <= (x + column) * size < width`.
    """

    base: SSAValue  # an i64 address; the rest are i32
    width: SSAValue
    height: SSAValue
    pitch: SSAValue
    x: SSAValue
    y: SSAValue


class WindowOp(Op):
    """`axes` names the tile's dimensions that are the rows and the columns. Others have size 1."""

    base = operand_def(i64)
    width = operand_def(i32)
    height = operand_def(i32)
    pitch = operand_def(i32)
    x = operand_def(i32)
    y = operand_def(i32)
    axes = ints_prop()

    def verify_(self) -> None:
        if isinstance(self, PrefetchOp):
            shape = self.shape
        else:
            shape = shape_of(self.value if isinstance(self, StoreOp) else self.results[0])
        axes = set(self.axes) & set(range(len(shape)))
        need(len(self.axes) == len(axes) == 2, "two axes of its tile", self.axes)
        need(prod(shape) == prod(shape[axis] for axis in axes), "other dimensions of size 1", shape)


@irdl_op_definition
class LoadOp(WindowOp):
    """Elements outside the matrix are zero."""

    name = "plan.load"
    EFFECT = Effect.READ
    result = result_def()

    def __init__(self, window: Window, axes: tuple[int, int], result_type: Attribute) -> None:
        self._init(window, [result_type], axes=axes)


@irdl_op_definition
class StoreOp(WindowOp):
    name = "plan.store"
    EFFECT = Effect.WRITE
    value = operand_def()

    def __init__(self, window: Window, axes: tuple[int, int], value: SSAValue) -> None:
        self._init([*window, value], axes=axes)


@irdl_op_definition
class PrefetchOp(WindowOp):
    """The warps of a program share the work. `axes` is (0, 1)."""

    name = "plan.prefetch"
    EFFECT = Effect.OUTPUT
    shape = ints_prop()
    element_bytes = int_prop()

    def __init__(self, window: Window, shape: Sequence[int], element_bytes: int) -> None:
        self._init(window, axes=(0, 1), shape=tuple(shape), element_bytes=element_bytes)
