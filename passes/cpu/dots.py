"""Matrix products: a block of sums stays in registers while it runs along K."""

from functools import partial

from xdsl.ir import Attribute, Block, SSAValue

from ...dialects import tt
from ...dialects.arith import constant_bits
from ...dialects.builder import Builder, Values
from ...dialects.hints import remark
from ...dialects.types import (
    bits_of,
    bytes_of,
    element_of,
    encoding_of,
    f32,
    f64,
    i32,
    is_float,
    shape_of,
    tensor,
    vector,
)
from ..manager import TilePass
from ..rewriting import Replacement, Rules
from .extents import longest, nonzero_extent, used_extent
from .nests import Leaf, Nest
from .positions import (
    LANE,
    Position,
    bits_by_dimension,
    fixed,
    iv_bits,
    log2,
    no_unroll_loop,
    rank_in_bits,
)
from .tiles import Tiles

#: Six rows of two registers fill AVX2's 16, with two for B and two for A; AVX-512 has 32.
_ROWS, _FEWER_ROWS = 6, 4
#: The rows of A that a block needs are fetched just before it, into a buffer of so many.
_KEPT_ROWS = 8
_EXACT_IN_F32 = 1 << 24


def _working_type(op: tt.DotOp) -> Attribute:
    """Small integers are multiplied as floats, which is quicker, while every sum stays exact."""
    if is_float(op.a):
        return f64 if f64 in (element_of(op.a), element_of(op.c)) else f32
    largest = shape_of(op.a)[-1] << 2 * bits_of(op.a) - 2 + op.a_unsigned + op.b_unsigned
    return f32 if largest <= _EXACT_IN_F32 else element_of(op.c)


def _widen(b: Builder, element: Attribute, unsigned: bool, value: SSAValue) -> SSAValue:
    if is_float(value):
        return b.convert(value, element)
    if is_float(element):
        return b.cast("sitofp", b.resize(value, i32, not unsigned), element)
    return b.resize(value, element, not unsigned)


def _add_to(b: Builder, sums: SSAValue, c: SSAValue) -> SSAValue:
    """`c` plus sums of the working type."""
    if is_float(c):
        total = sums if constant_bits(c) == 0 else b.add(sums, b.convert(c, element_of(sums)))
        return b.convert(total, element_of(c))
    return b.add(b.cast("fptosi", sums, element_of(c)), c)


def lower_dot(tiles: Tiles, op: tt.DotOp) -> None:
    b, element = tiles.b, _working_type(op)
    *batch, height, width = shape_of(op.c)
    batches, depth = batch[0] if batch else 1, shape_of(op.a)[-1]
    registers = tiles.register_bytes // 16 * max(_FEWER_ROWS // height, 1)
    columns = min(width, registers * tiles.register_bytes // bytes_of(element))
    lanes = (LANE,) * log2(columns)

    widen_a = partial(_widen, b, element, op.a_unsigned)
    left, along = tiles.buffers.get(op.a), None
    if left is None or left.element != element:
        nest = tiles.nest([op.a], Leaf(False, rank_in_bits(op.a), [*range(rank_in_bits(op.a))]))
        if height > _KEPT_ROWS and set(nest.lanes) <= set(range(log2(depth))):
            left, along = tiles.allocate(tensor((_KEPT_ROWS, depth), element), element), nest
        else:
            left = tiles.fill(tiles.allocate(op.a, element), op.a, widen_a)
    right = tiles.allocate(op.b, element, _panels(op.b, len(lanes)))
    tiles.fill(right, op.b, partial(_widen, b, element, op.b_unsigned))
    set_result = tiles.define(op.result)
    remark(right.allocation, f"FMA on {min(height, _ROWS)}x{columns} sums in registers")
    # Rows and columns beyond these are not computed, since nothing will store them.
    used_rows, used_columns = (used_extent(tiles, op.result, len(batch) + n) for n in (0, 1))
    panels = b.binary("shrsi", b.add(used_columns, columns - 1), len(lanes))
    # Zeros on one side alone would not do, since the other may hold an infinity.
    sides = (op.a, len(batch) + 1), (op.b, len(batch))
    used_depth = longest(tiles, [nonzero_extent(tiles, *side) for side in sides])

    def fetch(nest: Nest, matrix: Position, top: SSAValue, n: SSAValue) -> None:
        def put(at: Position) -> None:
            kept = at[: log2(depth)] + iv_bits(n, log2(_KEPT_ROWS))
            left.write(kept, widen_a(tiles.at(op.a, at)))

        start = nest.start[: log2(depth)] + iv_bits(b.add(top, n), log2(height)) + matrix
        tiles.loop_nest([op.a], start, nest.over(range(log2(depth))), put)

    def block(rows: list[Position], kept: list[Position], matrix: Position, iv: SSAValue) -> None:
        panel = lanes + iv_bits(iv, log2(width // columns))

        def step(iv: SSAValue, *sums: SSAValue) -> Values:
            k = iv_bits(iv, log2(depth))
            across = right.read(panel + k + matrix)
            factors = (left.read(k + row) for row in kept)
            return [_fma(b, x, across, total) for x, total in zip(factors, sums, strict=True)]

        zeros = [b.constant(0, vector(columns, element))] * len(rows)
        sums = no_unroll_loop(b, 0, used_depth, 1, zeros, step)
        for row, total in zip(rows, sums, strict=True):
            set_result(panel + row, _add_to(b, total, tiles.at(op.c, panel + row)))

    def strip(matrix: Position, count: int, top: SSAValue) -> None:
        rows = kept = [iv_bits(b.add(top, n), log2(height)) + matrix for n in range(count)]
        if along:
            no_unroll_loop(b, 0, count, 1, (), partial(fetch, along, matrix, top))
            kept = [fixed(n, log2(_KEPT_ROWS)) for n in range(count)]
        no_unroll_loop(b, 0, panels, 1, (), partial(block, rows, kept, matrix))

    def product(iv: SSAValue) -> None:
        matrix = iv_bits(iv, log2(batches))
        for start, stop, count in _row_blocks(height):
            end = b.binary("minsi", used_rows, stop)
            no_unroll_loop(b, start, end, count, (), partial(strip, matrix, count))

    no_unroll_loop(b, 0, batches, 1, (), product)


def _fma(b: Builder, x: SSAValue, y: SSAValue, total: SSAValue) -> SSAValue:
    return b.math("fma", x, y, total) if is_float(x) else b.add(b.mul(x, y), total)


def _panels(operand: SSAValue, lanes: int) -> list[int]:
    """The layout of B in which each block of sums reads it from end to end."""
    *batch, rows, columns = bits_by_dimension(operand)
    return [*columns[:lanes], *rows, *columns[lanes:], *(batch[0] if batch else ())]


def _row_blocks(height: int) -> list[tuple[int, int, int]]:
    """Ranges of rows, each with the rows in one block. Sixes and fours make any power of two."""
    if height <= 2 * _FEWER_ROWS:
        return [(0, height, min(height, _FEWER_ROWS))]
    split = height - _FEWER_ROWS * (1 if height % _ROWS == _FEWER_ROWS else 2)
    return [(0, split, _ROWS), (split, height, _FEWER_ROWS)]


_thin = Rules()


@_thin.rule
def _thin_dot(op: tt.DotOp, b: Builder) -> Replacement:
    """With one row or one column, no element of the matrix is used twice, so none is kept."""
    *batch, height, width = shape_of(op.c)
    if min(height, width) > 1:
        return None
    element, axis = _working_type(op), len(batch) + 1
    shape = (*batch, height, shape_of(op.a)[-1], width)

    def spread(value: SSAValue, unsigned: bool, new_axis: int) -> SSAValue:
        wide = b.value(tt.ExpandDimsOp(_widen(b, element, unsigned, value), new_axis))
        return wide if shape_of(wide) == shape else b.value(tt.BroadcastOp(wide, shape))

    products = b.mul(spread(op.a, op.a_unsigned, axis + 1), spread(op.b, op.b_unsigned, axis - 1))
    combiner = Block(arg_types=[element, element])
    with b.inside(combiner):
        b.insert(tt.ReduceReturnOp(b.add(*combiner.args)))
    sums = b.insert(tt.ReduceOp([products], axis, combiner, encoding_of(op.c))).results[0]
    return _add_to(b, sums, op.c)


class ThinDotsToSums(TilePass):
    """Turns a product with a single row or column into a sum, which fuses with its loads."""

    name = "cpu-thin-dots"
    rules = _thin
