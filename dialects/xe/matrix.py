"""The matrix engine and its 2D block IO."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, result_def, var_operand_def

from ...core.engines import DEPTHS
from ..base import Op
from ..constraints import FLOAT, INTEGER, need, need_kind, need_one_of, need_registers, need_type
from ..properties import ints_prop, str_prop
from ..traits import Effect
from ..types import i32, i64, length_of
from .registers import CollectiveOp


class Surface(NamedTuple):
    """A matrix in global memory, as the 2D block instructions take it. All but `base` are i32."""

    base: SSAValue
    width: SSAValue  # bytes
    height: SSAValue  # rows
    pitch: SSAValue  # bytes


class BlockShape(NamedTuple):
    """`count` blocks side by side, measured in memory before any transpose."""

    element_bytes: int
    width: int
    height: int
    count: int = 1  # pyright: ignore[reportIncompatibleMethodOverride]


class SurfaceOp(Op):
    """Touches a 2D block of a `Surface`, from `x` elements and `y` rows into it."""

    base = operand_def(i64)
    width = operand_def(i32)
    height = operand_def(i32)
    pitch = operand_def(i32)
    x = operand_def(i32)
    y = operand_def(i32)


class BlockOp(SurfaceOp, CollectiveOp):
    """Registers are integers, in the hardware's own order."""

    dimensions = ints_prop("block")

    @property
    def block(self) -> BlockShape:
        return BlockShape(*self.dimensions)

    def verify_(self) -> None:
        sizes = self.dimensions
        need(len(sizes) == 4 and min(sizes) > 0, "four positive sizes in its block")
        need_one_of(self.block.element_bytes, (1, 2, 4, 8), "element size")
        for data in (*self.results, *self.operands[6:]):
            need_registers(data, "data")
            need_kind(data, "data", INTEGER)


@irdl_op_definition
class BlockLoadOp(BlockOp):
    name = "xe.block_load"
    EFFECT = Effect.READ
    result = result_def()
    kind = str_prop()

    def __init__(
        self,
        kind: str,
        block: BlockShape,
        surface: Surface,
        x: SSAValue,
        y: SSAValue,
        result_type: Attribute,
    ) -> None:
        self._init([*surface, x, y], [result_type], kind=kind, dimensions=block)

    def verify_(self) -> None:
        super().verify_()
        need_one_of(self.kind, ("plain", "transform", "transpose"), "kind")


@irdl_op_definition
class BlockStoreOp(BlockOp):
    name = "xe.block_store"
    EFFECT = Effect.WRITE
    value = operand_def()

    def __init__(
        self, block: BlockShape, surface: Surface, x: SSAValue, y: SSAValue, value: SSAValue
    ) -> None:
        self._init([*surface, x, y, value], dimensions=block)


@irdl_op_definition
class BlockPrefetchOp(BlockOp):
    name = "xe.block_prefetch"
    EFFECT = Effect.OUTPUT

    def __init__(self, block: BlockShape, surface: Surface, x: SSAValue, y: SSAValue) -> None:
        self._init([*surface, x, y], dimensions=block)


@irdl_op_definition
class DpasOp(CollectiveOp):
    """One matrix multiply-accumulate, with as many rows as `c` has registers.

    A format is f16, bf16, tf32, s8, u8, e4m3, e5m2 or e2m1. `a` and `b` are packed as the hardware
    wants them: f32 for tf32; else i32, but i16 for `a` on 16 lanes. `c` is f32, i32, f16 or bf16.
    The E8M0 scales come together, as one i8 for each 32 values of K (or one, if K is 16).
    """

    name = "xe.dpas"
    a = operand_def()
    b = operand_def()
    c = operand_def()
    scales = var_operand_def()
    result = result_def()
    a_format = str_prop()
    b_format = str_prop()

    def __init__(
        self,
        formats: tuple[str, str],
        a: SSAValue,
        b: SSAValue,
        c: SSAValue,
        scales: Sequence[SSAValue] = (),
    ) -> None:
        self._init([a, b, c, scales], [c.type], a_format=formats[0], b_format=formats[1])

    def verify_(self) -> None:
        for operand, name in ((self.a, self.a_format), (self.b, self.b_format)):
            need_one_of(name, [*DEPTHS], "format")
            need_registers(operand, "operand")
            need_kind(operand, f"{name} operand", FLOAT if name == "tf32" else INTEGER)
        need_registers(self.c, "accumulator")
        need_one_of(length_of(self.c), (1, 2, 4, 8), "number of rows")
        need_one_of(len(self.scales), (0, 2), "number of scales")
        need_type(self.result, self.c, "result")
