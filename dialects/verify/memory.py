"""The rules of the tile-level ops that touch memory."""

from collections.abc import Sequence
from math import prod
from typing import cast

from xdsl.ir import Attribute, SSAValue

from .. import plan, tt, ttg, ttig
from ..types import (
    MemDesc,
    MemDescType,
    PointerType,
    Typed,
    bits_of,
    element_of,
    i1,
    i32,
    i64,
    is_tensor,
    length_of,
    loaded_type,
    pointee_of,
    shape_of,
    with_element,
)
from .rules import (
    FLOAT,
    INTEGER,
    POINTER,
    check,
    kind_of,
    need,
    need_alike,
    need_kind,
    need_order,
    need_tile,
    need_type,
    need_types,
)
from .tiles import need_indices


@check
def add_pointer(op: tt.AddPtrOp) -> None:
    need_kind(op.pointer, "first operand", POINTER)
    need(not is_tensor(pointee_of(op.pointer)), "plain pointers", op.pointer)
    need_kind(op.offset, "offset", INTEGER)
    need_alike(op.offset, op.pointer, "offset")
    need_type(op.result, op.pointer, "result")


@check
def access(
    op: tt.LoadOp | tt.StoreOp | tt.AtomicOp | ttig.PrefetchOp | ttig.BlockLoadFromPtrOp,
) -> None:
    need_kind(op.pointer, "first operand", POINTER)
    tile = loaded_type(op.pointer)
    need_type(getattr(op, "mask", None), with_element(tile, i1), "mask")
    for role in ("value", "other", "expected"):
        need_type(getattr(op, role, None), tile, role)
    if op.results:
        need_type(
            op.results[0], with_element(tile, i1) if type(op) is tt.AtomicPollOp else tile, "result"
        )
    if isinstance(op, tt.LoadOp | ttig.BlockLoadFromPtrOp):
        need(op.other is None or op.mask is not None, "a mask, as it has another value")
    if isinstance(op, tt.LoadOp | tt.StoreOp) and op.boundary_check:
        rank = len(shape_of(pointee_of(op.pointer)))
        fits = set(op.boundary_check) <= set(range(rank))
        need(fits, "a block pointer's dimensions in boundaryCheck", list(op.boundary_check))


@check
def atomic(op: tt.AtomicOp) -> None:
    need(not is_tensor(pointee_of(op.pointer)), "plain pointers", op.pointer)
    if isinstance(op, tt.AtomicRmwOp):
        either = op.kind in ("exch", "max", "min")
        kinds = [INTEGER, FLOAT] if either else [FLOAT if op.kind == "fadd" else INTEGER]
        need_kind(op.value, f"value for {op.kind}", *kinds)
    elif isinstance(op, tt.AtomicLoadOp | tt.AtomicPollOp):
        need(not op.releases, "relaxed or acquire order", op.sem)
    elif isinstance(op, tt.AtomicStoreOp):
        need(not op.acquires, "relaxed or release order", op.sem)
    if isinstance(op, tt.AtomicPollOp):
        need_type(op.timeout, i64, "timeout")


# ---- Block pointers and descriptors ----


def _need_scalars(values: Sequence[SSAValue], count: int, kind: Attribute, role: str) -> None:
    need_types(values, [kind] * count, role)


def _need_same_numbers(item: Typed, block: Attribute, role: str) -> None:
    """A descriptor's integers have a sign, and others have none."""
    both = kind_of(item) == kind_of(block) == INTEGER and bits_of(item) == bits_of(block)
    same = both or element_of(item) == element_of(block)
    need(same, f"elements of {element_of(block)} in its {role}", item)


@check
def make_block_pointer(op: tt.MakeTensorPtrOp) -> None:
    block = pointee_of(op.result)
    need(rank := len(shape_of(block)), "a pointer to a tile as its result", op.result)
    need(type(op.base.type) is PointerType, "a pointer as its base", op.base)
    _need_same_numbers(pointee_of(op.base), block, "base")
    _need_scalars([*op.shape, *op.strides], 2 * rank, i64, "shape and strides")
    _need_scalars(op.offsets, rank, i32, "offsets")
    need_order(op.order, rank)


@check
def advance(op: tt.AdvanceOp) -> None:
    need(rank := len(shape_of(pointee_of(op.pointer))), "a block pointer", op.pointer)
    need_type(op.result, op.pointer, "result")
    _need_scalars(op.offsets, rank, i32, "offsets")


@check
def make_descriptor(op: tt.MakeDescriptorOp) -> None:
    block = op.result.type.block
    need(type(op.base.type) is PointerType, "a pointer as its base", op.base)
    _need_same_numbers(pointee_of(op.base), block, "base")
    _need_scalars(op.shape, len(shape_of(block)), i32, "shape")
    _need_scalars(op.strides, len(shape_of(block)), i64, "strides")


@check
def block_access(
    op: tt.DescriptorLoadOp
    | tt.DescriptorStoreOp
    | tt.DescriptorReduceOp
    | ttig.DescriptorPrefetchOp,
) -> None:
    _need_scalars(op.offsets, len(shape_of(op.block)), i32, "offsets")
    if not isinstance(op, ttig.DescriptorPrefetchOp):
        tile = op.result if isinstance(op, tt.DescriptorLoadOp) else op.value
        _need_same_numbers(tile, op.block, "tile")
        fits = is_tensor(tile) and length_of(tile) == length_of(op.block)
        need(fits, f"a tile of {length_of(op.block)} elements, as its block has", tile)


@check
def row_access(op: tt.DescriptorGatherOp | tt.DescriptorScatterOp) -> None:
    block, rows = shape_of(op.block), shape_of(op.rows)
    need(len(block) == 2 and block[0] == 1, "a block of one row", op.descriptor)
    need(len(rows) == 1 and kind_of(op.rows) == INTEGER, "a list of rows", op.rows)
    need_type(op.column, i32, "column")
    tile = op.result if isinstance(op, tt.DescriptorGatherOp) else op.value
    _need_same_numbers(tile, op.block, "tile")
    need_tile(tile, "tile", (*rows, block[1]), element_of(tile))


@check
def descriptor_field(op: ttig.ExtractDescOp) -> None:
    last = 2 * len(shape_of(op.block))
    need(0 <= op.index <= last, f"an index from 0 to {last}", op.index)
    if op.index < last:
        need_type(op.result, i64, "result")
    else:
        need(type(op.result.type) is PointerType, "a pointer as its result", op.result)


@check
def block_load(op: ttig.BlockIoOp) -> None:
    need(len(shape_of(op.result)) >= 2, "a result of two dimensions or more", op.result)


@check
def window(op: plan.WindowOp) -> None:
    if isinstance(op, plan.PrefetchOp):
        shape = op.shape
    else:
        shape = shape_of(op.value if isinstance(op, plan.StoreOp) else op.results[0])
    axes = set(op.axes)
    need(len(op.axes) == len(axes & set(range(len(shape)))) == 2, "two axes of its tile", op.axes)
    need(prod(shape) == prod(shape[axis] for axis in axes), "other dimensions of size 1", shape)


# ---- Local memory ----


def _buffer(value: SSAValue) -> MemDesc:
    return cast(MemDescType, value.type).data


@check
def local_access(op: ttg.LocalAllocOp | ttg.LocalLoadOp | ttg.LocalStoreOp) -> None:
    if isinstance(op, ttg.LocalAllocOp):
        buffer, tile = _buffer(op.result), op.source
        need(tile is not None or buffer.mutable, "a mutable buffer, as it has no contents")
    else:
        buffer, tile = (
            _buffer(op.buffer),
            op.result if type(op) is ttg.LocalLoadOp else op.operands[0],
        )
    if tile is not None:
        need_tile(tile, "tile", buffer.shape, buffer.element)


@check
def local_write(op: ttg.LocalStoreOp | ttg.LocalScatterOp) -> None:
    need(_buffer(op.buffer).mutable, "a mutable buffer", op.buffer)


@check
def local_indexed(op: ttg.LocalGatherOp | ttg.LocalScatterOp) -> None:
    buffer = _buffer(op.buffer)
    need_indices(op.indices, op.axis, buffer.shape)
    tile = op.result if isinstance(op, ttg.LocalGatherOp) else op.value
    need_type(tile, with_element(op.indices, buffer.element), "tile")


@check
def view(op: ttg.ViewOp) -> None:
    whole, part = _buffer(op.buffer), _buffer(op.result)
    need(whole.element == part.element, "one element type", op.buffer, op.result)
    match op:
        case ttg.MemDescIndexOp():
            fits = part.shape in (whole.shape[1:], whole.shape[1:] or (1,))
        case ttg.MemDescTransOp():
            need_order(op.order, len(whole.shape))
            fits = part.shape == tuple(whole.shape[dim] for dim in op.order)
        case ttg.MemDescSubviewOp() | ttg.MemDescSubsliceOp():
            rank = len(whole.shape)
            need(len(op.offsets) == rank, f"{rank} offsets", len(op.offsets))
            starts = op.offsets if isinstance(op, ttg.MemDescSubsliceOp) else [0] * rank
            sizes = zip(starts[::-1], part.shape[::-1], whole.shape[::-1], strict=False)
            fits = len(part.shape) <= rank and all(0 <= at <= m - n for at, n, m in sizes)
        case _:
            fits = prod(part.shape) == prod(whole.shape)
    need(fits, "a result whose shape follows from its operand's", op.buffer, op.result)
