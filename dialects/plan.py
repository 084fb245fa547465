"""`plan`: accesses whose addresses are known to form a regular grid. Its text is private.

Access planning makes these from loads and stores, behind a guard where the proof needs one.
"""

from collections.abc import Sequence
from math import prod

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, result_def

from .constraints import need
from .properties import int_prop, ints_prop
from .traits import Effect
from .types import shape_of
from .xe import SurfaceOp


class BlockOp(SurfaceOp):
    """A tile in a surface that meets the rules of 2D block IO. `block` is the six operands.

    Element (row, column) is `(y + row) * pitch + (x + column) * size` bytes from `base`. It is
    inside if `0 <= y + row < height` and `0 <= (x + column) * size < width`.
    `axes` names the tile's dimensions that are the rows and the columns. Others have size 1.
    """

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
class LoadOp(BlockOp):
    """Elements outside the surface are zero."""

    name = "plan.load"
    EFFECT = Effect.READ
    result = result_def()

    def __init__(
        self, block: Sequence[SSAValue], axes: tuple[int, int], result_type: Attribute
    ) -> None:
        self._init(block, [result_type], axes=axes)


@irdl_op_definition
class StoreOp(BlockOp):
    name = "plan.store"
    EFFECT = Effect.WRITE
    value = operand_def()

    def __init__(self, block: Sequence[SSAValue], axes: tuple[int, int], value: SSAValue) -> None:
        self._init([*block, value], axes=axes)


@irdl_op_definition
class PrefetchOp(BlockOp):
    """The warps of a program share the work. `axes` is (0, 1)."""

    name = "plan.prefetch"
    EFFECT = Effect.OUTPUT
    shape = ints_prop()
    element_bytes = int_prop()

    def __init__(self, block: Sequence[SSAValue], shape: Sequence[int], element_bytes: int) -> None:
        self._init(block, axes=(0, 1), shape=tuple(shape), element_bytes=element_bytes)
