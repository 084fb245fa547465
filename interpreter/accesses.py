"""The meaning of the ops that reach memory, and of the block pointers and descriptors they use."""

# A lambda of any arity cannot declare that its operands are `Array`s.
# pyright: reportUnknownLambdaType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportUnknownMemberType=false

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import IntegerType, Signedness
from xdsl.ir import Operation

from ..core.errors import UnsupportedError
from ..dialects import plan, tt, ttg, ttig
from ..dialects.locations import error_at
from ..dialects.types import (
    Shape,
    Typed,
    bits_of,
    bytes_of,
    element_of,
    format_of,
    is_address,
    is_block_pointer,
    is_pointer,
    shape_of,
)
from .elementwise import Function, operation
from .faults import Fault, first_index
from .memory import Access, Memory
from .tiles import checked_indices
from .values import Array, Pointers, dtype_of, from_bits, unsigned

NEVER_ENDS = "programs run in order here, so one can wait only for those that started before it"


@singledispatch
def access_of(op: Operation, memory: Memory) -> Function | None:
    """What the op does with its operands, or None if it has nothing to do with memory."""
    return None


def _reader(result: Typed, memory: Memory) -> Function:
    dtype, gives_pointers = dtype_of(result), is_pointer(result)
    stored = np.dtype(np.uint8) if dtype.kind == "b" else dtype

    def read(pointers: Pointers, mask: Array = None, other: Any = 0) -> Any:
        view, indices = memory.reach(pointers, mask, stored, Access.LOAD)
        found = view[indices].astype(dtype, copy=False)
        if mask is not None:
            loaded, found = found, np.empty(np.shape(mask), dtype)
            found[...] = other.addresses if type(other) is Pointers else other
            found[mask] = loaded
        return Pointers(found, None) if gives_pointers else found

    return read


def _writer(memory: Memory) -> Function:
    def write(pointers: Pointers, value: Any, mask: Array = None) -> None:
        value = value.addresses if type(value) is Pointers else value
        view, indices = memory.reach(pointers, mask, value.dtype, Access.STORE)
        memory.write(view, indices, value if mask is None else value[mask])

    return write


def _padding(result: Typed, with_nan: bool) -> Array:
    fmt = format_of(result)
    return from_bits([fmt.nan_bits if fmt and with_nan else 0], result)


# ---- Block pointers and descriptors ----


class Strided(NamedTuple):
    """The array behind a block pointer or a descriptor. Strides count elements."""

    base: Pointers
    sizes: Sequence[Array]
    strides: Sequence[Array]
    offsets: Sequence[Array] = ()
    pads_with_nan: bool = False

    def tile(
        self, indices: Sequence[Array], checked: Collection[int], model: Typed
    ) -> tuple[Pointers, Array]:
        """The pointers and mask at the product of `indices`, in the shape of `model`."""
        grids = np.meshgrid(*indices, indexing="ij", sparse=True)
        offsets: Array = sum(grid * n for grid, n in zip(grids, self.strides, strict=True))
        mask = np.ones(offsets.shape, bool)
        for dim in checked:
            mask &= (grids[dim] >= 0) & (grids[dim] < self.sizes[dim])
        addresses = (self.base.addresses + offsets * bytes_of(model)).reshape(shape_of(model))
        return Pointers(addresses, self.base.origins), mask.reshape(addresses.shape)


def _runs(starts: Sequence[Array], shape: Shape) -> list[Array]:
    return [np.arange(n, dtype=np.int64) + start for start, n in zip(starts, shape, strict=True)]


@access_of.register
def make_strided(op: tt.MakeTensorPtrOp | tt.MakeDescriptorOp, memory: Memory) -> Function:
    rank = len(op.shape)
    nan = isinstance(op, tt.MakeDescriptorOp) and op.padding == "nan"
    return lambda base, *xs: Strided(base, xs[:rank], xs[rank : 2 * rank], xs[2 * rank :], nan)


@access_of.register
def advance(op: tt.AdvanceOp, memory: Memory) -> Function:
    return lambda array, *steps: array._replace(offsets=tuple(map(np.add, array.offsets, steps)))


@access_of.register
def extract_descriptor(op: ttig.ExtractDescOp, memory: Memory) -> Function:
    return lambda m: [*map(np.int64, [*m.sizes, *m.strides]), m.base][op.index]


@access_of.register
def load(op: tt.LoadOp | ttig.BlockLoadFromPtrOp, memory: Memory) -> Function:
    read, shape = _reader(op.result, memory), shape_of(op.result)
    if not isinstance(op, tt.LoadOp) or is_address(op.pointer):
        return read
    other, checked = _padding(op.result, op.padding == "nan"), op.boundary_check
    return lambda m: read(*m.tile(_runs(m.offsets, shape), checked, op.result), other)


@access_of.register
def store(op: tt.StoreOp, memory: Memory) -> Function:
    write = _writer(memory)

    def write_block(array: Strided, value: Array) -> None:
        pointers, mask = array.tile(_runs(array.offsets, value.shape), op.boundary_check, op.value)
        write(pointers, value, mask)

    return write_block if is_block_pointer(op.pointer) else write


def _described(op: tt.DescriptorAccessOp, model: Typed) -> Callable[..., tuple[Pointers, Array]]:
    block = shape_of(op.block)
    if isinstance(op, tt.RowsAccessOp):
        return lambda m, rows, column: m.tile(
            [rows.astype(np.int64), *_runs([column], block[1:])], (0, 1), model
        )
    return lambda m, *offsets: m.tile(_runs(offsets, block), range(len(block)), model)


@access_of.register
def descriptor_load(op: tt.DescriptorLoadOp | tt.DescriptorGatherOp, memory: Memory) -> Function:
    read, tile = _reader(op.result, memory), _described(op, op.result)
    return lambda m, *where: read(*tile(m, *where), _padding(op.result, m.pads_with_nan))


def atomic_kind(op: tt.DescriptorReduceOp) -> str:
    """The `tt.atomic_rmw` that it applies to each element."""
    element = element_of(op.block)
    if op.kind in ("inc", "dec"):
        raise error_at(op, UnsupportedError, f"a descriptor's atomic {op.kind} is not supported")
    if format_of(element):
        return "fadd" if op.kind == "add" else op.kind
    is_unsigned = element == IntegerType(bits_of(element), Signedness.UNSIGNED)
    return f"u{op.kind}" if is_unsigned and op.kind in ("min", "max") else op.kind


@access_of.register
def descriptor_store(
    op: tt.DescriptorStoreOp | tt.DescriptorScatterOp | tt.DescriptorReduceOp, memory: Memory
) -> Function:
    tile, write = _described(op, op.value), _writer(memory)
    if isinstance(op, tt.DescriptorReduceOp):
        write = _updater(op, _combiner(atomic_kind(op), op.value), op.value, memory)

    def run(array: Strided, *operands: Array) -> None:
        where = list(operands)
        value = where.pop(-1 if isinstance(op, tt.DescriptorScatterOp) else 0)
        pointers, mask = tile(array, *where)
        write(pointers, value, mask)

    return run


def _in_block(
    axes: Sequence[int], model: Typed, base: Any, *block: Array
) -> tuple[Pointers, Array]:
    width, height, pitch, x, y = map(int, block)
    grids: Array = np.indices(shape_of(model), np.int64)
    rows, columns = grids[axes[0]] + y, (grids[axes[1]] + x) * bytes_of(model)
    address, origins = base if type(base) is Pointers else (base, None)
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    return Pointers(address + rows * pitch + columns, origins), inside


@access_of.register
def block_load(op: plan.LoadOp | ttig.BlockLoadOp, memory: Memory) -> Function:
    read = _reader(op.result, memory)
    if isinstance(op, plan.LoadOp):
        axes, other = op.axes, 0
    else:
        axes = (-2, -1) if op.layout == "row_major" else (-1, -2)
        other = _padding(op.result, op.pad_nan)
    return lambda *block: read(*_in_block(axes, op.result, *block), other)


@access_of.register
def block_store(op: plan.StoreOp, memory: Memory) -> Function:
    write = _writer(memory)

    def run(*operands: Array) -> None:
        pointers, mask = _in_block(op.axes, op.value, *operands[:-1])
        write(pointers, operands[-1], mask)

    return run


@access_of.register
def no_result(
    op: plan.PrefetchOp
    | ttig.PrefetchOp
    | ttig.DescriptorPrefetchOp
    | ttg.LocalDeallocOp
    | tt.BarrierOp,
    memory: Memory,
) -> Function:
    return lambda *_: None


# ---- Atomics ----


def _combiner(kind: str, value: Typed) -> Function:
    """The new value, from the old one and the operand."""
    fmt = format_of(value)
    if kind == "exch":
        return lambda old, new: new
    name = f"{kind}numf" if fmt and kind in ("max", "min") else tt.RMW_OPERATORS[kind]
    return operation(name, fmt, dtype_of(value))


def _rounds(indices: Array) -> Iterator[Array]:
    """The positions of the first use of each index, then of the second, and so on."""
    order = np.argsort(indices, kind="stable")
    ranks = np.arange(order.size) - np.searchsorted(indices[order], indices[order])
    yield from np.split(order[np.argsort(ranks, kind="stable")], np.cumsum(np.bincount(ranks))[:-1])


def _updater(op: Operation, combine: Function | None, model: Typed, memory: Memory) -> Function:
    """An atomic access that takes pointers, the operands of `combine`, and a mask or None."""
    dtype, access = dtype_of(model), Access.ATOMIC_UPDATE if combine else Access.ATOMIC_LOAD
    ordering = op if isinstance(op, tt.AtomicOp) and op.scope != "cta" else None

    def update(pointers: Pointers, *operands: Array) -> Array:
        *values, mask = operands
        mask = np.ones(np.shape(pointers.addresses), bool) if mask is None else mask
        if memory.races and ordering and ordering.acquires:
            memory.races.acquire(pointers.addresses[mask])
        view, indices = memory.reach(pointers, mask, dtype, access)
        old, values = view[indices], [value[mask] for value in values]
        if combine:
            for turn in _rounds(indices) if indices.size > 1 else [...]:
                old[turn] = view[indices[turn]]
                memory.write(view, indices[turn], combine(old[turn], *[v[turn] for v in values]))
        if memory.races and ordering and ordering.releases:
            memory.races.release(pointers.addresses[mask])
        result = np.zeros(np.shape(mask), dtype)
        result[mask] = old
        return result

    return update


@access_of.register
def atomic_update(op: tt.AtomicRmwOp | tt.AtomicStoreOp, memory: Memory) -> Function:
    kind = op.kind if isinstance(op, tt.AtomicRmwOp) else "exch"
    update = _updater(op, _combiner(kind, op.value), op.value, memory)
    return lambda pointers, value, mask=None: update(pointers, value, mask)


@access_of.register
def compare_and_swap(op: tt.AtomicCasOp, memory: Memory) -> Function:
    def swap(old: Array, expected: Array, new: Array) -> Array:
        return np.where(unsigned(old) == unsigned(expected), new, old)

    update = _updater(op, swap, op.value, memory)
    return lambda *operands: update(*operands, None)


@access_of.register
def atomic_load(op: tt.AtomicLoadOp, memory: Memory) -> Function:
    read = _updater(op, None, op.result, memory)
    return lambda pointers, mask=None: read(pointers, mask)


@access_of.register
def poll(op: tt.AtomicPollOp, memory: Memory) -> Function:
    read = _updater(op, None, op.expected, memory)

    def run(pointers: Pointers, expected: Array, timeout: Array = None) -> Array:
        arrived = unsigned(read(pointers, None)) == unsigned(expected)
        if timeout is None and not arrived.all():
            at = first_index(~arrived)
            place = memory.name_of(pointers, at, expected.itemsize)
            raise Fault(f"waits forever for {place} to be {expected[at]}", at, NEVER_ENDS)
        return arrived

    return run


# ---- Local memory: a buffer is an array of its own, and a view is NumPy's ----


def _shape_in_buffer(op: ttg.LocalAllocOp | ttg.ViewOp) -> Shape:
    return op.result.type.data.shape


@access_of.register
def local_alloc(op: ttg.LocalAllocOp, memory: Memory) -> Function:
    blank = np.zeros(_shape_in_buffer(op), dtype_of(op.result.type.data.element))
    return lambda source=blank: np.array(source, order="C")


@access_of.register
def local_load(op: ttg.LocalLoadOp, memory: Memory) -> Function:
    return lambda buffer, *_: buffer.copy()


@access_of.register
def local_store(op: ttg.LocalStoreOp | ttg.LocalScatterOp, memory: Memory) -> Function:
    def run(*operands: Array) -> None:
        memory.digest = hash((memory.digest, 1))  # taken for a change that is never undone
        if isinstance(op, ttg.LocalStoreOp):
            operands[1][...] = operands[0]
        else:
            buffer, value, at = operands[:3]
            np.put_along_axis(buffer, checked_indices(at, buffer.shape[op.axis]), value, op.axis)

    return run


@access_of.register
def local_view(op: ttg.ViewOp, memory: Memory) -> Function:
    shape = _shape_in_buffer(op)

    def part(buffer: Array, *offsets: Array) -> Array:
        sizes = (1,) * (buffer.ndim - len(shape)) + shape
        offsets = op.offsets if isinstance(op, ttg.MemDescSubsliceOp) else offsets
        starts = [*map(int, offsets), *[0] * (buffer.ndim - len(offsets))]
        found = buffer[tuple(slice(n, n + size) for n, size in zip(starts, sizes, strict=True))]
        if min(starts) < 0 or found.shape != sizes:
            raise Fault(f"views a buffer of shape {list(buffer.shape)} out of bounds, at {starts}")
        return found.reshape(shape)

    if isinstance(op, ttg.MemDescTransOp):
        return lambda buffer: buffer.transpose(op.order)
    return (lambda buffer: buffer.reshape(shape)) if isinstance(op, ttg.MemDescReshapeOp) else part
