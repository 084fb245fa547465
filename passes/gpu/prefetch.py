"""Asks for a loop's tiles some iterations before they are loaded."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeGuard

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from ...dialects import arith, plan, scf, tt, ttig
from ...dialects.base import effects_of
from ...dialects.builder import Builder, Values
from ...dialects.hints import is_in_fallback
from ...dialects.layouts import layout_of
from ...dialects.module import NUM_STAGES, setting
from ...dialects.traits import Effect
from ...dialects.types import (
    bytes_of,
    is_tensor,
    length_of,
    shape_of,
)
from ..analysis.indices import IndexAnalysis
from ..analysis.runs import Runs
from ..iter_args import fixed_step
from ..manager import LayoutPass
from ..rewriting import after, is_inside, remove_dead
from ..tiles import feeds_a_dot
from .shared_loads import in_layout, line_by_line

_MAX_DISTANCE, _MAX_OPS = 8, 128
#: A smaller operand is not worth the addresses of a prefetch lane by lane.
_LEAST_BYTES = 1024
Load = plan.LoadOp | tt.LoadOp


def _stride(value: SSAValue, loop: scf.ForOp) -> SSAValue | None:
    """What each iteration adds to a scalar that the loop carries."""
    if value is loop.induction_var:
        return loop.step
    if isinstance(value, BlockArgument) and value.block is loop.body.block and not is_tensor(value):
        return fixed_step(value, loop)
    return None


def _address_of(load: Load) -> list[SSAValue]:
    if isinstance(load, plan.LoadOp):
        return list(load.operands)
    return [load.pointer, *filter(None, [load.mask])]


def _shape(load: Load) -> list[int]:
    shape = shape_of(load.result)
    return [shape[axis] for axis in load.axes] if isinstance(load, plan.LoadOp) else list(shape)


def _computation(load: Load, loop: scf.ForOp) -> list[Operation] | None:
    """The ops of the loop that give the address, if they can be run for a later iteration.

    They may load indices, such as a page's number, if the loop does nothing but read.
    """
    found, pending = set[Operation](), _address_of(load)
    if branch := _branch_around(load, loop):
        pending.append(branch.condition)
    while pending:
        op = (value := pending.pop()).owner
        if not is_inside(value, loop) or op in found or _stride(value, loop):
            continue
        is_pure = isinstance(op, arith.ElementwiseOp | arith.ConstantOp | tt.RearrangeOp)
        is_index = isinstance(op, tt.LoadOp) and effects_of(loop) is Effect.READ
        if not isinstance(op, Operation) or not (is_index or (is_pure and not effects_of(op))):
            return None
        found.add(op)
        pending += op.operands
    return [op for op in loop.walk() if op in found] if len(found) <= _MAX_OPS else None


def _branch_around(load: Load, loop: scf.ForOp) -> scf.IfOp | None:
    parent = load.parent_op()
    return parent if isinstance(parent, scf.IfOp) and parent.parent_op() is loop else None


def _moves(load: Operation, loop: scf.ForOp) -> TypeGuard[Load]:
    """Whether this loads a block, or a dot's operand, from a new place in each iteration."""
    if not isinstance(load, Load) or not (load.parent_op() is loop or _branch_around(load, loop)):
        return False
    if isinstance(load, plan.LoadOp):
        return any(is_inside(value, loop) for value in load.operands)
    is_large = length_of(load.result) * bytes_of(load.result) >= _LEAST_BYTES
    is_operand = is_large and not is_in_fallback(load) and feeds_a_dot(load.result)
    return is_operand and is_inside(load.pointer, loop)


def _stays_on_surface(load: Load, computation: list[Operation], loop: scf.ForOp) -> bool:
    """Such a block may be asked for beyond the last iteration: outside, a prefetch does nothing."""
    is_fixed = not any(is_inside(value, loop) for value in load.operands[:4])
    loads = any(isinstance(op, tt.LoadOp) for op in computation)
    return isinstance(load, plan.LoadOp) and is_fixed and not loads and load.parent_op() is loop


class _Prefetcher:
    def __init__(self, module: ModuleOp) -> None:
        self.module = module

    @cached_property
    def runs(self) -> Runs:
        return Runs(IndexAnalysis(self.module, speculative=False))

    def layout(self, load: Load) -> Attribute | None:
        """In which to prefetch lane by lane."""
        if isinstance(load, plan.LoadOp):
            return None
        return line_by_line(layout_of(load.pointer), self.runs.access(load.pointer, None))

    def add_to(self, loop: scf.ForOp, distance: int) -> None:
        moving = [op for op in loop.walk() if _moves(op, loop)]
        # Two loads may read one block, in different layouts.
        distinct = {(op.parent, *_address_of(op), *_shape(op)): op for op in moving}.values()
        known = {op: ops for op in distinct if (ops := _computation(op, loop)) is not None}
        blocks = {op: ops for op, ops in known.items() if _stays_on_surface(op, ops, loop)}
        others = {op: ops for op, ops in known.items() if op not in blocks}
        layouts = {load: self.layout(load) for load in others}
        carried = loop.body.block.args

        def ask(loads: dict[Load, list[Operation]], now: Values, n: int, b: Builder) -> None:
            """For what the loop loads n iterations after the one that carries `now`."""
            values: dict[SSAValue, SSAValue] = {
                value: b.add(start, b.mul(stride, n))
                for value, start in zip(carried, now, strict=True)
                if (stride := _stride(value, loop))
            }
            for load, ops in loads.items():
                _compute([op for op in ops if op.parent_op() is loop], values, b)
                taken = None
                if branch := _branch_around(load, loop):
                    taken = values.get(branch.condition, branch.condition)
                    taken = taken if load.parent_region() is branch.then_region else b.not_(taken)
                b.branch(taken, partial(_prefetch, load, ops, dict(values), layouts.get(load), b))

        def ask_if_reached(now: Values, n: int, b: Builder) -> None:
            # Only what the loop will load is sure to be in memory.
            steps_left = b.binary("divui", b.sub(b.sub(loop.upper, now[0]), 1), max(n, 1))
            reached = b.all(
                b.compare("slt", now[0], loop.upper) if now[0] is loop.lower else None,
                b.compare("uge", steps_left, loop.step) if n else None,
            )
            b.branch(reached, partial(ask, others, now, n, b))

        b, first = Builder.before(loop), [loop.lower, *loop.inits]
        for n in range(distance):
            ask(blocks, first, n, b)
            # The first iteration's own loads follow at once.
            if others and n:
                ask_if_reached(first, n, b)
        if blocks:
            last = max(blocks, key=moving.index)
            ask(blocks, carried, distance, after(last.result))
        if others:
            ask_if_reached(carried, distance, after(loop.induction_var))


def _compute(ops: list[Operation], values: dict[SSAValue, SSAValue], b: Builder) -> None:
    for op in ops:
        if op.results[0] not in values:
            b.insert(op.clone(values))


def _prefetch(
    load: Load,
    ops: list[Operation],
    values: dict[SSAValue, SSAValue],
    encoding: Attribute | None,
    b: Builder,
) -> None:
    _compute(ops, values, b)
    address = [values.get(value, value) for value in _address_of(load)]
    if isinstance(load, plan.LoadOp):
        made: Operation = plan.PrefetchOp(address, _shape(load), bytes_of(load.result))
    else:
        assert encoding is not None
        made = ttig.PrefetchOp(*in_layout(address, encoding))
    b.insert(made).location = load.location


def _waits_for_others(loop: scf.ForOp) -> bool:
    """Whether it may learn that data is ready. A prefetch before that could keep stale data."""
    return any(
        (isinstance(op, tt.AtomicOp) and op.acquires) or (isinstance(op, tt.LoadOp) and op.volatile)
        for op in loop.walk()
    )


@dataclass(frozen=True)
class Prefetch(LayoutPass):
    """Prefetches a loop's 2D blocks and its dots' operands, `num_stages - 1` iterations ahead."""

    name = "prefetch"
    num_stages: int = 0  # or as the module says; a loop's own attribute comes first

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        usual, prefetcher = self.num_stages or setting(op, NUM_STAGES, 2), _Prefetcher(op)
        for loop in [inner for inner in op.walk() if isinstance(inner, scf.ForOp)]:
            stages = loop.attributes.get("tt.num_stages")
            asked = stages.value.data if isinstance(stages, IntegerAttr) else usual
            if asked > 1 and not _waits_for_others(loop):
                prefetcher.add_to(loop, min(asked - 1, _MAX_DISTANCE))
        remove_dead(op)
