"""Structured control flow. Each region of a loop or an `if` has one block, with a terminator."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    lazy_traits_def,
    operand_def,
    region_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.traits import HasParent, IsTerminator

from .base import Op, ReturnLikeOp
from .constraints import INTEGER, kind_of, need, need_end, need_type, need_types
from .properties import flag_prop, ints_prop
from .traits import Effect
from .types import i1, shape_of


@irdl_op_definition
class YieldOp(ReturnLikeOp):
    name = "scf.yield"

    traits = lazy_traits_def(
        lambda: (HasParent(ForOp, IfOp, WhileOp, ExecuteRegionOp, IndexSwitchOp),)
    )

    def verify_(self) -> None:
        if (around := self.parent_op()) is not None:
            wanted = around.inits if isinstance(around, WhileOp) else around.results
            need_types(self.values, wanted, "operands")


@irdl_op_definition
class ForOp(Op):
    """Runs while the signed induction variable is below `upper`. The step is positive.

    The induction variable never wraps: the loop ends where it would.
    """

    name = "scf.for"
    lower = operand_def()
    upper = operand_def()
    step = operand_def()
    inits = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")
    unsigned = flag_prop("unsignedCmp")  # only in files; `legalize` removes it

    def __init__(
        self, lower: SSAValue, upper: SSAValue, step: SSAValue, inits: Sequence[SSAValue] = ()
    ) -> None:
        """Makes the loop with an empty body."""
        types = [value.type for value in inits]
        body = Region(Block(arg_types=[lower.type, *types]))
        self._init([lower, upper, step, inits], types, [body])

    @property
    def induction_var(self) -> BlockArgument:
        return self.body.block.args[0]

    @property
    def iter_args(self) -> tuple[BlockArgument, ...]:
        return self.body.block.args[1:]

    def verify_(self) -> None:
        need(
            kind_of(self.lower) == INTEGER and not shape_of(self.lower),
            "integer bounds",
            self.lower,
        )
        need_types([self.upper, self.step], [self.lower] * 2, "upper bound and step")
        need_types(self.results, self.inits, "results")
        need_types(self.body.block.args, [self.lower, *self.inits], "block's arguments")
        need_end(self.body, YieldOp)


@irdl_op_definition
class IfOp(Op):
    """The else region may have no block if there are no results."""

    name = "scf.if"
    condition = operand_def()
    outputs = var_result_def()
    then_region = region_def("single_block")
    else_region = region_def()

    def __init__(
        self, condition: SSAValue, types: Sequence[Attribute], then: Block, otherwise: Block | None
    ) -> None:
        self._init([condition], types, [Region(then), Region(otherwise or [])])

    def verify_(self) -> None:
        need_type(self.condition, i1, "condition")
        need(self.else_region.blocks or not self.results, "an else region, as it has results")
        for region in self.regions:
            if region.blocks:
                need(len(region.blocks) == 1, "one block in a region", len(region.blocks))
                need_types(region.block.args, [], "block's arguments")
                need_end(region, YieldOp)


@irdl_op_definition
class WhileOp(Op):
    name = "scf.while"
    inits = var_operand_def()
    outputs = var_result_def()
    before = region_def("single_block")
    after = region_def("single_block")

    def __init__(self, inits: Sequence[SSAValue], before: Block, after: Block) -> None:
        self._init([inits], after.arg_types, [Region(before), Region(after)])

    def verify_(self) -> None:
        need_types(self.before.block.args, self.inits, "first region's arguments")
        need_types(self.after.block.args, self.results, "second region's arguments")
        need_end(self.before, ConditionOp)
        need_end(self.after, YieldOp)


@irdl_op_definition
class ConditionOp(Op):
    name = "scf.condition"
    SYNTAX = "($condition){}` $values : @values`"
    condition = operand_def()
    values = var_operand_def()
    traits = traits_def(IsTerminator(), HasParent(WhileOp))

    def __init__(self, condition: SSAValue, *values: SSAValue) -> None:
        self._init([condition, values])

    def verify_(self) -> None:
        need_type(self.condition, i1, "condition")
        if (around := self.parent_op()) is not None:
            need_types(self.values, around.results, "operands")


# ---- Only in IR from a file: `lower-switches` rewrites these ----


@irdl_op_definition
class ExecuteRegionOp(Op):
    """Runs its region once. The region may have several blocks."""

    name = "scf.execute_region"
    EFFECT = Effect.ORDER
    outputs = var_result_def()
    body = region_def()
    no_inline = flag_prop()

    def verify_(self) -> None:
        need(self.body.blocks, "a block")
        need_types(self.body.blocks[0].args, [], "block's arguments")


@irdl_op_definition
class IndexSwitchOp(Op):
    name = "scf.index_switch"
    EFFECT = Effect.ORDER
    flag = operand_def()
    outputs = var_result_def()
    default = region_def("single_block")
    bodies = var_region_def("single_block")
    cases = ints_prop()

    def verify_(self) -> None:
        need_type(self.flag, IndexType(), "operand")
        distinct = len(set(self.cases)) == len(self.cases) == len(self.bodies)
        need(distinct, "a different number for each case")
        for region in self.regions:
            need_types(region.block.args, [], "block's arguments")
            need_end(region, YieldOp)


def terminator(region: Region) -> Operation:
    return cast(Operation, region.block.last_op)


def yielded(region: Region) -> tuple[SSAValue, ...]:
    return tuple(terminator(region).operands)


Slot = tuple[Operation, int]  # an operand, as its op and its position there


class CarriedValue(NamedTuple):
    """What a loop carries or an `if` yields: the operands that set it, and its SSA values."""

    slots: list[Slot]
    values: list[SSAValue]


def carried_values(op: Operation) -> list[CarriedValue]:
    """Changing one moves those after it, so change the last one first."""
    if not isinstance(op, ForOp | IfOp | WhileOp):
        return []
    ends = [terminator(region) for region in op.regions if region.blocks]
    results = enumerate(op.results)
    if isinstance(op, ForOp):
        return [CarriedValue([(op, 3 + n), (ends[0], n)], [op.iter_args[n], x]) for n, x in results]
    if isinstance(op, IfOp):
        return [CarriedValue([(end, n) for end in ends], [x]) for n, x in results]
    before, after = op.before.block.args, op.after.block.args
    entering = [CarriedValue([(op, n), (ends[1], n)], [x]) for n, x in enumerate(before)]
    return entering + [CarriedValue([(ends[0], 1 + n)], [after[n], x]) for n, x in results]
