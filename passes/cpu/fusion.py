"""Decides which tiles get a buffer. Any other is computed inside each loop that needs it.

Elementwise ops, shape ops and loads are *fusible*. A fusible tile is stored only if computing it
again would cost more than reading it back, or if memory may change before it is needed.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace

from xdsl.ir import Block, Operation, SSAValue

from ...dialects import arith, scf, tt, ttg, ttig
from ...dialects.base import Op
from ...dialects.traits import Effect
from ...dialects.types import is_float, is_pointer, is_tensor
from ..rewriting import blocks_of
from .access_info import AccessInfo

# Costs count vector instructions, roughly.
_READ, _LOAD, _COSTLY = 1, 2, 12
#: The most that is worth computing twice, and the most that is spent again on an index or a mask.
_CHEAP, _CHEAP_INDEX = 4, 96
#: A longer chain is cut, which bounds the recursion that builds it.
_MAX_DEPTH = 80
_SLOW_STEMS = ("div", "rem")
_QUICK_MATH = {"math.absf", "math.absi", "math.fma", "arith.negf"}
_MOVES = tt.RearrangeOp | tt.SplitOp


@dataclass(frozen=True)
class _Supply:
    """What computing a tile takes, if nothing fusible under it is stored."""

    cost: int = _READ
    depth: int = 0
    version: int = -1  # the memory version of the latest load in it
    is_index: bool = False  # made of integer ranges and scalars alone


@dataclass(frozen=True)
class _Demand:
    """How a tile is needed."""

    loops: frozenset[Hashable]  # one entry for each time that all of it is computed
    version: int  # the last memory version in which the tile is used
    is_repeated: bool = False  # element by element, or each element many times
    is_data: bool = True  # not only to address or mask an access

    def __or__(self, other: "_Demand") -> "_Demand":
        return _Demand(
            self.loops | other.loops,
            max(self.version, other.version),
            self.is_repeated or other.is_repeated,
            self.is_data or other.is_data,
        )


def is_fusible(op: Operation) -> bool:
    if not op.results or not is_tensor(op.results[0]):
        return False
    if isinstance(op, arith.ConstantOp):
        return len(op.bits) == 1
    if isinstance(op, tt.LoadOp):
        return not op.volatile
    return isinstance(op, tt.SplitOp | tt.InterleaveOp) or (
        isinstance(op, Op) and op.REMATERIALIZABLE
    )


class Fusion:
    """The *memory version* counts the points in the program at which memory may be written."""

    def __init__(self, function: tt.FuncOp, infos: Mapping[Operation, AccessInfo]) -> None:
        self.stored: set[SSAValue] = set()
        self._infos = infos
        self._version = 0
        self._versions: dict[Operation, int] = {}
        self._loops: dict[Block, Operation | None] = {}
        self._supplies: dict[SSAValue, _Supply] = {}
        self._demands: dict[SSAValue, _Demand] = {}
        self._survey(function, None)
        for op in reversed(self._versions):
            self._decide(op)

    def cost(self, value: SSAValue) -> int:
        return _READ if value in self.stored else self._supply(value).cost

    def _supply(self, value: SSAValue) -> _Supply:
        return self._supplies.get(value) or (_Supply() if is_tensor(value) else _SCALAR)

    def _survey(self, op: Operation, loop: Operation | None) -> None:
        self._versions[op] = self._version
        if is_fusible(op):
            supply = self._combine(op)
            if supply.depth > _MAX_DEPTH:
                self.stored.update(op.results)
            else:
                self._supplies |= dict.fromkeys(op.results, supply)
        if op.regions and not isinstance(op, scf.IfOp | tt.FuncOp):
            loop = op
            self._version += any(map(_may_write, op.walk()))
        for block in blocks_of(op):
            self._loops[block] = loop
            for inner in block.ops:
                self._survey(inner, loop)
        self._version += _may_write(op)

    def _combine(self, op: Operation) -> _Supply:
        parts = [self._supply(operand) for operand in dict.fromkeys(op.operands)]
        depth = 1 + max((part.depth for part in parts), default=0)
        if isinstance(op, tt.LoadOp):
            info = self._infos[op]
            is_plain = info.is_contiguous and info.order[:1] == [0] and not info.origins
            return _Supply(_LOAD if is_plain else _COSTLY, depth + 1, self._version)
        cost = _own_cost(op) + sum(part.cost for part in parts)
        if isinstance(op, tt.BroadcastOp):
            cost = min(cost, _READ)  # its source is stored, unless it is as good as free
        is_index = all(part.is_index for part in parts) and not is_float(op.results[0])
        return _Supply(cost, depth, max((part.version for part in parts), default=-1), is_index)

    def _decide(self, op: Operation) -> None:
        own = _Demand(frozenset([op]), self._versions[op])
        demands = [own]
        if is_fusible(op):
            for result in filter(self._demands.__contains__, op.results):
                if result in self._supplies and self._is_worth_storing(op, result):
                    self.stored.add(result)
            demands = [
                own if result in self.stored else self._demands[result]
                for result in op.results
                if result in self.stored or result in self._demands
            ]
        for demand in demands:
            for operand, needed in self._passed_on(op, demand):
                if is_tensor(operand):
                    self._need(operand, op, needed)

    def _need(self, value: SSAValue, user: Operation, demand: _Demand) -> None:
        home = value.owner if isinstance(value.owner, Block) else value.owner.parent
        assert home is not None and user.parent is not None
        if self._loops[home] is not self._loops[user.parent]:
            demand = replace(demand, is_repeated=True)
        self._demands[value] = self._demands.get(value, demand) | demand

    def _is_worth_storing(self, op: Operation, value: SSAValue) -> bool:
        supply, demand = self._supplies[value], self._demands[value]
        is_stale = supply.version == self._versions[op] < demand.version
        if isinstance(op, tt.LoadOp) and (is_stale or demand.is_repeated):
            return True
        if isinstance(op, _MOVES) or is_pointer(value):
            return False
        addresses = not (demand.is_data or is_float(value) or isinstance(op, tt.LoadOp))
        if (supply.is_index or addresses) and supply.cost <= _CHEAP_INDEX:
            return False
        is_reused = len(demand.loops) > 1 and supply.cost > _CHEAP
        return is_stale or is_reused or (demand.is_repeated and supply.cost > _READ)

    def _passed_on(self, op: Operation, demand: _Demand) -> Iterator[tuple[SSAValue, _Demand]]:
        """What an op that is needed in this way needs of its operands."""
        after = replace(demand, version=self._version + 1)
        match op:
            case ttig.PrefetchOp():
                return
            case tt.LoadOp() | tt.StoreOp() if op in self._infos:
                data = op.other if isinstance(op, tt.LoadOp) else op.value
                if data is not None:
                    yield data, demand
                # A store checks at run time whether it overlaps the loads of its value.
                index = replace(
                    demand if is_fusible(op) else after, is_repeated=True, is_data=False
                )
                for value in (op.pointer, op.mask, *self._infos[op].opaque_values):
                    if value is not None:
                        yield value, index
                return
            case tt.DotOp():
                yield op.a, replace(demand, loops=frozenset([(op, "a")]))
                yield op.b, replace(demand, loops=frozenset([(op, "b")]))
                yield op.c, replace(after, loops=frozenset([(op, "c"), op]))
                return
            case tt.BroadcastOp():
                demand = replace(demand, is_repeated=True)
            case tt.TransOp() | tt.InterleaveOp():
                demand = replace(demand, loops=frozenset((op, loop) for loop in demand.loops))
            case _ if not is_fusible(op) and any(map(_may_write, op.walk())):
                demand = demand if isinstance(op, scf.ForOp | scf.WhileOp) else after
            case _:
                pass
        if isinstance(op, Op) and not op.VECTORIZABLE:
            demand = replace(demand, is_repeated=True)
        # Each value that control flow passes on is copied by a loop of its own.
        apart = isinstance(op, scf.YieldOp | scf.ConditionOp | scf.ForOp | scf.WhileOp)
        for n, operand in enumerate(op.operands):
            yield operand, replace(demand, loops=frozenset([(op, n)])) if apart else demand


_SCALAR = _Supply(cost=0, is_index=True)


def _own_cost(op: Operation) -> int:
    if isinstance(op, _MOVES | arith.ConstantOp):
        return 0
    is_slow = isinstance(op, arith.MathOp | tt.ExternElementwiseOp | tt.FpToFpOp | ttg.Fp4ToFpOp)
    is_slow = is_slow or any(stem in op.name for stem in _SLOW_STEMS)
    return _COSTLY if is_slow and op.name not in _QUICK_MATH else 1


def _may_write(op: Operation) -> bool:
    """Whether memory may read differently after the op itself, regions apart."""
    return not isinstance(op, Op) or bool(op.effects & (Effect.WRITE | Effect.ORDER))
