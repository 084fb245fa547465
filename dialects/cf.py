"""Branches between the blocks of a function, and `ub.poison`. Only IR from a file has them."""

from collections.abc import Sequence

from xdsl.ir import Attribute, Block, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    result_def,
    successor_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import IsTerminator

from .base import SEGMENTS, Op
from .constraints import need_types
from .properties import ints_prop
from .traits import Effect
from .types import i1

Jump = tuple[Block, Sequence[SSAValue]]  # a target and its arguments


@irdl_op_definition
class BranchOp(Op):
    name = "cf.br"
    FIXED_LAYOUTS = True
    SYNTAX = "^`($arguments : @arguments)`{}"
    EFFECT = Effect.ORDER
    arguments = var_operand_def()
    target = successor_def()
    traits = traits_def(IsTerminator())

    def __init__(self, jump: Jump) -> None:
        self._init([jump[1]])
        self.successors = [jump[0]]

    def verify_(self) -> None:
        need_types(self.arguments, self.target.args, "target's arguments")


@irdl_op_definition
class CondBranchOp(Op):
    name = "cf.cond_br"
    FIXED_LAYOUTS = True
    SYNTAX = (
        "$condition` weights([$weights])`, "
        "^`($then_arguments : @then_arguments)`, ^`($else_arguments : @else_arguments)`{}"
    )
    EFFECT = Effect.ORDER
    condition = operand_def(i1)
    then_arguments = var_operand_def()
    else_arguments = var_operand_def()
    then_block = successor_def()
    else_block = successor_def()
    weights = ints_prop("branch_weights", ())
    irdl_options = SEGMENTS
    traits = traits_def(IsTerminator())

    def __init__(self, condition: SSAValue, then: Jump, otherwise: Jump) -> None:
        self._init([condition, then[1], otherwise[1]])
        self.successors = [then[0], otherwise[0]]

    def verify_(self) -> None:
        need_types(self.then_arguments, self.then_block.args, "target's arguments")
        need_types(self.else_arguments, self.else_block.args, "target's arguments")


@irdl_op_definition
class PoisonOp(Op):
    """Any value of its type will do."""

    name = "ub.poison"
    result = result_def()

    def __init__(self, result_type: Attribute) -> None:
        self._init((), [result_type])
