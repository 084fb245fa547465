"""Asks for a loop's tiles some trips before they are loaded."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects import arith, plan, scf, tt
from ...dialects.builder import Builder
from ...dialects.module import NUM_STAGES, setting
from ...dialects.types import bytes_of, shape_of
from ..manager import LayoutPass
from ..rewriting import after, is_inside

_MAX_DISTANCE = 8


def _follows_counter(value: SSAValue, loop: scf.ForOp) -> bool:
    if value is loop.counter or not is_inside(value, loop):
        return True
    op = value.owner
    return isinstance(op, arith.ElementwiseOp | arith.ConstantOp) and all(
        _follows_counter(operand, loop) for operand in op.operands
    )


def _at_trip(value: SSAValue, loop: scf.ForOp, counter: SSAValue, b: Builder) -> SSAValue:
    """What `value` would be in the trip with this counter."""
    if value is loop.counter:
        return counter
    op = value.owner
    if not is_inside(value, loop) or not isinstance(op, Operation):
        return value
    operands = {operand: _at_trip(operand, loop, counter, b) for operand in op.operands}
    return b.insert(op.clone(operands)).results[0]


def _prefetch(load: plan.LoadOp, loop: scf.ForOp, counter: SSAValue, b: Builder) -> None:
    window = [_at_trip(value, loop, counter, b) for value in load.operands]
    shape = [shape_of(load.result)[axis] for axis in load.axes]
    b.insert(plan.PrefetchOp(window, shape, bytes_of(load.result))).location = load.location


def _loads_ahead(loop: scf.ForOp) -> list[plan.LoadOp]:
    """The loads of every trip that move over a matrix in step with the counter."""
    return [
        op
        for op in loop.body.ops
        if isinstance(op, plan.LoadOp)
        and not any(is_inside(value, loop) for value in op.operands[:4])
        and any(is_inside(value, loop) for value in (op.x, op.y))
        and all(_follows_counter(value, loop) for value in (op.x, op.y))
    ]


def _waits_for_others(loop: scf.ForOp) -> bool:
    """Whether a trip may learn that data is ready. A prefetch before that could keep stale data."""
    return any(
        (isinstance(op, tt.AtomicOp) and op.acquires) or (isinstance(op, tt.LoadOp) and op.volatile)
        for op in loop.walk()
    )


@dataclass(frozen=True)
class Prefetch(LayoutPass):
    """Prefetches each 2D block load of a loop, `num_stages - 1` trips ahead."""

    name = "prefetch"
    num_stages: int = 0  # or as the module says; a loop's own attribute comes first

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        usual = self.num_stages or setting(op, NUM_STAGES, 2)
        for loop in [inner for inner in op.walk() if isinstance(inner, scf.ForOp)]:
            stages = loop.attributes.get("tt.num_stages")
            asked = stages.value.data if isinstance(stages, IntegerAttr) else usual
            distance, loads = min(asked - 1, _MAX_DISTANCE), _loads_ahead(loop)
            if distance < 1 or not loads or _waits_for_others(loop):
                continue
            b = Builder.before(loop)
            for trip in range(distance):
                for load in loads:
                    _prefetch(load, loop, b.add(loop.lower, b.mul(loop.step, trip)), b)
            # Past the last trip the window leaves the matrix, where a prefetch does nothing.
            b = after(loads[-1].result)
            ahead = b.add(loop.counter, b.mul(loop.step, distance))
            for load in loads:
                _prefetch(load, loop, ahead, b)
