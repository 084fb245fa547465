"""Takes the multiplication out of widening e4m3 for a dot, and does it once on the sum.

Moving an e4m3 value's fields into an f16 gives the value divided by 256, exactly. A dot of such
values differs from the real one by a power of two, since no such product underflows in f32.
"""

from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass

from ...core.formats import E4M3, F16
from ...core.targets import Feature
from ...dialects import scf, tt
from ...dialects.arith import constant_bits
from ...dialects.builder import Builder
from ...dialects.module import target_of
from ...dialects.types import e4m3, element_of, f16, f32

FACTOR = 2.0 ** (F16.bias - E4M3.bias)


def widened_e4m3(value: SSAValue) -> SSAValue | None:
    """The e4m3 value that a GPU converts to this f16 one in software, if any."""
    op = value.owner
    if not isinstance(op, tt.FpToFpOp) or (element_of(op.source), element_of(value)) != (e4m3, f16):
        return None
    target = target_of(op)
    return op.source if target.is_gpu and not target.has(Feature.FP8_CONVERSION) else None


def _whole_sum(dot: tt.DotOp) -> SSAValue | None:
    """The first value that others see of a sum that starts at zero and only this dot adds to."""
    if constant_bits(dot.c) == 0:
        return dot.result
    loop = dot.parent_op()
    if not isinstance(loop, scf.ForOp) or dot.c not in loop.carried:
        return None
    index = cast(BlockArgument, dot.c).index - 1
    is_private = dot.c.has_one_use() and dot.result.has_one_use()
    goes_round = scf.yielded(loop.body)[index] is dot.result
    from_zero = constant_bits(loop.inits[index]) == 0
    return loop.results[index] if is_private and goes_round and from_zero else None


def _defer(dot: tt.DotOp) -> None:
    sides = [n for n in (0, 1) if widened_e4m3(dot.operands[n]) and dot.operands[n].has_one_use()]
    if not sides or element_of(dot.c) != f32 or (total := _whole_sum(dot)) is None:
        return
    for side in sides:
        dot.operands[side] = Builder.before(dot).mul(dot.operands[side], 1 / FACTOR)
    maker, users = cast(Operation, total.owner), list(total.uses)
    after = Builder(cast(Block, maker.parent), maker.next_op, dot.location)
    restored = after.mul(total, FACTOR ** len(sides))
    for use in users:
        use.operation.operands[use.index] = restored


@dataclass(frozen=True)
class DeferFp8Bias(ModulePass):
    """Has a GPU's dot multiply e4m3 values divided by 256, which are quicker to widen."""

    name = "defer-fp8-bias"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for dot in [inner for inner in op.walk() if isinstance(inner, tt.DotOp)]:
            _defer(dot)
