"""Loops carry how far a tile of pointers or integers has moved, instead of the tile.

A tile that starts as `base` and is only ever added to is `base + splat(u) + T * splat(n) + ...`,
for tiles T from outside the loop. The scalars u and n are carried, in the width in which the
additions wrap: that of the integers, or 64 bits for pointers.
"""

from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import arith, scf, tt
from ...dialects.builder import Builder, Values
from ...dialects.scf import CarriedValue
from ...dialects.types import bits_of, integer, is_integer, is_pointer, is_tensor
from ..iter_args import control_flow, operand_at, redefine, refill
from ..manager import TilePass
from ..rewriting import is_inside, remove_dead
from ..tiles import is_uniform, scalar_of
from .redundancy import hoist_invariants


class _Step(NamedTuple):
    """Adds `sign * factor * tile`. The factor is uniform. Either may be None, for 1."""

    sign: int
    factor: SSAValue | None
    tile: SSAValue | None


def _step(amount: SSAValue, sign: int, width: int, op: Operation) -> _Step | None:
    if is_uniform(amount):
        return _Step(sign, amount, None)
    if not is_inside(amount, op):
        return _Step(sign, None, amount)
    # A narrower product wraps before it is widened, so it cannot be taken apart.
    product = amount.owner
    if isinstance(product, arith.BINARY["muli"]) and bits_of(amount) == width:
        for factor, tile in [(product.lhs, product.rhs), (product.rhs, product.lhs)]:
            if is_uniform(factor) and not is_inside(tile, op):
                return _Step(sign, factor, tile)
    return None


def _depth(node: Operation | Block) -> int:
    """The number of loops around it."""
    parent = node.parent_op()
    return 0 if parent is None else _depth(parent) + isinstance(parent, scf.ForOp | scf.WhileOp)


def _trace(value: SSAValue, op: Operation) -> tuple[SSAValue, list[_Step]]:
    """Follows a value back through the steps that it takes inside `op`."""
    steps: list[_Step] = []
    while is_inside(value, op) and isinstance(adder := value.owner, Operation):
        sign = {"tt.addptr": 1, "arith.addi": 1, "arith.subi": -1}.get(adder.name)
        if sign is None:
            break
        x, y = adder.operands
        readings = [
            (start, step)
            for start, amount in [(x, y), (y, x)][: 1 + (adder.name == "arith.addi")]
            if (step := _step(amount, sign, bits_of(value), op))
        ]
        if not readings:
            break
        # Of two tiles from outside a branch, the step is the one that more loops leave alone.
        value, step = min(readings, key=lambda x: _depth(x[1].tile.owner) if x[1].tile else -1)
        steps.append(step)
    return value, steps


def _carry_scalars(op: Operation, all_carried: list[CarriedValue]) -> None:
    """Rewrites carried values that feed only each other, if all are steps away from one base."""
    values = [value for carried in all_carried for value in carried.values]
    traces = {slot: _trace(operand_at(slot), op) for slots, _ in all_carried for slot in slots}
    bases = {start for start, _ in traces.values()} - set(values)
    if len(bases) != 1 or is_inside(base := bases.pop(), op):
        return
    element = integer(bits_of(base))
    tiles = list(dict.fromkeys(step.tile for _, steps in traces.values() for step in steps))
    before = Builder.before(op)
    widened = [tile and before.resize(tile, element) for tile in tiles]

    def rebuild(scalars: Values, b: Builder) -> SSAValue:
        total = base
        for tile, scalar in zip(widened, scalars, strict=True):
            amount = b.like(scalar, base) if tile is None else b.mul(tile, scalar)
            total = (
                b.value(tt.AddPtrOp(total, amount)) if is_pointer(base) else b.add(total, amount)
            )
        return total

    scalars_of = {value: redefine(value, [element] * len(tiles), rebuild) for value in values}
    for slot, (start, steps) in traces.items():
        b = Builder.before(slot[0])
        sums = dict(
            zip(tiles, scalars_of.get(start) or [b.constant(0, element)] * len(tiles), strict=True)
        )
        for sign, factor, tile in reversed(steps):
            amount = 1 if factor is None else b.resize(scalar_of(factor, b), element)
            sums[tile] = (b.add if sign > 0 else b.sub)(sums[tile], amount)
        refill(slot, list(sums.values()))


def _rewrite(op: Operation) -> None:
    count = len(op.inits if isinstance(op, scf.WhileOp) else op.results)
    for index in reversed(range(count)):
        all_carried = scf.carried_values(op)
        slots, (value, *_) = all_carried[index]
        if is_tensor(value) and (is_pointer(value) or (is_integer(value) and bits_of(value) > 1)):
            # A `while` carries one value on the way to its condition and another on the way back.
            start = _trace(operand_at(slots[-1]), op)[0]
            back = all_carried[len(op.inits) :] if isinstance(op, scf.WhileOp) else []
            _carry_scalars(op, [all_carried[index], *[v for v in back if start in v.values]])


class CarryOffsets(TilePass):
    """Makes loops carry scalar offsets in place of the tiles that they advance."""

    name = "carry-offsets"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in control_flow(op):
            if not isinstance(inner, scf.IfOp):
                hoist_invariants(inner)
            if not isinstance(inner, scf.IfOp) or _depth(inner):
                _rewrite(inner)
        remove_dead(op)
