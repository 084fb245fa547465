"""`max(x * c)` is `max(x) * c` if c is positive and finite, which a launch or a guard can test."""

import math
from functools import partial
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects import arith, scf, tt, ttg
from ...dialects.builder import Builder
from ...dialects.hints import Hint
from ..analysis.launch import ask, launch_of, steps_of
from ..manager import LayoutPass
from ..rewriting import is_inside, replace, rewrite_uses
from ..tiles import is_uniform, scalar_of

_EXTREMES = ("maxnumf", "minnumf", "maximumf", "minimumf")


def _times(scale: SSAValue, b: Builder, value: SSAValue) -> SSAValue:
    return b.mul(value, scale)


def _factors(op: tt.ReduceOp) -> tuple[arith.BinaryOp, SSAValue, SSAValue] | None:
    """The product whose extreme it takes, with its uniform factor and its other."""
    product = op.sources[0].owner
    if not op.only_op or op.only_op.mnemonic not in _EXTREMES:
        return None
    if not isinstance(product, arith.BinaryOp) or product.name != "arith.mulf":
        return None
    factor, tile = sorted(product.operands, key=lambda value: not is_uniform(value))
    return (product, factor, tile) if is_uniform(factor) else None


def _guard_around(op: Operation, factor: SSAValue) -> scf.IfOp | None:
    """The outermost one that holds where the op runs, and that can see the factor."""
    if (parent := op.parent_op()) is None or is_inside(factor, parent):
        return None
    is_guarded = Hint.GUARD in parent.attributes and op.parent_region() is parent.regions[0]
    return _guard_around(parent, factor) or (cast(scf.IfOp, parent) if is_guarded else None)


def _scale_after_reducing(op: tt.ReduceOp) -> None:
    """The product is left to its other users, where it fuses with an addition."""
    if (found := _factors(op)) is None:
        return
    product, factor, tile = found
    if (guard := _guard_around(op, factor)) is None and launch_of(op) is None:
        return
    scale = scalar_of(factor, b := Builder.before(guard or op))
    test = b.and_(b.compare("ogt", scale, 0.0), b.compare("olt", scale, math.inf))
    if guard is not None:
        guard.operands[0] = b.and_(guard.condition, test)
    elif not ask(op, steps_of(test)):
        return
    op.operands[0], result = tile, op.results[0]
    # After any conversion, where the result is spread over fewer registers.
    user = result.get_user_of_unique_use()
    result = user.results[0] if isinstance(user, ttg.ConvertLayoutOp) else result
    rewrite_uses(result, partial(_times, scale))
    if not product.result.first_use:
        replace(product, [tile])


class ScaleAfterReducing(LayoutPass):
    """Takes a factor out of `max(x * c)` where the launch, or else a loop's guard, tests it."""

    name = "scale-after-reducing"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in [each for each in op.walk() if isinstance(each, tt.ReduceOp)]:
            _scale_after_reducing(inner)
