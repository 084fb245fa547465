"""How many registers the tiles that are live together take."""

from collections.abc import Callable

from xdsl.ir import Block, Operation, SSAValue

from ...dialects import arith, scf, tt
from ...dialects.module import lanes_of, target_of
from ...dialects.types import bytes_of, is_tensor
from ..rewriting import blocks_of, is_inside
from .constraints import rematerializable_in

#: The registers of a hardware thread. With the larger number, half as many threads run at once.
SMALL_MODE, LARGE_MODE = 128, 256
#: What tiles may take of each, beside addresses and temporaries.
SMALL_BUDGET, LARGE_BUDGET = 80, 224


def _streams(op: Operation) -> bool:
    """Whether the driver can interleave it with its users, a few registers at a time."""
    return isinstance(op, arith.ElementwiseOp | arith.ConstantOp | tt.RearrangeOp | tt.LoadOp)


def _held(value: SSAValue) -> SSAValue:
    """A broadcast or a reshape only names the registers of its source."""
    while isinstance(op := value.owner, tt.RearrangeOp):
        value = op.source
    return value


def peak_registers(root: Operation, share: Callable[[SSAValue], int]) -> int:
    """The most that one thread holds at once, if a lane has `share` elements of each tile."""
    remat, peak = rematerializable_in(root), 0

    def tiles(op: Operation) -> set[SSAValue]:
        return {tile for v in op.operands if is_tensor(tile := _held(v)) and tile not in remat}

    def note(live: set[SSAValue]) -> None:
        nonlocal peak
        peak = max(peak, sum(share(tile) * bytes_of(tile) for tile in live))

    def before(block: Block, after: set[SSAValue]) -> set[SSAValue]:
        live = set(after)
        for op in reversed(block.ops):
            live.difference_update(op.results)
            if isinstance(op, scf.ForOp | scf.WhileOp):  # what one trip reads, the next does too
                read = (t for inner in op.walk() if inner is not op for t in tiles(inner))
                live |= {tile for tile in read if not is_inside(tile, op)}
            if isinstance(op, scf.ForOp | scf.WhileOp | scf.IfOp):
                live = live.union(*[before(body, live) for body in blocks_of(op)])
            if isinstance(op, tt.ReduceOp):  # it takes its operand as that is computed
                note(live)
            elif isinstance(op, tt.ProductOp) and op.c in remat:  # it has no sum to write over
                note(live | tiles(op) | {op.result})
            elif not _streams(op):
                note(live | tiles(op))
            live |= tiles(op)
        return live.difference(block.args)

    for function in root.walk():
        if isinstance(function, tt.FuncOp):
            for block in blocks_of(function):
                before(block, set())
    return peak * lanes_of(root) // target_of(root).register_bytes
