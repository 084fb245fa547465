"""Buffers in local memory, which IR from a file may have, become the tiles that they hold.

The GPU stage then decides for itself which changes of layout need local memory.
"""

from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...core.errors import UnsupportedError
from ...dialects import scf, tt, ttg
from ...dialects.builder import Builder, Values
from ...dialects.locations import error_at
from ...dialects.types import MemDescType, Shape, encoding_of, shape_of, tensor
from ..iter_args import carry
from ..manager import TilePass
from ..rewriting import blocks_of, remove_dead, replace
from ..tiles import to_layout

_Contents = dict[SSAValue, SSAValue]


def _shape(buffer: SSAValue) -> Shape:
    return cast(MemDescType, buffer.type).data.shape


def _along(axis: int, shape: Shape, start: SSAValue | int, b: Builder) -> SSAValue:
    """A tile of each element's coordinate along one axis, plus `start`."""
    steps = b.add(b.value(tt.MakeRangeOp(0, shape[axis])), start)
    line = tuple(n if dim == axis else 1 for dim, n in enumerate(shape))
    return b.value(tt.BroadcastOp(b.value(tt.ReshapeOp(steps, line)), shape))


def _read(buffer: SSAValue, contents: _Contents, b: Builder) -> SSAValue:
    if not isinstance(view := buffer.owner, ttg.ViewOp):
        return contents[buffer]
    tile = _read(view.buffer, contents, b)
    if isinstance(view, ttg.MemDescTransOp):
        return b.value(tt.TransOp(tile, view.order))
    if not isinstance(view, ttg.MemDescReshapeOp):
        starts = view.offsets if isinstance(view, ttg.MemDescSubsliceOp) else view.operands[1:]
        sizes = (1,) * (len(shape_of(tile)) - len(_shape(buffer))) + _shape(buffer)
        for axis, start in enumerate(starts):
            if (shape := sizes[: axis + 1] + shape_of(tile)[axis + 1 :]) != shape_of(tile):
                tile = b.value(tt.GatherOp(tile, _along(axis, shape, start, b), axis))
    return b.value(tt.ReshapeOp(tile, _shape(buffer)))


def _write(buffer: SSAValue, tile: SSAValue, contents: _Contents, b: Builder) -> None:
    if not isinstance(view := buffer.owner, ttg.ViewOp):
        contents[buffer] = tile
        return
    whole = _shape(view.buffer)
    if isinstance(view, ttg.MemDescTransOp):
        tile = b.value(tt.TransOp(tile, [view.order.index(dim) for dim in range(len(whole))]))
    elif isinstance(view, ttg.MemDescReshapeOp):
        tile = b.value(tt.ReshapeOp(tile, whole))
    else:
        starts = view.offsets if isinstance(view, ttg.MemDescSubsliceOp) else view.operands[1:]
        sizes = (1,) * (len(whole) - len(_shape(buffer))) + _shape(buffer)
        tile, covered = b.value(tt.ReshapeOp(tile, sizes)), None
        for axis, start in enumerate(starts):
            if sizes[axis] < whole[axis]:
                back = -start if isinstance(start, int) else b.sub(0, start)
                source = _along(axis, whole[: axis + 1] + sizes[axis + 1 :], back, b)
                tile = b.value(tt.GatherOp(tile, b.and_(source, sizes[axis] - 1), axis))
                covered = b.all(
                    covered, b.compare("ult", _along(axis, whole, back, b), sizes[axis])
                )
        if covered is not None:
            tile = b.select(covered, tile, _read(view.buffer, contents, b))
    _write(view.buffer, tile, contents, b)


def _allocation(buffer: SSAValue) -> SSAValue:
    return _allocation(buffer.owner.buffer) if isinstance(buffer.owner, ttg.ViewOp) else buffer


def _rewrite(block: Block, contents: _Contents) -> None:
    for op in block.ops:
        b = Builder.before(op)
        match op:
            case ttg.LocalAllocOp():
                described = op.result.type.data
                if any(size & size - 1 for size in described.shape):
                    raise error_at(op, UnsupportedError, "a buffer's sizes must be powers of two")
                held = op.source or b.from_bits(0, tensor(described.shape, described.element))
                contents[op.result] = to_layout(held, None, b)
            case ttg.LocalLoadOp():
                replace(op, [to_layout(_read(op.buffer, contents, b), encoding_of(op.result), b)])
            case ttg.LocalGatherOp():
                indices = to_layout(op.indices, None, b)
                found = b.value(tt.GatherOp(_read(op.buffer, contents, b), indices, op.axis))
                replace(op, [to_layout(found, encoding_of(op.result), b)])
            case ttg.LocalStoreOp():
                _write(op.buffer, to_layout(op.value, None, b), contents, b)
                replace(op)
            case ttg.LocalDeallocOp():
                replace(op)
            case _ if op.regions:
                _rewrite_regions(op, contents)
            case _:
                pass


def _rewrite_regions(op: Operation, contents: _Contents) -> None:
    stored = {_allocation(x.buffer) for x in op.walk() if isinstance(x, ttg.LocalStoreOp)}
    changing = [buffer for buffer in contents if buffer in stored]

    def through(block: Block, values: Values) -> Values:
        inside = contents | dict(zip(changing, values, strict=True))
        _rewrite(block, inside)
        return [inside[buffer] for buffer in changing]

    if changing:
        contents.update(
            zip(changing, carry(op, [contents[x] for x in changing], through), strict=True)
        )
    else:
        for block in blocks_of(op):
            _rewrite(block, contents)


def _check(op: Operation) -> None:
    """Refuses the uses of a buffer that a tile cannot stand for."""
    buffers = [x for x in op.operands if isinstance(x.type, MemDescType)]
    if not buffers:
        return
    known = ttg.LocalLoadOp | ttg.LocalGatherOp | ttg.LocalStoreOp | ttg.LocalDeallocOp | ttg.ViewOp
    if not isinstance(op, known):
        raise error_at(op, UnsupportedError, f"{op.name} cannot take a buffer in local memory")
    source = buffers[0].owner
    if not isinstance(source, ttg.LocalAllocOp | ttg.ViewOp):
        raise error_at(op, UnsupportedError, "a buffer must come from a ttg.local_alloc")
    around = op.parent_op()
    while around is not None and not around.is_ancestor(source):
        if not isinstance(around, scf.ForOp | scf.WhileOp | scf.IfOp):
            raise error_at(op, UnsupportedError, f"local memory is out of reach in {around.name}")
        around = around.parent_op()


class PromoteBuffers(TilePass):
    """Replaces the buffers of `ttg.local_alloc` with the tiles that they hold."""

    name = "promote-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = list(op.walk())
        if not any(inner.name.startswith(("ttg.local_", "ttg.memdesc_")) for inner in ops):
            return
        for inner in ops:
            _check(inner)
        _rewrite(op.body.block, {})
        for inner in reversed(ops):
            if isinstance(inner, ttg.LocalAllocOp | ttg.ViewOp):
                cast(Block, inner.parent).erase_op(inner)
        remove_dead(op)
