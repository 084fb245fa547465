"""`xe`: what one lane can do. Both back ends lower to it, and its text is private.

Beside it, lane-level IR has `arith`, `math`, `scf`, the elementwise ops of `tt`, and `tt.func`,
`tt.call`, `tt.return`, `tt.assert` and the grid ops. Values are scalars or vectors of any length.
Pointers are i64 addresses: only kernel parameters have pointer types, for `tt.ptr_to_int`.
A mask here is one i1 for the whole op; the op does nothing where it is false.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    result_def,
    var_operand_def,
)

from .base import SEGMENTS, Effect, Op, flag_prop, int_prop, ints_prop, str_prop
from .types import bits_of, element_of, i1, i32, i64, length_of, vector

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


@irdl_op_definition
class RepackOp(Op):
    """The same bits as elements of another width. Earlier elements take the lower bits."""

    name = "xe.repack"
    source = operand_def()
    result = result_def()

    def __init__(self, source: SSAValue, element: Attribute) -> None:
        length = length_of(source) * bits_of(source) // bits_of(element)
        self._init([source], [vector(length, element)])


@irdl_op_definition
class ExtractOp(Op):
    """The register at an index known only at run time."""

    name = "xe.extract"
    source = operand_def()
    index = operand_def(i32)
    result = result_def()

    def __init__(self, source: SSAValue, index: SSAValue) -> None:
        self._init([source, index], [element_of(source)])


@irdl_op_definition
class InsertOp(Op):
    name = "xe.insert"
    target = operand_def()
    value = operand_def()
    index = operand_def(i32)
    result = result_def()

    def __init__(self, target: SSAValue, value: SSAValue, index: SSAValue) -> None:
        self._init([target, value, index], [target.type])


@irdl_op_definition
class UnpackFp4Op(Op):
    """Each byte becomes two floats, from the e2m1 value in its low bits first."""

    name = "xe.unpack_fp4"
    source = operand_def()
    result = result_def()

    def __init__(self, source: SSAValue, element: Attribute) -> None:
        self._init([source], [vector(2 * length_of(source), element)])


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


@irdl_op_definition
class WarpReduceOp(CollectiveOp):
    """Reduces each register over each `cluster` neighbouring lanes; all of them get the result."""

    name = "xe.warp_reduce"
    KINDS: ClassVar[frozenset[str]] = frozenset(
        [
            "addi",
            "muli",
            "andi",
            "ori",
            "xori",
            "minsi",
            "minui",
            "maxsi",
            "maxui",
            "addf",
            "mulf",
            "minnumf",
            "maxnumf",
        ]
    )
    source = operand_def()
    result = result_def()
    kind = str_prop()
    cluster = int_prop()

    def __init__(self, kind: str, source: SSAValue, cluster: int) -> None:
        self._init([source], [source.type], kind=kind, cluster=cluster)


@irdl_op_definition
class BarrierOp(Op):
    """Joins the warps of a program and orders local memory; with `global_memory`, that too."""

    name = "xe.barrier"
    EFFECT: ClassVar[Effect] = Effect.ORDER
    global_memory = flag_prop()

    def __init__(self, global_memory: bool = False) -> None:
        self._init(global_memory=global_memory)


# ---- Memory ----


@irdl_attr_definition
class LocalBufferType(ParametrizedAttribute, TypeAttribute):
    """Bytes that the warps of a program share."""

    name = "xe.local"


@irdl_attr_definition
class PrivateBufferType(ParametrizedAttribute, TypeAttribute):
    """Bytes of one lane's own."""

    name = "xe.private"


LOCAL, PRIVATE = LocalBufferType(), PrivateBufferType()


@irdl_op_definition
class AllocOp(Op):
    """A buffer with undefined contents, aligned to 64 bytes. It may stand anywhere.

    A local one starts `offset` bytes into the module's `ttg.shared` bytes of local memory.
    """

    name = "xe.alloc"
    EFFECT: ClassVar[Effect] = Effect.READ  # so that two are never merged
    result = result_def()
    size = int_prop()
    offset = int_prop(default=0)

    def __init__(self, space: LocalBufferType | PrivateBufferType, size: int) -> None:
        self._init((), [space], size=size)


class AccessOp(Op):
    """Touches consecutive elements, `offset` (signed, i32 or i64) bytes from `base`.

    The base is a global address (i64) or a buffer. Elements are never i1.
    """

    base = operand_def()
    offset = operand_def()


class PlainAccessOp(AccessOp):
    alignment = int_prop()  # bytes
    cache = str_prop(default="none")  # as in tt.load
    volatile = flag_prop()


@irdl_op_definition
class LoadOp(PlainAccessOp):
    """Gives `other` where the mask is false. The two come together."""

    name = "xe.load"
    mask = opt_operand_def(i1)
    other = opt_operand_def()
    result = result_def()
    irdl_options = SEGMENTS

    def __init__(
        self,
        base: SSAValue,
        offset: SSAValue,
        result_type: Attribute,
        alignment: int,
        mask: SSAValue | None = None,
        other: SSAValue | None = None,
    ) -> None:
        self._init([base, offset, mask, other], [result_type], alignment=alignment)

    @property
    def effects(self) -> Effect:
        return Effect.READ | Effect.ORDER if self.volatile else Effect.READ


@irdl_op_definition
class StoreOp(PlainAccessOp):
    name = "xe.store"
    EFFECT: ClassVar[Effect] = Effect.WRITE
    value = operand_def()
    mask = opt_operand_def(i1)

    def __init__(
        self,
        base: SSAValue,
        offset: SSAValue,
        value: SSAValue,
        alignment: int,
        mask: SSAValue | None = None,
    ) -> None:
        self._init([base, offset, value, mask], alignment=alignment)


@irdl_op_definition
class PrefetchOp(AccessOp):
    """A hint that the cache line at this address will be wanted. It never faults."""

    name = "xe.prefetch"
    EFFECT: ClassVar[Effect] = Effect.OUTPUT

    def __init__(self, base: SSAValue, offset: SSAValue) -> None:
        self._init([base, offset])


@irdl_op_definition
class AtomicOp(AccessOp):
    """One atomic on one element. It gives the old value, or zero where the mask is false.

    The kind is one of `tt.atomic_rmw`'s, or "cas", "load" or "store". A load's `value` is ignored,
    and so is a store's result. The order binds this lane only.
    """

    name = "xe.atomic"
    EFFECT: ClassVar[Effect] = Effect.READ | Effect.WRITE | Effect.ORDER
    value = operand_def()
    expected = opt_operand_def()
    mask = opt_operand_def(i1)
    result = result_def()
    kind = str_prop()
    sem = str_prop()
    scope = str_prop()
    irdl_options = SEGMENTS

    def __init__(
        self,
        kind: str,
        base: SSAValue,
        offset: SSAValue,
        value: SSAValue,
        sem: str,
        scope: str,
        mask: SSAValue | None = None,
        expected: SSAValue | None = None,
    ) -> None:
        operands = [base, offset, value, expected, mask]
        self._init(operands, [value.type], kind=kind, sem=sem, scope=scope)


# ---- The matrix engine and its 2D block IO ----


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


class BlockOp(CollectiveOp):
    """`x` counts elements and `y` rows. Registers are integers, in the hardware's own order."""

    base = operand_def(i64)
    width = operand_def(i32)
    height = operand_def(i32)
    pitch = operand_def(i32)
    x = operand_def(i32)
    y = operand_def(i32)
    dimensions = ints_prop("block")

    @property
    def block(self) -> BlockShape:
        return BlockShape(*self.dimensions)


@irdl_op_definition
class BlockLoadOp(BlockOp):
    name = "xe.block_load"
    EFFECT: ClassVar[Effect] = Effect.READ
    result = result_def()
    kind = str_prop()  # "plain", "transform" or "transpose"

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


@irdl_op_definition
class BlockStoreOp(BlockOp):
    name = "xe.block_store"
    EFFECT: ClassVar[Effect] = Effect.WRITE
    value = operand_def()

    def __init__(
        self, block: BlockShape, surface: Surface, x: SSAValue, y: SSAValue, value: SSAValue
    ) -> None:
        self._init([*surface, x, y, value], dimensions=block)


@irdl_op_definition
class BlockPrefetchOp(BlockOp):
    name = "xe.block_prefetch"
    EFFECT: ClassVar[Effect] = Effect.OUTPUT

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


# ---- Telling the host ----


@irdl_op_definition
class PrintOp(Op):
    """Prints one line of a `tt.print`: the program, the element's indices, and scalars."""

    name = "xe.print"
    EFFECT: ClassVar[Effect] = Effect.OUTPUT
    indices = var_operand_def(i32)
    values = var_operand_def()
    prefix = str_prop()
    hex = flag_prop()
    signed = ints_prop()
    irdl_options = SEGMENTS

    def __init__(
        self,
        prefix: str,
        indices: Sequence[SSAValue],
        values: Sequence[SSAValue],
        signed: Sequence[int],
        hex: bool,
    ) -> None:
        self._init([indices, values], prefix=prefix, signed=tuple(signed), hex=hex)
