"""Control flow, elementwise ops, and the ops that only move elements."""

import numpy as np
from xdsl.ir import Block, SSAValue

from ....dialects import arith, scf, tt, ttg, xe
from ....dialects.builder import Values
from ....dialects.linear import Layout, dim_bits, span
from ....dialects.types import bits_of, element_of, i8, i32, is_tensor, shape_of
from ...analysis.constant_tiles import constant_tile
from ...analysis.indices import source_dims
from ...elementwise import elementwise
from ..constraints import pair_bit, paired, unpaired
from .exchange import exchange, permuted_by_xor
from .lanes import Lanes, lower


@lower.register
def _(op: arith.ElementwiseOp, lanes: Lanes) -> Values:
    return [elementwise(lanes.b, op, [lanes[value] for value in op.operands])]


@lower.register
def _(op: arith.SelectOp, lanes: Lanes) -> Values:
    """A constant condition often depends on the register alone, or on the lane alone."""
    b, layout = lanes.b, lanes.layout(op.result)
    sides = [lanes[op.if_true], lanes[op.if_false]]
    if op.condition in lanes.remat and (condition := constant_tile(op.condition)) is not None:
        threads = span(list(filter(None, layout.lanes + layout.warps)))
        table = condition.ravel()[np.bitwise_xor.outer(threads, layout.offsets)]
        if (table == table[:1]).all():
            return [b.pick(sides, [n + layout.length * (not x) for n, x in enumerate(table[0])])]
        if (table == table[:, :1]).all():
            return [b.select(lanes.part(op.condition, [0]), *sides)]
    if count := _sharing_a_word(op, lanes):
        words = (b.repack(side, i32) for side in sides)
        chosen = b.select(lanes.part(op.condition, layout.offsets[::count]), *words)
        return [b.repack(chosen, element_of(op.result))]
    return [elementwise(b, op, [lanes[op.condition], *sides])]


def _sharing_a_word(op: arith.SelectOp, lanes: Lanes) -> int | None:
    """How many narrow elements fill a word, if all those of each word have one condition."""
    layout, count = lanes.layout(op.result), 32 // bits_of(op.result)
    if count not in (2, 4) or layout.length < count or op.condition not in lanes.remat:
        return None
    word = list(layout.registers[: count.bit_length() - 1])
    dim = layout.dim_of(word[0])
    is_adjacent = word == dim_bits(layout.shape, dim)[: len(word)]
    return count if is_adjacent and lanes.runs.of(op.condition, dim).equal >= count else None


@lower.register
def _(op: arith.ConstantOp, lanes: Lanes) -> Values:
    return [lanes.b.from_bits(op.bits, lanes.type(op.result))]


@lower.register
def _(op: tt.GridOp | tt.AssertOp, lanes: Lanes) -> Values:
    return lanes.b.insert(op.clone({value: lanes[value] for value in op.operands})).results


@lower.register
def _(op: tt.BarrierOp, lanes: Lanes) -> None:
    lanes.b.insert(xe.BarrierOp(global_memory=True))


@lower.register
def _(op: scf.ForOp, lanes: Lanes) -> Values:
    first, end, step, *inits = (lanes[value] for value in op.operands)
    return lanes.b.loop(first, end, step, inits, lambda *args: lanes.run(op.body.block, args))


@lower.register
def _(op: scf.IfOp, lanes: Lanes) -> Values:
    sides = [lambda block=block: lanes.run(block, ()) for r in op.regions for block in r.blocks]
    return lanes.b.branch(lanes[op.condition], *sides)


@lower.register
def _(op: scf.WhileOp, lanes: Lanes) -> Values:
    b, inits = lanes.b, [lanes[value] for value in op.inits]
    before, after = (Block(arg_types=map(lanes.type, r.block.args)) for r in op.regions)
    with b.inside(before):
        b.insert(scf.ConditionOp(*lanes.run(op.before.block, before.args)))
    with b.inside(after):
        b.insert(scf.YieldOp(*lanes.run(op.after.block, after.args)))
    return b.insert(scf.WhileOp(inits, before, after)).results


@lower.register
def _(op: tt.MapElementwiseOp, lanes: Lanes) -> Values:
    b, length = lanes.b, lanes.layout(op.results[0]).length
    sources = [b.scalars(lanes[source]) for source in op.sources]
    outputs: list[list[SSAValue]] = [[] for _ in op.results]
    for first in range(0, length, op.pack):
        group = [scalars[(first + n) % length] for scalars in sources for n in range(op.pack)]
        results = lanes.run(op.body.block, group)
        for n, output in enumerate(outputs):
            output += results[n * op.pack : (n + 1) * op.pack]
    return [b.concat(output[:length]) for output in outputs]


@lower.register
def _(op: tt.RearrangeOp, lanes: Lanes) -> Values:
    """Fetches the source's elements in the result's layout, whatever the two layouts are."""
    result, shape = lanes.layout(op.result), shape_of(op.source)
    if not is_tensor(op.source):
        return [lanes.b.splat(lanes[op.source], result.length)]

    def in_source(layout: Layout) -> Layout:
        if (dims := source_dims(op)) is None:
            return layout.reshaped(shape)
        kept = list(dims)
        return layout.moved(shape, lambda at: [0 if dim is None else at[dim] for dim in kept])

    wanted = in_source(result)
    held = lanes.made.get(op.source) or (lanes[op.source], lanes.layout(op.source))
    value = exchange(lanes, *held, wanted)
    bits = [sum(in_source(Layout(result.shape, (bit,))).registers) for bit in result.registers]
    return [lanes.b.pick(value, [wanted.register_at[offset] for offset in span(bits)])]


@lower.register
def _(op: xe.PermuteXorOp, lanes: Lanes) -> Values:
    return [permuted_by_xor(lanes, lanes[op.source], lanes.layout(op.source), op.mask)]


@lower.register
def _(op: tt.JoinOp, lanes: Lanes) -> Values:
    natural = paired(lanes.layout(op.lhs), shape_of(op.result), 1)
    order = [n // 2 + n % 2 * natural.length // 2 for n in range(natural.length)]
    pairs = lanes.b.pick([lanes[op.lhs], lanes[op.rhs]], order)
    return [exchange(lanes, pairs, natural, lanes.layout(op.result))]


@lower.register
def _(op: ttg.Fp4ToFpOp, lanes: Lanes) -> Values:
    b, bit, result = lanes.b, pair_bit(op), lanes.layout(op.result)
    wanted = unpaired(result, shape_of(op.source), bit)
    packed = exchange(lanes, lanes[op.source], lanes.layout(op.source), wanted)
    natural, spacing = paired(wanted, result.shape, bit), 1
    if bit not in result.registers:
        # Two lanes have each byte. Each shifts its half to the bottom of a word, and decodes that.
        shift = lanes.index(result.mapped((), lambda basis: 4 * (basis == bit)))
        packed, spacing = b.repack(b.shr(b.cast("extui", packed, i32), shift), i8), 4
    pairs = b.value(xe.UnpackFp4Op(packed, element_of(op.result)))
    return [b.pick(pairs, [natural.register_at[offset] * spacing for offset in result.offsets])]


@lower.register
def _(op: tt.SplitOp, lanes: Lanes) -> Values:
    wanted = paired(lanes.layout(op.lhs), shape_of(op.source), 1)
    pairs = exchange(lanes, lanes[op.source], lanes.layout(op.source), wanted)
    return [lanes.b.pick(pairs, range(half, wanted.length, 2)) for half in (0, 1)]
