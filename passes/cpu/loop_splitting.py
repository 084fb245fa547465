"""Cuts an innermost loop into up to three, so that most of its iterations test nothing.

First come the iterations in which every access is whole, then those that test each vector, and last
those in which the masks are all false. There a store is left out, and a load is its `other`.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from xdsl.ir import SSAValue

from ...dialects.builder import Builder, Values
from ...dialects.types import i64
from .access_info import AccessInfo, Evaluate
from .positions import (
    BitIndices,
    Position,
    iv_bits,
    lane_count,
    loop_nest,
    markers,
    no_unroll_loop,
    replaced,
)
from .vector_accesses import LoopAccess

#: An access, and where in its own tile it is when a loop is at some position.
Visit = tuple[AccessInfo, Position]
#: Shorter loops and wider vectors gain too little for the code that it takes.
_FEWEST_ITERATIONS, _MOST_REGISTERS, _MOST_ACCESSES = 8, 4, 8


class LoopSplitter:
    def __init__(self, b: Builder, evaluate: Evaluate, register_bytes: int) -> None:
        self.b, self._evaluate = b, evaluate
        self._most_lanes = _MOST_REGISTERS * register_bytes // 4
        #: True where a vector is known to be whole, and False where it is known to be masked off.
        self.known: dict[Visit, bool] = {}

    def known_mask(self, value: SSAValue, position: Position) -> bool | None:
        """Whether all are true or all false, if this is the mask of an access that is known."""
        found = self.known.items()
        return next(
            (x for (info, at), x in found if info.op.mask is value and at == position), None
        )

    def loop_nest(
        self,
        visits: Callable[[Position], list[Visit]],
        position: Position,
        loops: Sequence[BitIndices],
        body: Callable[..., Values | None],
        inits: Values = (),
        is_plain: SSAValue | None = None,
    ) -> Values:
        """Like `positions.loop_nest`. No iteration is taken to be whole unless `is_plain` holds."""
        while loops[1:] and 1 << len(loops[-1]) < _FEWEST_ITERATIONS:  # short rows count as one
            loops = [*loops[:-2], [*loops[-1], *loops[-2]]]
        is_short = not loops or 1 << len(loops[-1]) < _FEWEST_ITERATIONS
        if is_short or lane_count(position) > self._most_lanes:
            return loop_nest(self.b, position, loops, body, inits)
        split = partial(self._split, visits, loops[-1], body, is_plain)
        return loop_nest(self.b, position, loops[:-1], split, inits)

    def _split(
        self,
        visits: Callable[[Position], list[Visit]],
        bit_indices: BitIndices,
        body: Callable[..., Values | None],
        is_plain: SSAValue | None,
        position: Position,
        *iter_args: SSAValue,
    ) -> Values:
        b, induction_bits = self.b, markers(len(bit_indices))
        found = visits(replaced(position, bit_indices, induction_bits))
        accesses = [LoopAccess(info, b, self._evaluate, at, induction_bits) for info, at in found]
        accesses = [each for each in accesses if each.is_predictable]
        if not 0 < len(accesses) <= _MOST_ACCESSES:
            return loop_nest(b, position, [bit_indices], body, iter_args)

        def iterate(
            those: list[LoopAccess], whole: bool, iv: SSAValue, *values: SSAValue
        ) -> Values:
            bits = iv_bits(iv, len(bit_indices))
            self.known = {(each.info, each.at(bits)): whole for each in those}
            results = body(replaced(position, bit_indices, bits), *values) or ()
            self.known = {}
            return results

        # Once a store is masked off, nothing that it loads matters.
        masked = [each for each in accesses if each.info.masked.bounds]
        stores = any(info.is_store for info, _ in found)
        masked = [each for each in masked if each.info.is_store or not stores]
        trip_count = b.constant(1 << len(bit_indices), i64)
        edge = reduce(partial(b.binary, "minsi"), [each.whole_until() for each in accesses])
        edge = edge if is_plain is None else b.select(is_plain, edge, 0)
        end = reduce(
            partial(b.binary, "maxsi"), [each.empty_from() for each in masked] or [trip_count]
        )
        values = no_unroll_loop(b, 0, edge, 1, iter_args, partial(iterate, accesses, True))
        values = no_unroll_loop(b, edge, end, 1, values, partial(iterate, [], False))
        if stores or not masked:
            return values
        return no_unroll_loop(b, end, trip_count, 1, values, partial(iterate, masked, False))
