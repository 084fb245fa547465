"""What a lane does with its registers, with the other lanes of its warp, and to print."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, result_def, var_operand_def

from ...core.formats import E4M3, F16
from ..arith import ElementwiseOp
from ..base import SEGMENTS, Op
from ..constraints import FLOAT, INTEGER, need, need_kind, need_one_of, need_registers, need_type
from ..properties import flag_prop, int_prop, ints_prop, str_prop
from ..traits import Effect
from ..types import (
    bits_of,
    e4m3,
    element_of,
    f16,
    i8,
    i32,
    is_tensor,
    length_of,
    shape_of,
    vector,
    with_element,
)

# ---- Registers ----


@irdl_op_definition
class PickOp(Op):
    """Picks registers from the sources, laid end to end: splat, slice, concatenate and permute."""

    name = "xe.pick"
    sources = var_operand_def()
    result = result_def()
    indices = ints_prop()

    def __init__(self, sources: Sequence[SSAValue], indices: Sequence[int]) -> None:
        result = vector(len(indices), element_of(sources[0]))
        self._init([sources], [result], indices=tuple(indices))

    def verify_(self) -> None:
        need(self.sources and self.indices, "operands and indices")
        element = element_of(self.sources[0])
        for source in self.sources:
            need_registers(source, "operand")
            need(element_of(source) == element, "one element type", element, source)
        total = sum(map(length_of, self.sources))
        need(0 <= min(self.indices) <= max(self.indices) < total, f"indices below {total}")
        need_type(self.result, vector(len(self.indices), element), "result")


@irdl_op_definition
class RepackOp(Op):
    """The same bits as elements of another width. Earlier elements take the lower bits."""

    name = "xe.repack"
    source = operand_def()
    result = result_def()

    def __init__(self, source: SSAValue, element: Attribute) -> None:
        length = length_of(source) * bits_of(source) // bits_of(element)
        self._init([source], [vector(length, element)])

    def verify_(self) -> None:
        need_registers(self.source, "operand")
        need_registers(self.result, "result")
        sizes = {length_of(value) * bits_of(value) for value in (self.source, self.result)}
        need(len(sizes) == 1, "as many bits on both sides", self.source, self.result)


@irdl_op_definition
class ExtractOp(Op):
    """The register at an index known only at run time."""

    name = "xe.extract"
    source = operand_def()
    index = operand_def(i32)
    result = result_def()

    def __init__(self, source: SSAValue, index: SSAValue) -> None:
        self._init([source, index], [element_of(source)])

    def verify_(self) -> None:
        need_registers(self.source, "operand")
        need_type(self.result, element_of(self.source), "result")


@irdl_op_definition
class InsertOp(Op):
    name = "xe.insert"
    target = operand_def()
    value = operand_def()
    index = operand_def(i32)
    result = result_def()

    def __init__(self, target: SSAValue, value: SSAValue, index: SSAValue) -> None:
        self._init([target, value, index], [target.type])

    def verify_(self) -> None:
        need_registers(self.target, "operand")
        need_type(self.value, element_of(self.target), "value")
        need_type(self.result, self.target, "result")


@irdl_op_definition
class UnpackFp4Op(Op):
    """Each byte becomes two floats, from the e2m1 value in its low bits first."""

    name = "xe.unpack_fp4"
    source = operand_def()
    result = result_def()

    def __init__(self, source: SSAValue, element: Attribute) -> None:
        self._init([source], [vector(2 * length_of(source), element)])

    def verify_(self) -> None:
        need(element_of(self.source) == i8, "i8", self.source)
        need_kind(self.result, "result", FLOAT)
        need_type(
            self.result, vector(2 * length_of(self.source), element_of(self.result)), "result"
        )


@irdl_op_definition
class WidenE4M3Op(ElementwiseOp):
    """An e4m3 value divided by `FACTOR`, exactly: the f16 that has the same fields.

    It also takes tiles. Stored `ttgir` may hold it, so its text must stay readable.
    """

    name = "xe.widen_e4m3"
    FACTOR: ClassVar[float] = 2.0 ** (F16.bias - E4M3.bias)

    source = operand_def()

    def __init__(self, source: SSAValue) -> None:
        self._init([source], [with_element(source, f16)])

    def verify_(self) -> None:
        need(element_of(self.source) == e4m3, "e4m3", self.source)
        need_type(self.result, with_element(self.source, f16), "result")


@irdl_op_definition
class PermuteXorOp(Op):
    """Each element of a tile becomes the one whose row-major index differs in the bits of `mask`.

    Stored `ttgir` may hold it, so its text must stay readable.
    """

    name = "xe.permute_xor"
    source = operand_def()
    result = result_def()
    mask = int_prop()

    def __init__(self, source: SSAValue, mask: int) -> None:
        self._init([source], [source.type], mask=mask)

    def verify_(self) -> None:
        need(is_tensor(self.source), "a tile", self.source)
        need(0 <= self.mask < length_of(self.source), "a mask below the number of elements")
        need_type(self.result, self.source, "result")


# ---- Lanes and warps ----


class IdOp(Op):
    result = result_def(i32)

    def __init__(self) -> None:
        self._init((), [i32])


@irdl_op_definition
class LaneIdOp(IdOp):
    name = "xe.lane_id"


@irdl_op_definition
class WarpIdOp(IdOp):
    name = "xe.warp_id"


class CollectiveOp(Op):
    """Every lane of the warp must reach it together."""


@irdl_op_definition
class ShuffleOp(CollectiveOp):
    """The source as another lane has it: `lane`, or with `xor` set, this lane xor `lane`."""

    name = "xe.shuffle"
    source = operand_def()
    lane = operand_def(i32)
    result = result_def()
    xor = flag_prop()

    def __init__(self, source: SSAValue, lane: SSAValue, xor: bool = False) -> None:
        self._init([source, lane], [source.type], xor=xor)

    def verify_(self) -> None:
        need_registers(self.source, "operand")
        need_type(self.result, self.source, "result")


@irdl_op_definition
class WarpReduceOp(CollectiveOp):
    """Reduces each register over each `cluster` neighbouring lanes; all of them get the result."""

    name = "xe.warp_reduce"
    KINDS: ClassVar[tuple[str, ...]] = (
        *("addi", "muli", "andi", "ori", "xori", "minsi", "minui", "maxsi", "maxui"),
        *("addf", "mulf", "minnumf", "maxnumf"),
    )
    source = operand_def()
    result = result_def()
    kind = str_prop()
    cluster = int_prop()

    def __init__(self, kind: str, source: SSAValue, cluster: int) -> None:
        self._init([source], [source.type], kind=kind, cluster=cluster)

    def verify_(self) -> None:
        need_registers(self.source, "operand")
        need_type(self.result, self.source, "result")
        need_one_of(self.kind, sorted(self.KINDS), "kind")
        need_kind(self.source, "operand", FLOAT if self.kind.endswith("f") else INTEGER)
        need(self.cluster > 0 and self.cluster.bit_count() == 1, "a power of two as its cluster")


@irdl_op_definition
class BarrierOp(Op):
    """Joins the warps of a program and orders local memory; with `global_memory`, that too."""

    name = "xe.barrier"
    EFFECT = Effect.ORDER
    global_memory = flag_prop()

    def __init__(self, global_memory: bool = False) -> None:
        self._init(global_memory=global_memory)


# ---- Telling the host ----


@irdl_op_definition
class PrintOp(Op):
    """Prints one line of a `tt.print`: the program, the element's indices, and scalars."""

    name = "xe.print"
    EFFECT = Effect.OUTPUT
    indices = var_operand_def(i32)
    values = var_operand_def()
    prefix = str_prop()
    hex = flag_prop()
    signed = ints_prop()
    shape = ints_prop()  # of the tile
    irdl_options = SEGMENTS

    def __init__(
        self,
        prefix: str,
        indices: Sequence[SSAValue],
        values: Sequence[SSAValue],
        signed: Sequence[int],
        hex: bool,
        shape: tuple[int, ...],
    ) -> None:
        self._init([indices, values], prefix=prefix, signed=tuple(signed), hex=hex, shape=shape)

    def verify_(self) -> None:
        need(len(self.signed) >= len(self.values), "a sign for each value")
        need(len(self.shape) == len(self.indices), "a size for each index")
        for value in self.values:
            need(not shape_of(value), "scalars", value)
