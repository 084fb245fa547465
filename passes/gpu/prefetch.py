"""Asks for a loop's tiles some iterations before they are loaded."""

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


def _follows_iv(value: SSAValue, loop: scf.ForOp) -> bool:
    if value is loop.induction_var or not is_inside(value, loop):
        return True
    op = value.owner
    return isinstance(op, arith.ElementwiseOp | arith.ConstantOp) and all(
        _follows_iv(operand, loop) for operand in op.operands
    )


def _at_iteration(value: SSAValue, loop: scf.ForOp, iv: SSAValue, b: Builder) -> SSAValue:
    """What `value` would be in the iteration with this induction variable."""
    if value is loop.induction_var:
        return iv
    op = value.owner
    if not is_inside(value, loop) or not isinstance(op, Operation):
        return value
    operands = {operand: _at_iteration(operand, loop, iv, b) for operand in op.operands}
    return b.insert(op.clone(operands)).results[0]


def _shape(load: plan.LoadOp) -> list[int]:
    return [shape_of(load.result)[axis] for axis in load.axes]


def _prefetch(load: plan.LoadOp, loop: scf.ForOp, iv: SSAValue, b: Builder) -> None:
    block = [_at_iteration(value, loop, iv, b) for value in load.operands]
    b.insert(plan.PrefetchOp(block, _shape(load), bytes_of(load.result))).location = load.location


def _loads_ahead(loop: scf.ForOp) -> list[plan.LoadOp]:
    """The loads of every iteration that move over a surface in step with the induction variable."""
    return [
        op
        for op in loop.body.ops
        if isinstance(op, plan.LoadOp)
        and not any(is_inside(value, loop) for value in op.operands[:4])
        and any(is_inside(value, loop) for value in (op.x, op.y))
        and all(_follows_iv(value, loop) for value in (op.x, op.y))
    ]


def _waits_for_others(loop: scf.ForOp) -> bool:
    """Whether it may learn that data is ready. A prefetch before that could keep stale data."""
    return any(
        (isinstance(op, tt.AtomicOp) and op.acquires) or (isinstance(op, tt.LoadOp) and op.volatile)
        for op in loop.walk()
    )


@dataclass(frozen=True)
class Prefetch(LayoutPass):
    """Prefetches each 2D block load of a loop, `num_stages - 1` iterations ahead."""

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
            b, last = Builder.before(loop), loads[-1]
            loads = {(*load.operands, *_shape(load)): load for load in loads}.values()  # each once
            for n in range(distance):
                for load in loads:
                    _prefetch(load, loop, b.add(loop.lower, b.mul(loop.step, n)), b)
            # Past the last iteration the block leaves the surface, where a prefetch does nothing.
            b = after(last.result)
            ahead = b.add(loop.induction_var, b.mul(loop.step, distance))
            for load in loads:
                _prefetch(load, loop, ahead, b)
