"""Loads and stores of one vector.

One that is whole and evenly spaced takes an instruction for each run. Any other goes through a
small buffer, row by row if it has several, and else lane by lane with the kernel's own pointers
and masks.

Those lanes are volatile, which keeps the driver from vectorizing their loop. Its gathers are slow,
and intel-opencl-rt 2026.2 has miscompiled one, taking two i32 indices for a single i64.
"""

from collections.abc import Callable

from xdsl.ir import SSAValue

from ...dialects import tt, xe
from ...dialects.builder import Builder, Values
from ...dialects.hints import remark
from ...dialects.types import bytes_of, element_of, i64, vector
from .buffers import Buffer
from .pieces import Piece
from .positions import LANE, Position, lane_count, lane_places, replaced
from .reach import Evaluate, Reach
from .stretches import Stretches, Visit


def load(
    b: Builder,
    evaluate: Evaluate,
    op: tt.LoadOp,
    reach: Reach | None,
    position: Position,
    is_whole: bool | None = None,
) -> SSAValue:
    """`is_whole` is False if all is known to be masked off, and None if nothing is known."""
    element, size = element_of(op.result), bytes_of(op.result)

    def other() -> SSAValue:
        if op.other is None:
            return b.from_bits(0, vector(lane_count(position), element))
        return evaluate(op.other, position)

    if is_whole is False:
        return other()
    if reach is None or not (is_whole or LANE in position):
        masking = (evaluate(op.mask, position), other()) if op.mask else ()
        one = xe.LoadOp(evaluate(op.pointer, position), b.constant(0, i64), element, size, *masking)
        one.volatile = op.volatile or reach is not None
        return b.value(one)
    piece, everything = Piece(reach, b, evaluate, position), (LANE,) * position.count(LANE)

    def in_runs() -> Values:
        piece.prefetch()
        runs, address, offsets = piece.runs(2 if reach.skips_one else 1)
        length = 1 << len(runs.along)

        def run(offset: SSAValue) -> SSAValue:
            made = b.insert(xe.LoadOp(address, offset, vector(length, element), size))
            remark(made, reach.remark)
            return made.result

        def halved(offset: SSAValue) -> SSAValue:
            """The second vector starts one early, so as to end at the last element wanted."""
            both = [run(offset), run(b.add(offset, (length - 1) * size))]
            return b.pick(both, [*range(0, length, 2), *range(length + 1, 2 * length, 2)])

        read = halved if reach.skips_one and length > 1 else run
        return [runs.join(b, [read(offset) for offset in offsets], position)]

    def in_parts() -> Values:
        scratch = Buffer(b, element, _scratch_layout(piece))

        def fetch(at: Position, part: Position, is_whole: bool | None) -> None:
            scratch.write(part, load(b, evaluate, op, reach, at, is_whole))

        _each_part(piece, fetch)
        return [scratch.read(everything)]

    def at_edge() -> Values:
        return b.branch(piece.is_empty(), lambda: [other()], in_parts)

    if op.volatile or not piece.is_regular:
        return in_parts()[0]
    return b.branch(None if is_whole else piece.is_whole(), in_runs, at_edge)[0]


def store(
    b: Builder,
    evaluate: Evaluate,
    op: tt.StoreOp,
    reach: Reach | None,
    position: Position,
    value: SSAValue,
    is_whole: bool | None = None,
) -> None:
    size = bytes_of(value)
    if reach is None or not (is_whole or LANE in position):
        mask = op.mask and evaluate(op.mask, position)
        one = xe.StoreOp(evaluate(op.pointer, position), b.constant(0, i64), value, size, mask)
        b.insert(one).volatile = reach is not None
        return
    piece, everything = Piece(reach, b, evaluate, position), (LANE,) * position.count(LANE)

    def in_runs() -> None:
        piece.prefetch()
        runs, address, offsets = piece.runs()
        for offset, part in zip(offsets, runs.split(b, value, position), strict=True):
            remark(b.insert(xe.StoreOp(address, offset, part, size)), reach.remark)

    def in_parts() -> None:
        scratch = Buffer(b, element_of(value), _scratch_layout(piece))
        scratch.write(everything, value)

        def put(at: Position, part: Position, is_whole: bool | None) -> None:
            store(b, evaluate, op, reach, at, scratch.read(part), is_whole)

        _each_part(piece, put)

    if piece.is_regular:
        b.branch(None if is_whole else piece.is_whole(), in_runs, in_parts)
    else:
        in_parts()


def _row(piece: Piece) -> list[int]:
    """Which of a vector's lane bits make one of its rows in memory, if it has several."""
    lanes, first = lane_places(piece.position), piece.reach.order[:1]
    dim = next((places for places in piece.reach.places if set(first) & set(places)), ())
    row = [n for n, place in enumerate(lanes) if place in dim]
    return row if 1 < len(row) < len(lanes) else []


def _scratch_layout(piece: Piece) -> list[int]:
    row = _row(piece)
    return row + [n for n in range(piece.position.count(LANE)) if n not in row]


def _each_part(piece: Piece, body: Callable[[Position, Position, bool | None], None]) -> None:
    """Loops over rows or lanes: `body(position in the tile, position in the vector, is whole)`."""
    lanes, row, reach = lane_places(piece.position), _row(piece), piece.reach
    stretches = Stretches(piece.b, piece.evaluate)
    is_cut = not row and piece.is_regular and reach.is_contiguous and reach.masked.bounds

    def visits(part: Position) -> list[Visit]:
        return [(reach, replaced(piece.position, lanes, part))] if is_cut else []

    def trip(part: Position) -> None:
        at = replaced(piece.position, lanes, part)
        body(at, part, stretches.known.get((reach, at)))

    stretches.sweep(visits, (LANE,) * len(lanes), [_scratch_layout(piece)[len(row) :]], trip)
