"""`max(x * c)` is `max(x) * c` if c is positive and finite, which a loop's guard can test."""

import math
from functools import partial, reduce

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...dialects import arith, scf, tt, ttg
from ...dialects.builder import Builder
from ...dialects.hints import Hint
from ..manager import LayoutPass
from ..rewriting import is_inside, replace, rewrite_uses
from ..tiles import is_uniform, scalar_of

_EXTREMES = ("maxnumf", "minnumf", "maximumf", "minimumf")


def _times(scale: SSAValue, b: Builder, value: SSAValue) -> SSAValue:
    return b.mul(value, scale)


def _scale_after_reducing(guard: scf.IfOp) -> None:
    """The products are left to their other users, where they fuse with an addition."""
    b, tests = Builder.before(guard), list[SSAValue]()
    for op in [inner for inner in guard.then_region.walk() if isinstance(inner, tt.ReduceOp)]:
        if not op.only_op or op.only_op.mnemonic not in _EXTREMES:
            continue
        product = op.sources[0].owner
        if not isinstance(product, arith.BinaryOp) or product.name != "arith.mulf":
            continue
        factor, tile = sorted(product.operands, key=lambda value: not is_uniform(value))
        if is_uniform(factor) and not is_inside(factor, guard):
            scale, result = scalar_of(factor, b), op.results[0]
            tests += [b.compare("ogt", scale, 0.0), b.compare("olt", scale, math.inf)]
            op.operands[0] = tile
            # After any conversion, where the result is spread over fewer registers.
            user = result.get_user_of_unique_use()
            result = user.results[0] if isinstance(user, ttg.ConvertLayoutOp) else result
            rewrite_uses(result, partial(_times, scale))
            if not product.result.first_use:
                replace(product, [tile])
    guard.operands[0] = reduce(b.and_, dict.fromkeys(tests), guard.condition)


class ScaleAfterReducing(LayoutPass):
    """Takes a factor out of `max(x * c)` in a guarded loop, whose guard then tests the factor."""

    name = "scale-after-reducing"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in list(op.walk()):
            if isinstance(inner, scf.IfOp) and Hint.GUARD in inner.attributes:
                _scale_after_reducing(inner)
