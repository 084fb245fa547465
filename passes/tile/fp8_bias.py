"""Takes the multiplication out of widening e4m3 for a dot, and does it once on the sum.

Moving an e4m3 value's fields into an f16 gives the value divided by 256, exactly. A dot of such
values differs from the real one by a power of two, since no such product underflows in f32.
"""

from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue

from ...core.targets import Feature
from ...dialects import arith, scf, tt, xe
from ...dialects.arith import constant_bits
from ...dialects.builder import Builder
from ...dialects.module import target_of
from ...dialects.types import e4m3, element_of, f16, f32
from ..manager import TilePass
from ..rewriting import Replacement, Rules, replace, rewrite_uses

_RULES = Rules()


def _widens_e4m3(value: SSAValue) -> bool:
    op = value.owner
    is_conversion = isinstance(op, tt.FpToFpOp) and element_of(op.source) == e4m3
    return is_conversion and element_of(value) == f16 and value.has_one_use()


@_RULES.rule
def fuse_division(op: arith.BinaryOp, b: Builder) -> Replacement:
    """A `ttgir` stored before there was `xe.widen_e4m3` has a conversion and a product instead."""
    fits = op.name == "arith.mulf" and _widens_e4m3(op.lhs)
    if fits and constant_bits(op.rhs) == arith.to_bits(1 / xe.WidenE4M3Op.FACTOR, f16):
        return b.value(xe.WidenE4M3Op(cast(tt.FpToFpOp, op.lhs.owner).source))


def _whole_sum(dot: tt.DotOp) -> SSAValue | None:
    """The first value that others see of a sum that starts at zero and only this dot adds to."""
    if constant_bits(dot.c) == 0:
        return dot.result
    loop = dot.parent_op()
    if not isinstance(loop, scf.ForOp) or dot.c not in loop.iter_args:
        return None
    index = cast(BlockArgument, dot.c).index - 1
    is_private = dot.c.has_one_use() and dot.result.has_one_use()
    goes_round = scf.yielded(loop.body)[index] is dot.result
    from_zero = constant_bits(loop.inits[index]) == 0
    return loop.results[index] if is_private and goes_round and from_zero else None


def _defer(dot: tt.DotOp) -> None:
    conversions = [cast(tt.FpToFpOp, x.owner) for x in (dot.a, dot.b) if _widens_e4m3(x)]
    if not conversions or element_of(dot.c) != f32 or (total := _whole_sum(dot)) is None:
        return
    for conversion in conversions:
        replace(conversion, [Builder.before(dot).value(xe.WidenE4M3Op(conversion.source))])

    def restored(b: Builder, value: SSAValue) -> SSAValue:
        b.location = dot.location
        return b.mul(value, xe.WidenE4M3Op.FACTOR ** len(conversions))

    rewrite_uses(total, restored)


class DeferFp8Bias(TilePass):
    """Has a GPU's dot multiply e4m3 values divided by 256, which are quicker to widen."""

    name = "defer-fp8-bias"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (target := target_of(op)).is_gpu and not target.has(Feature.FP8_CONVERSION):
            _RULES.apply(op)
            for dot in [inner for inner in op.walk() if isinstance(inner, tt.DotOp)]:
                _defer(dot)
