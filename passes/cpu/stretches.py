"""Cuts an innermost loop into up to three, so that most of its trips test nothing.

First come the trips in which every access is whole, then those that test each vector, and last
those in which the masks are all false. There a store is left out, and a load is its `other`.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from xdsl.ir import SSAValue

from ...dialects.builder import Builder, Values
from ...dialects.types import i64
from .pieces import Line
from .positions import (
    Places,
    Position,
    counted,
    lane_count,
    markers,
    replaced,
    rolled_loop,
    sweep,
)
from .reach import Evaluate, Reach

#: An access, and where in its own tile it is when a loop is at some position.
Visit = tuple[Reach, Position]
#: Shorter loops and wider vectors gain too little for the code that it takes.
_FEWEST_TRIPS, _MOST_LANES, _MOST_ACCESSES = 8, 32, 8


class Stretches:
    def __init__(self, b: Builder, evaluate: Evaluate) -> None:
        self.b, self._evaluate = b, evaluate
        #: True where a vector is known to be whole, and False where it is known to be masked off.
        self.known: dict[Visit, bool] = {}

    def sweep(
        self,
        visits: Callable[[Position], list[Visit]],
        position: Position,
        loops: Sequence[Places],
        body: Callable[..., Values | None],
        inits: Values = (),
        is_plain: SSAValue | None = None,
    ) -> Values:
        """Like `positions.sweep`. No trip is taken to be whole unless `is_plain` holds."""
        if not loops or 1 << len(loops[-1]) < _FEWEST_TRIPS or lane_count(position) > _MOST_LANES:
            return sweep(self.b, position, loops, body, inits)
        line = partial(self._line, visits, loops[-1], body, is_plain)
        return sweep(self.b, position, loops[:-1], line, inits)

    def _line(
        self,
        visits: Callable[[Position], list[Visit]],
        places: Places,
        body: Callable[..., Values | None],
        is_plain: SSAValue | None,
        position: Position,
        *carried: SSAValue,
    ) -> Values:
        b, marks = self.b, markers(len(places))
        found = visits(replaced(position, places, marks))
        lines = [Line(reach, b, self._evaluate, at, marks) for reach, at in found]
        lines = [line for line in lines if line.is_predictable]
        if not 0 < len(lines) <= _MOST_ACCESSES:
            return sweep(b, position, [places], body, carried)

        def trip(those: list[Line], whole: bool, counter: SSAValue, *values: SSAValue) -> Values:
            bits = counted(counter, len(places))
            self.known = {(line.reach, line.at(bits)): whole for line in those}
            results = body(replaced(position, places, bits), *values) or ()
            self.known = {}
            return results

        # Once a store is masked off, nothing that it loads matters.
        masked = [line for line in lines if line.reach.masked.bounds]
        stores = any(reach.is_store for reach, _ in found)
        masked = [line for line in masked if line.reach.is_store or not stores]
        trips = b.constant(1 << len(places), i64)
        edge = reduce(partial(b.binary, "minsi"), [line.whole_until() for line in lines])
        edge = edge if is_plain is None else b.select(is_plain, edge, 0)
        end = reduce(partial(b.binary, "maxsi"), [line.empty_from() for line in masked] or [trips])
        values = rolled_loop(b, 0, edge, 1, carried, partial(trip, lines, True))
        values = rolled_loop(b, edge, end, 1, values, partial(trip, [], False))
        if stores or not masked:
            return values
        return rolled_loop(b, end, trips, 1, values, partial(trip, masked, False))
