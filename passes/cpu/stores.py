"""The loops of a store.

A tile is read whole before any of it is stored, yet its loads share the store's loop. So where the
two turn out to overlap, that loop fills a buffer instead, and a second one stores the buffer.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from xdsl.ir import SSAValue

from ...dialects import tt
from ...dialects.types import i1
from .accesses import store
from .nests import Leaf, Nest
from .pieces import Piece
from .positions import Position, rank_in_bits, sweep
from .reach import Reach
from .stretches import Visit
from .tiles import Tiles


def lower_store(tiles: Tiles, op: tt.StoreOp) -> None:
    if (reach := tiles.reaches.get(op)) is None:
        return store(tiles.b, tiles.at, op, None, (), tiles.scalar(op.value))
    target = Leaf(True, rank_in_bits(op.value), reach.order)
    nest = tiles.nest([op.value], target)
    loads = [load for load, _ in tiles.loads([op.value], nest.start)]
    apart: list[SSAValue] = []
    if nest.loops and nest.is_square:
        # Squares use part of a cache line in each of many rows, which tend to evict each other.
        apart = [*(load.op.results[0] for load in loads), op.value]
    elif nest.loops and loads and not all(each.has_span for each in (reach, *loads)):
        apart = [op.value]
    with tiles.holding(apart):
        _sweep_store(tiles, op, reach, tiles.nest([op.value], target) if apart else nest)


def _sweep_store(tiles: Tiles, op: tt.StoreOp, reach: Reach, nest: Nest) -> None:
    b, put = tiles.b, partial(store, tiles.b, tiles.at, op, reach)
    loads = [load for load, _ in tiles.loads([op.value], nest.start)]
    is_apart = _is_apart(tiles, reach, loads) if loads and nest.loops else b.constant(1, i1)
    staged = tiles.allocate(op.value)

    def unless_empty(position: Position, body: Callable[[Position], None]) -> None:
        is_empty = Piece(reach, b, tiles.at, position).is_empty()
        b.branch(b.not_(is_empty), lambda: body(position))

    def produce(at: Position) -> None:
        value = tiles.at(op.value, at)
        b.branch(is_apart, lambda: put(at, value), lambda: staged.write(at, value))

    def first(position: Position) -> None:
        if tiles.stretches.known.get((reach, position)):
            put(position, tiles.at(op.value, position), is_whole=True)
        else:
            unless_empty(position, produce)

    def second(position: Position) -> None:
        unless_empty(position, lambda at: put(at, staged.read(at)))

    def visits(position: Position) -> list[Visit]:
        return [(reach, position), *tiles.loads([op.value], position)]

    tiles.stretches.sweep(visits, nest.start, nest.loops, first, is_plain=is_apart)
    b.branch(b.not_(is_apart), lambda: sweep(b, nest.start, nest.loops, second))


def _is_apart(tiles: Tiles, store: Reach, loads: Sequence[Reach]) -> SSAValue:
    """True only if the store touches nothing that the loads do."""
    b = tiles.b
    written = store.span(b, tiles.at)
    tests = [written.is_known]
    for read in (load.span(b, tiles.at) for load in loads):
        before = b.compare("sle", read.end, written.start)
        tests += [read.is_known, b.or_(before, b.compare("sle", written.end, read.start))]
    return reduce(b.and_, tests)
