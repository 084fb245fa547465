"""Dots, as DPAS instructions or as a loop of multiply-adds."""

from itertools import product
from typing import NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from ....core.engines import SCALE_GROUP, Engine
from ....core.errors import UnsupportedError
from ....dialects import tt, ttg, xe
from ....dialects.builder import Builder, Values
from ....dialects.encodings import DotOperandAttr
from ....dialects.layouts import dpas_a_layout, whole_k_layout
from ....dialects.linear import Layout, dim_bits, flatten, span, unflatten
from ....dialects.locations import error_at
from ....dialects.types import (
    bits_of,
    bytes_of,
    element_of,
    encoding_of,
    f32,
    f64,
    i16,
    i32,
    is_float,
    length_of,
    shape_of,
)
from ..select_dpas import DEPTH, ROWS, scale_layout
from .exchange import Scratch, exchange
from .lanes import Lanes, assemble, lower
from .operands import Crossing, cross, crosses_at_dot, engine_in_layout


@lower.register
def _(op: ttg.ConvertLayoutOp, lanes: Lanes) -> Values | None:
    if crosses_at_dot(op.result):
        return [lanes[op.source]]  # which nothing reads
    return lower.dispatch(tt.RearrangeOp)(op, lanes)


@lower.register
def _(op: tt.ProductOp, lanes: Lanes) -> Values:
    if (engine := engine_in_layout(op)) is not None:
        return [_dpas(lanes, op, engine)]
    if not isinstance(op, tt.DotOp):
        raise error_at(op, UnsupportedError, "a scaled dot needs its result in a DPAS layout")
    return [_multiply_add(lanes, op)]


class _Operand(NamedTuple):
    """A tile in the layout that an instruction needs, with its registers found by coordinates."""

    b: Builder
    value: SSAValue
    layout: Layout

    @classmethod
    def of(cls, lanes: Lanes, tile: SSAValue, layout: Layout) -> "_Operand":
        return cls(lanes.b, exchange(lanes, lanes[tile], lanes.layout(tile), layout), layout)

    def at(self, batch: list[int], rows: list[int], columns: list[int]) -> SSAValue:
        starts = [flatten(self.layout.shape, [*batch, row, 0]) for row in rows]
        register_at = self.layout.register_at
        return self.b.pick(self.value, [register_at[at + n] for at in starts for n in columns])


def _steps(layout: Layout, dim: int, bits: tuple[int, ...] | None = None) -> list[int]:
    """The coordinate that each register bit along `dim` adds."""
    each = (unflatten(layout.shape, bit)[dim] for bit in bits or layout.registers)
    return [step for step in each if step]


def _multiplicands(lanes: Lanes, wanted: list[Crossing]) -> list[_Operand]:
    shared = [each for each in wanted if crosses_at_dot(each.tile)]
    found = {each[:2]: _Operand.of(lanes, *each[:2]) for each in wanted if each not in shared}
    sources = [each._replace(tile=cast(Operation, each.tile.owner).operands[0]) for each in shared]
    for each, value in zip(shared, cross(lanes, sources), strict=True):
        found[each[:2]] = _Operand(lanes.b, value, each.target)
    return [found[each[:2]] for each in wanted]


def _dpas(lanes: Lanes, op: tt.ProductOp, engine: Engine) -> SSAValue:
    b, layout, encoding = lanes.b, lanes.layout(op.result), encoding_of(op.a)
    k, depth, scaled = shape_of(op.a)[-1], DEPTH * 32 // bits_of(op.a), len(op.operands) > 3
    k_width = encoding.data.k_width if isinstance(encoding, DotOperandAttr) and not scaled else 0
    a_layout, b_layout = dpas_a_layout(layout, k, depth, k_width), whole_k_layout(layout, 1, k)
    # A's registers and lanes say which values of K one instruction sums. B has all of them.
    k_lanes, k_registers = _steps(a_layout, -1, a_layout.lanes), _steps(a_layout, -1)
    packed = k_registers[: (depth >> len(k_lanes)).bit_length() - 1]
    row_steps = sorted(_steps(layout, -2))
    a_steps = [step for step in row_steps[:3] if step in _steps(a_layout, -2)]
    b_word = f32 if bits_of(op.a) == 32 else i32
    a_word = i16 if b_word == i32 and len(layout.lanes) > 3 else b_word
    a_bits = [*packed, *(step * k for step in a_steps)]
    b_bits = [step * layout.shape[-1] for step in packed + k_lanes]
    lhs, rhs = _multiplicands(
        lanes,
        [
            Crossing(op.a, a_layout, a_bits, bytes_of(a_word)),
            Crossing(op.b, b_layout, b_bits, bytes_of(b_word)),
        ],
    )
    acc = _Operand.of(lanes, op.c, layout)
    scales = [
        _Operand.of(lanes, scale, scale_layout(layout, index, shape_of(scale)[-1]))
        for index, scale in enumerate(op.operands[3:])
    ]
    rows, groups = span(row_steps[:3]), span(row_steps[3:])
    a_rows = span(a_steps)
    if scaled:
        rows = a_rows = (rows * ROWS)[:ROWS]
    batches = [[n] for n in span(_steps(layout, 0))] if len(layout.shape) == 3 else [list[int]()]
    tiles = list(product(batches, span(_steps(layout, -1)), groups))
    sums = [acc.at(batch, [m + r for r in rows], [n]) for batch, n, m in tiles]
    names = engine.formats[0].short, engine.formats[1].short
    for first in span(k_registers[len(packed) :]):
        a_ks, b_ks = ([first + n for n in span(steps)] for steps in (packed, packed + k_lanes))
        values = first * engine.k // depth
        shared = [(values + n) // SCALE_GROUP for n in range(0, engine.k, SCALE_GROUP)]
        for position, (batch, n, m) in enumerate(tiles):
            x = b.repack(lhs.at(batch, [m + r for r in a_rows], a_ks), a_word)
            y = b.repack(rhs.at(batch, b_ks, [n]), b_word)
            factors = [
                scale.at(batch, [at], shared) for scale, at in zip(scales, (m, n), strict=False)
            ]
            sums[position] = b.value(xe.DpasOp(names, x, y, sums[position], factors))
    order = [flatten(layout.shape, [*batch, m + r, n]) for batch, n, m in tiles for r in rows]
    return assemble(b, sums, order, layout)


def _multiply_add(lanes: Lanes, op: tt.DotOp) -> SSAValue:
    """Puts A and B in local memory, with K slowest, and loops over K, adding outer products."""
    b, layout, k = lanes.b, lanes.layout(op.result), shape_of(op.a)[-1]
    rank, element = len(layout.shape), element_of(op.result)
    wide = f32 if is_float(element) and element != f64 else element
    sizes = [length_of(op.a) * bytes_of(wide), length_of(op.b) * bytes_of(wide)]
    start = -(-sizes[0] // 64) * 64
    buffer = b.value(xe.AllocOp(xe.LOCAL, start + sizes[1]))
    readers: list[tuple[Scratch, Layout, list[int], int]] = []
    for index, (tile, unsigned) in enumerate([(op.a, op.a_unsigned), (op.b, op.b_unsigned)]):
        ks = dim_bits(shape_of(tile), rank - 1 - index)
        line = whole_k_layout(layout, index, k).without(ks)
        strides = {bit: 1 << n for n, bit in enumerate(line.bits + ks)}
        scratch = Scratch(lanes, buffer, wide, strides, start * index)
        value = (
            b.convert(lanes[tile], wide)
            if is_float(tile)
            else b.resize(lanes[tile], wide, not unsigned)
        )
        scratch.write(value, lanes.layout(tile), lanes.is_owner(lanes.layout(tile)))
        at = (list(unflatten(layout.shape, offset)) for offset in layout.offsets)
        kept = ([0 if dim == rank - 1 - index else n for dim, n in enumerate(each)] for each in at)
        registers = [line.register_at[flatten(line.shape, each)] for each in kept]
        readers.append((scratch, line, registers, sizes[index] // k))
    b.insert(xe.BarrierOp())

    def iterate(iv: SSAValue, total: SSAValue) -> Values:
        x, y = (
            b.pick(scratch.read(line, b.mul(iv, stride)), registers)
            for scratch, line, registers, stride in readers
        )
        return [b.math("fma", x, y, total) if is_float(x) else b.add(total, b.mul(x, y))]

    if not is_float(element):
        return b.loop(0, k, 1, [lanes[op.c]], iterate)[0]
    return b.convert(b.loop(0, k, 1, [b.convert(lanes[op.c], wide)], iterate)[0], element)
