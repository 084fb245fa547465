"""Reads and changes, in place, a loop's `iter_args` and the results of an `if`."""

from collections.abc import Callable, Sequence
from typing import cast

from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, SSAValue, SSAValues

from ..dialects import arith, scf
from ..dialects.builder import Builder, Values
from ..dialects.scf import CarriedValue, Slot
from .rewriting import after, blocks_of, is_inside


def control_flow(root: Operation) -> list[Operation]:
    """The loops and branches in `root`, each after those that it contains."""
    found: list[Operation] = []
    for block in blocks_of(root):
        for op in block.ops:
            if op.regions:
                found += control_flow(op)
                if isinstance(op, scf.ForOp | scf.WhileOp | scf.IfOp):
                    found.append(op)
    return found


def operand_at(slot: Slot) -> SSAValue:
    return slot[0].operands[slot[1]]


def refill(slot: Slot, values: Values) -> None:
    """Puts any number of operands in the place of one."""
    op, position = slot
    operands = tuple(op.operands)
    op.operands = (*operands[:position], *values, *operands[position + 1 :])


def redefine(
    value: SSAValue, types: Sequence[Attribute], join: Callable[[Values, Builder], SSAValue] | None
) -> Values:
    """Puts new arguments or results in the place of one. Its users get them, joined."""
    builder = after(value)
    if isinstance(value, BlockArgument):
        parts = [value.block.insert_arg(t, value.index + 1 + n) for n, t in enumerate(types)]
    else:
        op, index = cast(OpResult, value).op, cast(OpResult, value).index
        parts = [OpResult(t, op, 0) for t in types]
        op.results = SSAValues((*op.results[:index], *parts, *op.results[index + 1 :]))
        for position, result in enumerate(op.results):
            result.index = position
    if join is not None:
        value.replace_all_uses_with(join(parts, builder))
    if isinstance(value, BlockArgument):
        value.block.erase_arg(value, safe_erase=False)
    return parts


def drop(carried: CarriedValue) -> None:
    """Removes a loop-carried value or branch result that nothing needs."""
    for slot in carried.slots:
        refill(slot, ())
    for value in carried.values:
        redefine(value, (), None)


def carry(op: Operation, inits: Values, through: Callable[[Block, Values], Values]) -> Values:
    """Adds iter_args. `through` gets each block with their values on entry, and gives the next."""
    is_loop = not isinstance(op, scf.IfOp)
    if is_loop:
        op.operands = (*op.operands, *inits)
    for region in op.regions:
        if not region.blocks:
            region.add_block(Block([scf.YieldOp()]))
        block, end = region.block, scf.terminator(region)
        entering = [block.insert_arg(x.type, len(block.args)) if is_loop else x for x in inits]
        leaving = through(block, entering)
        end.operands = (*end.operands, *leaving)
    results = [OpResult(x.type, op, len(op.results) + n) for n, x in enumerate(inits)]
    op.results = SSAValues((*op.results, *results))
    return results


def fixed_step(iter_arg: BlockArgument, loop: scf.ForOp) -> SSAValue | None:
    """The integer from outside the loop that each iteration adds to it, if that is all it does."""
    if isinstance(adder := scf.yielded(loop.body)[iter_arg.index - 1].owner, arith.BINARY["addi"]):
        for own, amount in (adder.operands, reversed(adder.operands)):
            if own is iter_arg and not is_inside(amount, loop):
                return amount
    return None
