"""Loads each packed word or scale of a dot's operand once, not once for each element it serves.

`tl.load(b + (k // 8)[:, None] * n + columns)` has eight rows with every address. Those addresses
are a gather. One row of each eight is a matrix again, which 2D block IO can load and prefetch.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...dialects import arith, tt
from ...dialects.builder import Builder
from ...dialects.types import encoding_of, is_tensor, shape_of, with_shape
from ..analysis.indices import IndexAnalysis, source_dims
from ..analysis.runs import Runs
from ..manager import LayoutPass
from ..rewriting import remove_dead, replace
from ..tile import Canonicalize, Cse, Licm
from ..tiles import copied, filled, inherit_hints, is_uniform, scalar_of
from .decoding import producers_in_block


class _Irregular(Exception):
    """A tile is no plain function of its elements' positions."""


def _every(step: int, dim: int, tile: SSAValue, b: Builder) -> SSAValue:
    """The elements whose position along `dim` is a multiple of `step`."""
    shape, op = list(shape_of(tile)), tile.owner
    if not is_tensor(tile) or shape[dim] == 1:
        return tile
    shape[dim] //= step
    result = with_shape(tile, shape)

    def build() -> SSAValue:
        if is_uniform(tile):
            return filled(scalar_of(tile, b), result, b)
        if isinstance(op, tt.MakeRangeOp):
            return b.add(b.mul(b.value(tt.MakeRangeOp(0, shape[0])), step), op.start)
        if isinstance(op, arith.ElementwiseOp):
            return copied(op, [_every(step, dim, x, b) for x in op.operands], [result], b).result
        if isinstance(op, tt.RearrangeOp) and (dims := source_dims(op)) is not None:
            source = _every(step, dims.index(dim), op.source, b) if dim in dims else op.source
            return copied(op, [source], [result], b).result
        raise _Irregular

    return b.remembered((tile, dim, step), build)


def _load_once(load: tt.LoadOp, dim: int, step: int) -> bool:
    b, shape = Builder.before(load), shape_of(load.result)
    try:
        operands = [_every(step, dim, operand, b) for operand in load.operands]
    except _Irregular:
        return False
    tile = b.value(inherit_hints(tt.LoadOp(*operands), load))
    if step < shape[dim]:
        grouped = (*shape[:dim], shape[dim] // step, step, *shape[dim + 1 :])
        tile = b.value(tt.BroadcastOp(b.value(tt.ExpandDimsOp(tile, dim + 1)), grouped))
        replace(load, [b.value(tt.ReshapeOp(tile, shape))])
    else:
        replace(load, [b.value(tt.BroadcastOp(tile, shape))])
    return True


def _operand_loads(module: ModuleOp) -> list[tt.LoadOp]:
    dots = [op for op in module.walk() if isinstance(op, tt.ProductOp)]
    ops = (op for dot in dots for x in (dot.a, dot.b) for op in producers_in_block(x, dot))
    loads = [op for op in dict.fromkeys(ops) if isinstance(op, tt.LoadOp) and not op.volatile]
    return [op for op in loads if is_tensor(op.pointer) and not encoding_of(op.pointer)]


class LoadPackedOnce(LayoutPass):
    """Turns a load that repeats its addresses in groups into a smaller one and a broadcast."""

    name = "load-packed-once"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        while loads := _operand_loads(op):
            runs = Runs(IndexAnalysis(op, speculative=False))
            steps = [
                {dim: runs.of(load.result, dim).equal for dim in range(len(shape_of(load.result)))}
                for load in loads
            ]
            changed = [
                any(step > 1 and _load_once(load, dim, step) for dim, step in each.items())
                for load, each in zip(loads, steps, strict=True)
            ]
            remove_dead(op)
            if not any(changed):
                return
            for step in (Canonicalize(), Licm(), Cse()):
                step.apply(ctx, op)
