"""Structured control flow. Each region has one block, and each block its terminator."""

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator

from .base import Op, flag_prop


@irdl_op_definition
class YieldOp(Op):
    name = "scf.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator())

    def __init__(self, *values: SSAValue) -> None:
        self._init([values])


@irdl_op_definition
class ForOp(Op):
    """Runs while the signed counter is below `upper`. The step is positive.

    The counter never wraps: the loop ends where it would.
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
    def counter(self) -> BlockArgument:
        return self.body.block.args[0]

    @property
    def carried(self) -> tuple[BlockArgument, ...]:
        return self.body.block.args[1:]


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


@irdl_op_definition
class WhileOp(Op):
    name = "scf.while"
    inits = var_operand_def()
    outputs = var_result_def()
    before = region_def("single_block")
    after = region_def("single_block")

    def __init__(self, inits: Sequence[SSAValue], before: Block, after: Block) -> None:
        self._init([inits], after.arg_types, [Region(before), Region(after)])


@irdl_op_definition
class ConditionOp(Op):
    name = "scf.condition"
    condition = operand_def()
    values = var_operand_def()
    traits = traits_def(IsTerminator())

    def __init__(self, condition: SSAValue, *values: SSAValue) -> None:
        self._init([condition, values])


def terminator(region: Region) -> Operation:
    return cast(Operation, region.block.last_op)


def yielded(region: Region) -> tuple[SSAValue, ...]:
    return tuple(terminator(region).operands)


Flow = tuple[list[tuple[Operation, int]], list[SSAValue]]


def flows(op: Operation) -> list[Flow]:
    """For each variable of a control-flow op: the operands that set it, and the values it becomes.

    An operand is given as its op and its position there.
    """
    if not isinstance(op, ForOp | IfOp | WhileOp):
        return []
    ends = [terminator(region) for region in op.regions if region.blocks]
    match op:
        case ForOp():
            return [
                ([(op, 3 + n), (ends[0], n)], [op.carried[n], result])
                for n, result in enumerate(op.results)
            ]
        case IfOp():
            return [([(end, n) for end in ends], [result]) for n, result in enumerate(op.results)]
        case WhileOp():
            entering = enumerate(op.before.block.args)
            leaving = enumerate(zip(op.after.block.args, op.results, strict=True))
            found: list[Flow] = [([(op, n), (ends[1], n)], [argument]) for n, argument in entering]
            found.extend(([(ends[0], 1 + n)], list[SSAValue](values)) for n, values in leaving)
            return found
