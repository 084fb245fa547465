"""Sinks a cross-lane sum out of a loop: lanes keep partial sums, and one reduction follows."""

from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import scf, tt
from ...dialects.builder import Builder, Values
from ...dialects.module import lanes_of, warps_of
from ...dialects.types import bits_of, encoding_of, is_tensor, length_of, shape_of, with_shape
from ..analysis.float_bounds import is_at_most_one
from ..iter_args import carry
from ..manager import LayoutPass
from ..rewriting import replace, rewrite_uses

#: How many partial sums a lane may hold for one loop-carried value.
_SHARES = 16


def _only_user(value: SSAValue, name: str) -> Operation | None:
    user = value.get_user_of_unique_use()
    return user if user is not None and user.name == name else None


def _other(op: Operation, operand: SSAValue) -> SSAValue:
    return op.operands[op.operands[0] is operand]


def _defer(loop: scf.ForOp, position: int) -> None:
    iter_arg = loop.iter_args[position]
    scaling = _only_user(iter_arg, "arith.mulf")
    # A larger factor could overflow partial sums that cancel in the whole.
    if scaling is not None and not is_at_most_one(_other(scaling, iter_arg)):
        return
    scaled = scaling.results[0] if scaling else iter_arg
    addition = _only_user(scaled, "arith.addf")
    if addition is None or addition.results[0] is not scf.yielded(loop.body)[position]:
        return
    term = _other(addition, scaled)
    total = term.owner
    if not isinstance(total, tt.ReduceOp) or bits_of(term) < 32:
        return
    if total.only_op is None or total.only_op.name != "arith.addf":
        return
    source, axis = total.sources[0], total.axis
    if not (term.has_one_use() and addition.results[0].has_one_use()) or encoding_of(source):
        return
    shape, lanes = shape_of(source), lanes_of(loop)
    width = min(max(_SHARES * lanes * warps_of(loop) // length_of(term), lanes), shape[axis])
    kept = (*shape[:axis], width, *shape[axis + 1 :])

    def summed(b: Builder, tile: SSAValue) -> SSAValue:
        return b.value(tt.ReduceOp([tile], axis, total.combiner.clone().detach_block(0)))

    def iterate(_: Block, shares: Values) -> Values:
        b, (share,), part = Builder.before(addition), shares, source
        if width < shape[axis]:
            part = summed(
                b,
                b.value(tt.ReshapeOp(source, (*shape[:axis], shape[axis] // width, *kept[axis:]))),
            )
        if scaling is not None:
            factor = _other(scaling, iter_arg)
            if is_tensor(factor):
                factor = b.value(tt.BroadcastOp(b.value(tt.ExpandDimsOp(factor, axis)), kept))
            share = b.mul(share, factor)
        return [b.add(share, part)]

    (shares,) = carry(
        loop, [Builder.before(loop).constant(-0.0, with_shape(source, kept))], iterate
    )
    rewrite_uses(loop.results[position], lambda b, rest: b.add(rest, summed(b, shares)))
    replace(addition, [scaled])
    cast(Block, total.parent).erase_op(total)


class DeferSums(LayoutPass):
    """Turns a loop's `t += sum(x)` into partial sums that are added up after the loop.

    So too for `t = t * f + sum(x)`, where f is the decay of an online softmax.
    """

    name = "defer-sums"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in [inner for inner in op.walk() if isinstance(inner, scf.ForOp)]:
            for position in range(len(loop.iter_args)):
                _defer(loop, position)
