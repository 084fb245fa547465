"""Turns branches between blocks into `scf`.

The state is the number of the block to run next, the arguments of every block that several branch
to, and the values to return. Such a block is built after its dominator, under a test of that
number; one that is branched back to is a loop. Canonicalization then folds most of the tests.
"""

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Block, Operation, Region, SSAValue

from ...core.errors import UnsupportedError
from ...core.limits import MAX_IR_NESTING
from ...dialects import cf
from ...dialects.builder import Builder, Values
from ...dialects.dominance import immediate_dominators
from ...dialects.locations import error_at
from ..tiles import copied, inline_block


def _end(block: Block) -> Operation:
    return cast(Operation, block.last_op)


class _Structurer:
    def __init__(self, region: Region, b: Builder) -> None:
        self.b = b
        blocks = immediate_dominators(region.blocks[0])  # only a loop branches to an earlier one
        self.numbers = {block: b.constant(n) for n, block in enumerate(blocks)}
        self.finished = b.constant(len(blocks))
        self.headers: set[Block] = set()
        self.joins: dict[Block, list[Block]] = {block: [] for block in blocks}  # by dominator
        self.starts: dict[Block, int] = {}  # where a join's arguments are in the state
        entering: dict[Block, list[Block]] = {block: [] for block in blocks}
        dominators: dict[Block, list[Block]] = {}
        types = [self.finished.type]
        for block in blocks:
            dominators[block] = [*dominators.get(blocks[block], ()), block]
            if len(dominators[block]) > MAX_IR_NESTING:
                message = f"branches nest more than {MAX_IR_NESTING} deep"
                raise error_at(_end(block), UnsupportedError, message)
            for target in _end(block).successors:
                if target not in dominators:
                    entering[target].append(block)
                elif target in dominators[block]:
                    self.headers.add(target)
                else:
                    raise error_at(_end(block), UnsupportedError, "a loop has two entries")
        for block in blocks:
            if len(entering[block]) > 1 or block in self.headers:
                self.joins[blocks[block]].append(block)
                self.starts[block] = len(types)
                types += block.arg_types
        self.exit = next((_end(block) for block in blocks if not _end(block).successors), None)
        self.returned = len(types)
        types += self.exit.operand_types if self.exit else ()
        self.initial = [self.finished, *[b.value(cf.PoisonOp(t)) for t in types[1:]]]

    def run(self, block: Block, arguments: Values, state: Values) -> Values:
        """Builds a block and all that it dominates."""
        b, end = self.b, _end(block)
        inline_block(block, arguments, b)
        b.location, entered = end.location, state
        if isinstance(end, cf.CondBranchOp):
            state = b.branch(
                end.condition,
                lambda: self._jump(end.then_block, end.then_arguments, entered),
                lambda: self._jump(end.else_block, end.else_arguments, entered),
            )
        elif isinstance(end, cf.BranchOp):
            state = self._jump(end.target, end.arguments, state)
        else:
            state = _updated(state, self.finished, self.returned, end.operands)
        for join in self.joins[block]:
            state = self._join(join, state)
        return state

    def _jump(self, target: Block, arguments: Values, state: Values) -> Values:
        if target in self.starts:
            return _updated(state, self.numbers[target], self.starts[target], arguments)
        return self.run(target, arguments, state)

    def _join(self, block: Block, state: Values) -> Values:
        b, start = self.b, self.starts[block]

        def is_next(state: Values) -> SSAValue:
            return b.compare("eq", state[0], self.numbers[block])

        def once(*state: SSAValue) -> Values:
            return self.run(block, state[start : start + len(block.args)], state)

        def iterate(*state: SSAValue) -> tuple[SSAValue, Values]:
            return is_next(after := once(*state)), after

        return b.branch(
            is_next(state),
            lambda: b.repeat(state, iterate) if block in self.headers else once(*state),
            lambda: state,
        )


def _updated(state: Values, number: SSAValue, start: int, values: Sequence[SSAValue]) -> Values:
    return [number, *state[1:start], *values, *state[start + len(values) :]]


def structure(root: Operation) -> None:
    """Makes one block of each region in `root` that has several."""
    regions = [region for op in root.walk() for region in op.regions if len(region.blocks) > 1]
    for region in reversed(regions):
        old = list(region.blocks)
        new = Block(arg_types=old[0].arg_types)
        b = Builder(new, location=_end(old[0]).location)
        structurer = _Structurer(region, b)
        if structurer.exit is None:
            raise error_at(_end(old[0]), UnsupportedError, "these branches never lead to a return")
        state = structurer.run(old[0], new.args, structurer.initial)
        copied(structurer.exit, state[structurer.returned :], [], b)
        for block in old:
            region.detach_block(block).drop_all_references()
        region.add_block(new)
