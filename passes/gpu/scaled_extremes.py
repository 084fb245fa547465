"""`max(x * c)` is `max(x) * c` if c is positive and finite, which a loop's guard can test."""

import math
from functools import partial

from xdsl.ir import Operation, SSAValue

from ...dialects import arith, tt, ttg
from ...dialects.builder import Builder
from ..rewriting import is_inside
from ..tile.tiles import is_uniform, scalar_of
from .anchors import follow

_EXTREMES = ("maxnumf", "minnumf", "maximumf", "minimumf")


def _times(scale: SSAValue, b: Builder, value: SSAValue) -> SSAValue:
    return b.mul(value, scale)


def scale_after_reducing(loop: Operation, b: Builder) -> list[SSAValue]:
    """Rewrites the loop, and gives the tests, built by `b` before it, under which that is exact.

    The products are then left to their other users, where they fuse with an addition.
    """
    tests: list[SSAValue] = []
    for op in list(loop.walk()):
        if (
            not isinstance(op, tt.ReduceOp)
            or not op.only_op
            or op.only_op.mnemonic not in _EXTREMES
        ):
            continue
        product = op.sources[0].owner
        if not isinstance(product, arith.BinaryOp) or product.name != "arith.mulf":
            continue
        factor, tile = sorted(product.operands, key=lambda value: not is_uniform(value))
        if is_uniform(factor) and not is_inside(factor, loop):
            scale, result = scalar_of(factor, b), op.results[0]
            tests += [b.compare("ogt", scale, 0.0), b.compare("olt", scale, math.inf)]
            op.operands[0] = tile
            # After any conversion, where the result is spread over fewer registers.
            user = result.get_user_of_unique_use()
            result = user.results[0] if isinstance(user, ttg.ConvertLayoutOp) else result
            follow(result, partial(_times, scale))
    return tests
