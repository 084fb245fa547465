"""Ops that go through a tile in a loop of their own, most of them one element at a time."""

from functools import singledispatch

from xdsl.ir import Operation

from ...core.errors import UnsupportedError
from ...dialects import tt, xe
from ...dialects.locations import error_at
from ...dialects.types import bits_of, i32, i64, is_tensor, length_of, shape_of
from .combining import Inline
from .positions import (
    ZERO,
    Position,
    bits_by_dimension,
    emit_index,
    fixed,
    iv_bits,
    lane_bits,
    lane_count,
    log2,
    loop_nest,
    rank_in_bits,
)
from .tiles import Tiles


@singledispatch
def lower(op: Operation, tiles: Tiles, inline: Inline) -> None:
    raise error_at(op, UnsupportedError, f"{op.name} cannot be compiled for the CPU")


@lower.register
def lower_gather(op: tt.GatherOp, tiles: Tiles, inline: Inline) -> None:
    b, source, set_result = tiles.b, tiles.stored(op.source), tiles.define(op.result)
    axis = bits_by_dimension(op.result)[op.axis]
    length = shape_of(op.source)[op.axis]

    def one(at: Position) -> None:
        # An index out of range gives some element, and never reads outside the buffer.
        index = b.and_(b.resize(tiles.at(op.indices, at), i64, is_signed=False), length - 1)
        chosen = at[: axis.start] + iv_bits(index, log2(length)) + at[axis.stop :]
        set_result(at, source.read(chosen, volatile=True))  # for the reason in accesses.py

    tiles.each_element(op.result, one)


@lower.register
def lower_permute(op: xe.PermuteXorOp, tiles: Tiles, inline: Inline) -> None:
    b, source, set_result = tiles.b, tiles.stored(op.source), tiles.define(op.result)
    nest = tiles.nest([op.result])

    def one(at: Position) -> None:
        index = b.xor(emit_index(b, at), op.mask)
        moved = iv_bits(index, len(at))
        lanes = lane_bits(at)
        whole = source.read(tuple([at[n] if n in lanes else moved[n] for n in range(len(at))]))
        within = sum((op.mask >> bit_index & 1) << n for n, bit_index in enumerate(lanes))
        set_result(at, b.pick(whole, [lane ^ within for lane in range(lane_count(at))]))

    loop_nest(b, nest.start, nest.loops, one)


@lower.register
def lower_histogram(op: tt.HistogramOp, tiles: Tiles, inline: Inline) -> None:
    b, bins = tiles.b, length_of(op.result)
    counts = tiles.buffers[op.result] = tiles.allocate(op.result)
    tiles.each_element(op.result, lambda at: counts.write(at, b.constant(0, i32)))

    def one(at: Position) -> None:
        value = b.resize(tiles.at(op.source, at), i64, is_signed=bits_of(op.source) > 1)
        bin_at = iv_bits(value, log2(bins))
        counts_here = b.all(b.compare("ult", value, bins), op.mask and tiles.at(op.mask, at))
        b.branch(counts_here, lambda: counts.write(bin_at, b.add(counts.read(bin_at), 1)))

    tiles.each_element(op.source, one)


@lower.register
def lower_map(op: tt.MapElementwiseOp, tiles: Tiles, inline: Inline) -> None:
    setters = [tiles.define(result) for result in op.results]
    low, rank = log2(op.pack), rank_in_bits(op.sources[0])

    def one(start: Position) -> None:
        pack = [fixed(n, low) + start[low:] for n in range(op.pack)]
        arguments = [tiles.at(source, at) for source in op.sources for at in pack]
        values = iter(inline(op.body.block, arguments))
        for set_result in setters:
            for at in pack:
                set_result(at, next(values))

    loop_nest(tiles.b, (ZERO,) * rank, [range(low, rank)] if rank > low else [], one)


@lower.register
def lower_print(op: tt.PrintOp, tiles: Tiles, inline: Inline) -> None:
    b = tiles.b
    model = next(filter(is_tensor, op.values), i32)

    def line(at: Position) -> None:
        by_dim = bits_by_dimension(model)
        indices = [b.resize(emit_index(b, at[dim.start : dim.stop]), i32) for dim in by_dim]
        values = [tiles.at(value, at) for value in op.values]
        b.insert(xe.PrintOp(op.prefix, indices, values, op.signed, op.hex, shape_of(model)))

    tiles.each_element(model, line)
