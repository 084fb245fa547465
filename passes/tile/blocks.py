"""Block pointers and descriptors become masked tiles of pointers, so that all spellings are one."""

from collections.abc import Collection, Sequence
from functools import reduce
from math import nan
from typing import NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import irdl_op_definition, var_operand_def, var_result_def

from ...core.errors import UnsupportedError
from ...dialects import arith, cf, scf, tt, ttig
from ...dialects.base import Op
from ...dialects.builder import Builder, Values
from ...dialects.locations import error_at
from ...dialects.types import (
    PointerType,
    Shape,
    Typed,
    bytes_of,
    element_of,
    encoding_of,
    i1,
    i64,
    is_float,
    shape_of,
)
from ...interpreter.accesses import atomic_kind
from ..iter_args import control_flow, operand_at, redefine, refill
from ..manager import TilePass
from ..rewriting import Replacement, Rules, remove_dead
from ..tiles import filled, inherit_hints, to_layout, zero_of
from .parameters import block_of, flatten_parameters, scalar_types


@irdl_op_definition
class _RegroupOp(Op):
    """Makes a block pointer or descriptor of its scalars, or the reverse, within this pass."""

    name = "tile.regroup"
    sources = var_operand_def()
    outputs = var_result_def()

    def __init__(self, sources: Values, types: Sequence[Attribute]) -> None:
        self._init([sources], types)


def _joined(scalars: Values, result_type: Attribute, b: Builder) -> SSAValue:
    return b.insert(_RegroupOp(scalars, [result_type])).results[0]


def _scalars(value: SSAValue) -> Values:
    if not isinstance(op := value.owner, _RegroupOp):
        user = next(iter(value.uses)).operation
        message = "a block pointer or descriptor cannot come from here"
        raise error_at(user, UnsupportedError, message)
    return tuple(op.operands)


class _Strided(NamedTuple):
    """The array behind a block pointer or a descriptor."""

    base: SSAValue
    sizes: Values
    strides: Values
    rest: Values
    block: Shape

    @classmethod
    def of(cls, value: SSAValue) -> "_Strided":
        block = shape_of(cast(Attribute, block_of(value)))
        base, *rest = _scalars(value)
        rank = len(block)
        return cls(base, rest[:rank], rest[rank : 2 * rank], rest[2 * rank :], block)

    def indices(self, offsets: Values, b: Builder) -> list[SSAValue]:
        return [_run(offset, size, b) for offset, size in zip(offsets, self.block, strict=True)]

    def access(
        self, indices: Values, checked: Collection[int], model: Typed, b: Builder
    ) -> tuple[SSAValue, SSAValue | None]:
        """The pointers and mask at the product of `indices`, shaped and laid out like `model`."""
        shape = tuple(shape_of(index)[0] for index in indices)

        def spread(value: SSAValue) -> SSAValue:
            return value if shape_of(value) == shape else b.value(tt.BroadcastOp(value, shape))

        def fitted(value: SSAValue) -> SSAValue:
            if shape != shape_of(model):
                value = b.value(tt.ReshapeOp(value, shape_of(model)))
            return to_layout(value, encoding_of(model), b)

        terms: list[SSAValue] = []
        inside: list[SSAValue] = []
        for dim, index in enumerate(indices):
            for axis in range(len(shape)):
                index = index if axis == dim else b.value(tt.ExpandDimsOp(index, axis))
            terms.append(spread(b.mul(index, b.resize(self.strides[dim], i64))))
            if dim in checked:
                below = b.compare("slt", index, b.resize(self.sizes[dim], i64))
                inside.append(spread(b.and_(b.compare("sge", index, 0), below)))
        offsets = reduce(b.add, terms)
        mask = b.all(*inside)
        pointers = b.value(tt.AddPtrOp(b.like(self.base, offsets), offsets))
        return fitted(pointers), mask and fitted(mask)


def _run(start: SSAValue, length: int, b: Builder) -> SSAValue:
    steps = b.resize(b.value(tt.MakeRangeOp(0, length)), i64)
    return b.add(b.resize(start, i64), steps)


lower = Rules()

# ---- Making them ----


@lower.rule
def make_block_pointer(op: tt.MakeTensorPtrOp, b: Builder) -> Replacement:
    return _joined(op.operands, op.result.type, b)


@lower.rule
def make_descriptor(op: tt.MakeDescriptorOp, b: Builder) -> Replacement:
    return _joined([*op.operands, b.constant(op.padding == "nan", i1)], op.result.type, b)


@lower.rule
def advance(op: tt.AdvanceOp, b: Builder) -> Replacement:
    old = _Strided.of(op.pointer)
    offsets = map(b.add, old.rest, op.offsets)
    return _joined([old.base, *old.sizes, *old.strides, *offsets], op.result.type, b)


@lower.rule
def select(op: arith.SelectOp, b: Builder) -> Replacement:
    if block_of(op.result) is None:
        return None
    pairs = zip(_scalars(op.if_true), _scalars(op.if_false), strict=True)
    return _joined([b.select(op.condition, x, y) for x, y in pairs], op.result.type, b)


@lower.rule
def poison(op: cf.PoisonOp, b: Builder) -> Replacement:
    if block_of(op.result) is None:
        return None
    return _joined([zero_of(t, b) for t in scalar_types(op.result)], op.result.type, b)


@lower.rule
def extract(op: ttig.ExtractDescOp, b: Builder) -> Replacement:
    array = _Strided.of(op.descriptor)
    return [*(b.resize(n, i64) for n in array.sizes), *array.strides, array.base][op.index]


@lower.rule
def take_apart(op: _RegroupOp, b: Builder) -> Replacement:
    return _scalars(op.operands[0]) if len(op.results) > 1 else None


# ---- Accesses ----


def _load(
    op: Operation, pointers: SSAValue, mask: SSAValue | None, with_nan: SSAValue, b: Builder
) -> SSAValue:
    result, other = op.results[0].type, None
    if mask is not None and is_float(result) and arith.constant_bits(with_nan) != 0:
        other = filled(b.select(with_nan, b.constant(nan, element_of(result)), 0), result, b)
    return b.value(inherit_hints(tt.LoadOp(pointers, mask, other), op))


@lower.rule
def block_access(op: tt.LoadOp | tt.StoreOp | ttig.PrefetchOp, b: Builder) -> Replacement:
    if (block := block_of(op.pointer)) is None:
        return None
    array = _Strided.of(op.pointer)
    checked = range(len(array.block)) if isinstance(op, ttig.PrefetchOp) else op.boundary_check
    pointers, mask = array.access(array.indices(array.rest, b), checked, block, b)
    if isinstance(op, tt.LoadOp):
        return _load(op, pointers, mask, b.constant(op.padding == "nan", i1), b)
    if isinstance(op, tt.StoreOp):
        b.insert(inherit_hints(tt.StoreOp(pointers, op.value, mask), op))
    else:
        b.insert(inherit_hints(ttig.PrefetchOp(pointers, mask), op))
    return ()


@lower.rule
def block_load(op: ttig.BlockLoadOp, b: Builder) -> Replacement:
    columns, stride = (b.binary("divsi", n, bytes_of(op.result)) for n in (op.width, op.pitch))
    way = 1 if op.layout == "row_major" else -1
    sizes, strides = [op.height, columns][::way], [stride, b.constant(1)][::way]
    base = b.value(tt.BitcastOp(op.base, PointerType(element_of(op.result))))
    array = _Strided(base, sizes, strides, (), shape_of(op.result)[-2:])
    access = array.access(array.indices([op.y, op.x][::way], b), (0, 1), op.result, b)
    return _load(op, *access, b.constant(op.pad_nan, i1), b)


@lower.rule
def descriptor_prefetch(op: ttig.DescriptorPrefetchOp, b: Builder) -> Replacement:
    array = _Strided.of(op.descriptor)
    indices = array.indices(op.offsets, b)
    access = array.access(indices, range(len(indices)), op.block, b)
    b.insert(inherit_hints(ttig.PrefetchOp(*access), op))
    return ()


@lower.rule
def descriptor_access(
    op: tt.DescriptorLoadOp
    | tt.DescriptorStoreOp
    | tt.DescriptorReduceOp
    | tt.DescriptorGatherOp
    | tt.DescriptorScatterOp,
    b: Builder,
) -> Replacement:
    array = _Strided.of(op.descriptor)
    if isinstance(op, tt.DescriptorGatherOp | tt.DescriptorScatterOp):
        indices = [b.resize(to_layout(op.rows, None, b), i64), _run(op.column, array.block[1], b)]
    else:
        indices = array.indices(op.offsets, b)
    checked = range(len(indices))
    if isinstance(op, tt.DescriptorLoadOp | tt.DescriptorGatherOp):
        return _load(op, *array.access(indices, checked, op.result, b), array.rest[0], b)
    pointers, mask = array.access(indices, checked, op.value, b)
    if isinstance(op, tt.DescriptorReduceOp):
        b.insert(tt.AtomicRmwOp(atomic_kind(op), pointers, op.value, mask, "relaxed", "gpu"))
    else:
        b.insert(tt.StoreOp(pointers, op.value, mask))
    return ()


# ---- Carrying them ----


def _flatten_carried(op: Operation) -> None:
    for slots, values in reversed(scf.carried_values(op)):
        if block_of(values[0]) is not None:
            types = scalar_types(values[0])
            for slot in slots:
                parts = _RegroupOp([operand_at(slot)], types)
                refill(slot, Builder.before(slot[0]).insert(parts).results)
            for value in values:
                redefine(value, types, lambda parts, b, whole=value: _joined(parts, whole.type, b))


class LowerBlocks(TilePass):
    """Turns block pointers and descriptors into scalars, and their accesses into masked ones."""

    name = "lower-blocks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for func in op.ops:
            if isinstance(func, tt.FuncOp) and func.visibility == "public":
                flatten_parameters(func)
                for inner in control_flow(func):
                    _flatten_carried(inner)
                if lower.apply(func) or any(type(x) is _RegroupOp for x in func.walk()):
                    remove_dead(func)
