"""Walks a kernel, and builds a loop nest for each op that is not fused into another."""

from collections.abc import Sequence
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import arith, scf, tt, ttig, xe
from ...dialects.builder import Builder, Values
from ...dialects.types import i64, is_pointer, is_tensor
from ..elementwise import lane_element
from ..manager import TilePass
from ..rewriting import remove_dead
from . import elements
from .atomics import Atomic, lower_atomic
from .buffers import Buffer
from .combining import lower_reduce, lower_scan
from .dots import lower_dot
from .fusion import is_fusible
from .positions import LANE, rank_in_bits
from .stores import lower_store
from .tiles import Tiles


class LowerToLoops(TilePass):
    """Turns tiles into fused loops over vectors, for one work-item to run the whole program."""

    name = "cpu-lower"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = tt.kernel_of(op)
        old = function.body.block
        new = Block(arg_types=old.arg_types)
        b = Builder(new, location=function.location)
        for argument, original in zip(new.args, old.args, strict=True):
            argument.name_hint, argument.location = original.name_hint, original.location
        arguments = [b.value(tt.PtrToIntOp(a, i64)) if is_pointer(a) else a for a in new.args]
        _Lowering(Tiles(b, function)).inline(old, arguments)
        b.insert(tt.ReturnOp())
        function.body.erase_block(old)
        function.body.add_block(new)
        remove_dead(function)


class _Lowering:
    def __init__(self, tiles: Tiles) -> None:
        self.tiles, self.b = tiles, tiles.b

    def inline(self, block: Block, arguments: Values) -> Values:
        """Lowers a block that takes and gives scalars, which may be done many times."""
        with self.b.inside(self.b.block):
            return self._scalars(self._block(block, block.args, arguments))

    def _block(self, block: Block, variables: Values = (), scalars: Values = ()) -> Values:
        """Lowers all but the terminator, whose operands it returns as they are."""
        self._bind(variables, scalars)
        *body, end = block.ops
        outer = self.b.location
        for op in body:
            self.b.location = op.location
            self._lower(op)
        self.b.location = outer
        return end.operands

    def _lower(self, op: Operation) -> None:
        tiles, b = self.tiles, self.b
        if info := tiles.infos.get(op):
            for with_mask in (False, True):
                info.guard(b, tiles.at, with_mask)
        match op:
            case _ if is_fusible(op):
                for result in filter(tiles.fusion.stored.__contains__, op.results):
                    tiles.buffers[result] = tiles.stored(result)
            case arith.ConstantOp() if is_tensor(op.result):
                self._table(op)
            case tt.LoadOp() if info:
                tiles.buffers[op.result] = tiles.stored(op.result)
            case arith.ElementwiseOp() | arith.ConstantOp() | tt.LoadOp() | tt.RearrangeOp():
                tiles.scalars[op.result] = tiles.compute(op.result, ())
            case tt.SplitOp():
                self._bind(op.results, [tiles.compute(result, ()) for result in op.results])
            case tt.GridOp() | tt.AssertOp() | xe.CallAddressOp():
                self._bind(op.results, b.insert(op.clone(tiles.scalars)).results)
            case tt.StoreOp():
                lower_store(tiles, op)
            case _ if isinstance(op, Atomic):
                lower_atomic(tiles, op)
            case tt.ReduceOp():
                lower_reduce(tiles, op, self.inline)
            case tt.ScanOp():
                lower_scan(tiles, op, self.inline)
            case tt.DotOp():
                lower_dot(tiles, op)
            case scf.ForOp():
                self._for(op)
            case scf.IfOp():
                self._if(op)
            case scf.WhileOp():
                self._while(op)
            case tt.BarrierOp() | ttig.PrefetchOp():
                pass  # one work-item sees its own writes, and the hardware prefetches
            case _:
                elements.lower(op, tiles, self.inline)

    def _table(self, op: arith.ConstantOp) -> None:
        everything = (LANE,) * rank_in_bits(op.result)
        self.tiles.define(op.result)(everything, self.tiles.compute(op.result, everything))

    # ---- Control flow: scalars stay values, and each tile variable is a buffer ----

    def _scalars(self, values: Values) -> list[SSAValue]:
        return [self.tiles.scalar(value) for value in values if not is_tensor(value)]

    def _bind(self, variables: Values, scalars: Values) -> None:
        variables = [variable for variable in variables if not is_tensor(variable)]
        self.tiles.scalars.update(zip(variables, scalars, strict=True))

    def _declare(self, *names: Values) -> list[Buffer]:
        """One buffer for each tile among some variables, under all the names that they have."""
        buffers: list[Buffer] = []
        for aliases in zip(*map(_tiles_among, names), strict=True):
            buffers.append(self.tiles.allocate(aliases[0]))
            self.tiles.buffers |= dict.fromkeys(aliases, buffers[-1])
        return buffers

    def _assign(self, buffers: Sequence[Buffer], values: Values) -> list[SSAValue]:
        """Copies the tiles among the values, none of which may read the buffers; gives the rest."""
        for buffer, value in zip(buffers, _tiles_among(values), strict=True):
            self.tiles.fill(buffer, value)
        return self._scalars(values)

    def _update(self, buffers: Sequence[Buffer], values: Values) -> list[SSAValue]:
        """Like `_assign`, for a loop's yield. What can be computed in place is not copied."""
        tiles, changes = self.tiles, dict[Buffer, Buffer]()
        for old, value in zip(buffers, _tiles_among(values), strict=True):
            new = tiles.buffers.get(value)
            if new is not old:
                if new is None or new.allocation.parent is not self.b.block or new in changes:
                    new = tiles.fill(tiles.allocate(value), value)
                changes[new] = old
        for new, old in changes.items():
            if new.can_overwrite(old):
                new.move_into(old)
            else:
                tiles.copy(new, old)
        return self._scalars(values)

    def _for(self, op: scf.ForOp) -> None:
        buffers = self._declare(op.iter_args, op.results)
        lower, upper, step = self._scalars(op.operands[:3])

        def iterate(*scalars: SSAValue) -> Values:
            return self._update(buffers, self._block(op.body.block, op.body.block.args, scalars))

        inits = self._assign(buffers, op.inits)
        self._bind(op.results, self.b.loop(lower, upper, step, inits, iterate))

    def _if(self, op: scf.IfOp) -> None:
        buffers = self._declare(op.results)

        def side(block: Block) -> Values:
            return self._assign(buffers, self._block(block))

        sides = [partial(side, block) for region in op.regions for block in region.blocks]
        self._bind(op.results, self.b.branch(self.tiles.scalar(op.condition), *sides))

    def _while(self, op: scf.WhileOp) -> None:
        b, (test, body) = self.b, (region.block for region in op.regions)
        entering, leaving = self._declare(test.args), self._declare(body.args, op.results)
        for buffer in leaving:
            buffer.is_reworked = True
        inits = self._assign(entering, op.inits)
        before, after = (
            Block(arg_types=[lane_element(a) for a in block.args if not is_tensor(a)])
            for block in (test, body)
        )
        with b.inside(before):
            again, *values = self._block(test, test.args, before.args)
            b.insert(scf.ConditionOp(self.tiles.scalar(again), *self._assign(leaving, values)))
        with b.inside(after):
            b.insert(scf.YieldOp(*self._assign(entering, self._block(body, body.args, after.args))))
        self._bind(op.results, b.insert(scf.WhileOp(inits, before, after)).results)


def _tiles_among(values: Values) -> list[SSAValue]:
    return [value for value in values if is_tensor(value)]
