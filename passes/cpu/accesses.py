"""Loads and stores of one vector: as whole runs where all is plain, else lane by lane."""

from collections.abc import Callable

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue

from ...dialects import tt, xe
from ...dialects.builder import Builder, Values
from ...dialects.types import bytes_of, element_of, i64, vector
from .buffers import Buffer
from .positions import LANE, Position, counted, lane_count, lane_places, replaced, rolled_loop
from .reach import Evaluate, Piece, Reach

REMARK = "xe.remark"


def load(
    b: Builder,
    evaluate: Evaluate,
    op: tt.LoadOp,
    reach: Reach | None,
    position: Position,
    is_whole: bool | None,
) -> SSAValue:
    """`is_whole` is False if all is known to be masked off, and None if nothing is known."""
    element, size = element_of(op.result), bytes_of(op.result)

    def other(at: Position) -> SSAValue:
        if op.other is None:
            return b.from_bits(0, vector(lane_count(at), element))
        return evaluate(op.other, at)

    def one(at: Position) -> SSAValue:
        masking = (evaluate(op.mask, at), other(at)) if op.mask else ()
        made = xe.LoadOp(evaluate(op.pointer, at), b.constant(0, i64), element, size, *masking)
        made.volatile = op.volatile
        return b.value(made)

    if is_whole is False:
        return other(position)
    if reach is None or LANE not in position:
        return one(position)
    piece, everything = Piece(reach, b, evaluate, position), (LANE,) * position.count(LANE)

    def in_runs() -> Values:
        runs, address, offsets = piece.runs(2 if reach.skips_one else 1)
        length = 1 << len(runs.along)

        def run(offset: SSAValue) -> SSAValue:
            made = b.insert(xe.LoadOp(address, offset, vector(length, element), size))
            made.attributes[REMARK] = StringAttr(reach.remark)
            return made.result

        def halved(offset: SSAValue) -> SSAValue:
            """The second vector starts one early, so as to end at the last element wanted."""
            both = [run(offset), run(b.add(offset, (length - 1) * size))]
            return b.pick(both, [*range(0, length, 2), *range(length + 1, 2 * length, 2)])

        read = halved if reach.skips_one and length > 1 else run
        return [runs.join(b, [read(offset) for offset in offsets], position)]

    def in_lanes() -> Values:
        scratch = Buffer(b, element, range(len(everything)))
        _each_lane(b, position, lambda at, lane: scratch.write(lane, one(at)))
        return [scratch.read(everything)]

    def at_edge() -> Values:
        return b.branch(piece.is_empty(), lambda: [other(position)], in_lanes)

    if op.volatile or not piece.is_regular:
        return in_lanes()[0]
    return b.branch(None if is_whole else piece.is_whole(), in_runs, at_edge)[0]


def store(
    b: Builder,
    evaluate: Evaluate,
    op: tt.StoreOp,
    reach: Reach | None,
    position: Position,
    value: SSAValue,
    is_whole: bool | None,
) -> None:
    size = bytes_of(value)

    def one(at: Position, element: SSAValue) -> None:
        mask = op.mask and evaluate(op.mask, at)
        b.insert(xe.StoreOp(evaluate(op.pointer, at), b.constant(0, i64), element, size, mask))

    if reach is None or LANE not in position:
        return one(position, value)
    piece, everything = Piece(reach, b, evaluate, position), (LANE,) * position.count(LANE)

    def in_runs() -> None:
        runs, address, offsets = piece.runs()
        parts = zip(offsets, runs.split(b, value, position), strict=True)
        made = [b.insert(xe.StoreOp(address, offset, part, size)) for offset, part in parts]
        made[0].attributes[REMARK] = StringAttr(reach.remark)

    def in_lanes() -> None:
        scratch = Buffer(b, element_of(value), range(len(everything)))
        scratch.write(everything, value)
        _each_lane(b, position, lambda at, lane: one(at, scratch.read(lane)))

    if piece.is_regular:
        b.branch(None if is_whole else piece.is_whole(), in_runs, in_lanes)
    else:
        in_lanes()


def _each_lane(b: Builder, position: Position, body: Callable[[Position, Position], None]) -> None:
    """A loop over `body(position in the tile, position in the vector)`."""
    places = lane_places(position)

    def trip(counter: SSAValue) -> None:
        lane = counted(counter, len(places))
        body(replaced(position, places, lane), lane)

    rolled_loop(b, 0, 1 << len(places), 1, (), trip)
