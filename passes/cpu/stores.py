"""The loops of a store.

A tile is read whole before any of it is stored, yet its loads share the store's loop. So where the
two turn out to overlap, that loop fills a buffer instead, and a second one stores the buffer. An
element that only replaces itself needs none.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from xdsl.ir import SSAValue

from ...dialects import tt, xe
from ...dialects.types import i1
from .access_info import AccessInfo
from .accesses import store
from .loop_splitting import Visit
from .nests import Leaf, Nest
from .positions import Position, loop_nest, markers, rank_in_bits
from .tiles import Tiles
from .vector_accesses import VectorAccess


def lower_store(tiles: Tiles, op: tt.StoreOp) -> None:
    if (info := tiles.infos.get(op)) is None:
        return store(tiles.b, tiles.at, op, None, (), tiles.scalar(op.value))
    target = Leaf(True, rank_in_bits(op.value), info.order)
    nest = tiles.nest([op.value], target)
    loads = [load for load, _ in tiles.loads([op.value], nest.start)]
    apart: list[SSAValue] = []
    if nest.loops and nest.is_square:
        # Squares use part of a cache line in each of many rows, which tend to evict each other.
        apart = [*(load.op.results[0] for load in loads), op.value]
    elif nest.loops and loads and not all(each.has_address_range for each in (info, *loads)):
        apart = [op.value]
    with tiles.holding(apart):
        _sweep_store(tiles, op, info, tiles.nest([op.value], target) if apart else nest)
    if info.streams:  # later stores could overtake these
        tiles.b.insert(xe.BarrierOp(global_memory=True))


def _sweep_store(tiles: Tiles, op: tt.StoreOp, info: AccessInfo, nest: Nest) -> None:
    b, put = tiles.b, partial(store, tiles.b, tiles.at, op, info)
    loads = tiles.loads([op.value], nest.start)
    is_apart = _is_apart(tiles, op, info, loads) if loads and nest.loops else b.constant(1, i1)
    staged = tiles.allocate(op.value)

    def unless_empty(position: Position, body: Callable[[Position], None]) -> None:
        is_empty = VectorAccess(info, b, tiles.at, position).is_empty()
        b.branch(b.not_(is_empty), lambda: body(position))

    def produce(at: Position) -> None:
        value = tiles.at(op.value, at)
        b.branch(is_apart, lambda: put(at, value), lambda: staged.write(at, value))

    def first(position: Position) -> None:
        if tiles.splitter.known.get((info, position)):
            put(position, tiles.at(op.value, position), is_whole=True)
        else:
            unless_empty(position, produce)

    def second(position: Position) -> None:
        unless_empty(position, lambda at: put(at, staged.read(at)))

    def visits(position: Position) -> list[Visit]:
        return [(info, position), *tiles.loads([op.value], position)]

    tiles.splitter.loop_nest(visits, nest.start, nest.loops, first, is_plain=is_apart)
    b.branch(b.not_(is_apart), lambda: loop_nest(b, nest.start, nest.loops, second))


def _is_apart(tiles: Tiles, op: tt.StoreOp, store: AccessInfo, loads: Sequence[Visit]) -> SSAValue:
    """True only if no element is stored where another one's loads read."""
    b, own = tiles.b, markers(rank_in_bits(op.value))
    written = store.address_range(b, tiles.at)
    moved = {load for load, at in tiles.loads([op.value], own) if at != own}
    tests = [written.is_known]
    for load in dict.fromkeys(load for load, _ in loads):
        read = load.address_range(b, tiles.at)
        before = b.compare("sle", read.end, written.start)
        is_apart = b.or_(before, b.compare("sle", written.end, read.start))
        if load not in moved and store.is_shifted(load):
            in_place = b.compare("eq", read.start, written.start)
            is_apart = b.or_(is_apart, b.and_(in_place, store.is_one_to_one(b, tiles.at)))
        tests += [read.is_known, is_apart]
    return reduce(b.and_, tests)
