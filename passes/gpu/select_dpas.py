"""Chooses how each dot is split over the warps, and the layouts that the matrix engine needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from ...core.engines import Engine
from ...dialects import arith, scf, tt, ttg, xe
from ...dialects.encodings import Blocked, BlockedAttr, DotOperand, DotOperandAttr, Dpas, DpasAttr
from ...dialects.hints import remark
from ...dialects.layouts import layout_for, linear_encoding, whole_k_layout
from ...dialects.linear import Layout, dim_bits
from ...dialects.module import lanes_of, target_of, warps_of
from ...dialects.types import Shape, bits_of, bytes_of, encoding_of, shape_of
from ..manager import LayoutPass
from ..tile import engine_of
from .anchors import anchor, has_layout
from .decoding import decoded_k_width, reading_cost, shared_encodings
from .liveness import LARGE_BUDGET

#: Rows and 32-bit words of K in one instruction.
ROWS, DEPTH = 8, 8
#: The further instructions that it takes to pick out a packed value and decode it.
_DECODING: dict[type[Operation], int] = {ttg.Fp4ToFpOp: 6, xe.WidenE4M3Op: 1}


def scale_layout(result: Layout, index: int, groups: int) -> Layout:
    """Lane m has the scales of the instruction's row m of A; lane n those of column n of B."""
    layout = whole_k_layout(result, index, groups)
    rank = len(layout.shape)
    if index == 1:
        return layout.permuted([*range(rank - 2), rank - 1, rank - 2])
    rows = [bit for bit in dim_bits(layout.shape, rank - 2) if bit in layout.registers][:3]
    lanes = (*rows, *[0] * (len(layout.lanes) - len(rows)))
    registers = tuple(bit for bit in layout.registers if bit not in rows)
    return Layout(layout.shape, registers, lanes, layout.warps)


def _producers(value: SSAValue) -> Iterator[Operation]:
    """The ops that make a tile, as far back as it keeps its shape."""
    pending, seen = [value], {value}
    while pending:
        op = pending.pop().owner
        if isinstance(op, Operation):
            yield op
            sources: list[SSAValue] = []
            if isinstance(op, arith.ElementwiseOp | ttg.ConvertLayoutOp):
                sources = list(op.operands)
            elif isinstance(op, scf.ForOp | scf.IfOp):
                sources = [
                    end.operands[n] for setters, _ in scf.carried_values(op) for end, n in setters
                ]
            fresh = [s for s in sources if s not in seen and shape_of(s) == shape_of(value)]
            pending += fresh
            seen.update(fresh)


def _cost(operand: SSAValue) -> int:
    """Roughly what each warp that needs an element pays for it: a load, a transpose, arithmetic."""
    cost, rank = 1, len(shape_of(operand))
    for op in _producers(operand):
        encoding = encoding_of(op.result) if isinstance(op, tt.LoadOp) else None
        is_transposed = isinstance(encoding, BlockedAttr) and encoding.data.order[0] < rank - 1
        cost += is_transposed or isinstance(op, arith.ElementwiseOp | tt.TransOp)
        cost += _DECODING.get(type(op), 0)
    return cost


def _registers(dot: tt.ProductOp, warps: Shape) -> int:
    """Of a warp's part of the operands."""
    *batch, rows, columns = (max(n // w, 1) for n, w in zip(shape_of(dot.c), warps, strict=True))
    inputs = (rows * bytes_of(dot.a) + columns * bytes_of(dot.b)) * shape_of(dot.a)[-1]
    size = prod(batch) * (inputs + rows * columns * bytes_of(dot.c))
    return size // target_of(dot).register_bytes


def _fitting_split(dot: tt.ProductOp, by_rows: bool, a_cost: int, b_cost: int) -> Shape:
    """Weighs A against B as far as the registers allow, which a square share fills least."""
    weights = [(max(a_cost >> n, 1), max(b_cost >> n, 1)) for n in range(5)]
    splits = [_split(dot, by_rows, *costs) for costs in weights]
    return next((warps for warps in splits if _registers(dot, warps) <= LARGE_BUDGET), splits[0])


def _split(dot: tt.ProductOp, by_rows: bool, a_cost: int, b_cost: int) -> Shape:
    """Warps for each dimension, so that each warp fetches as little of A and B as it can."""
    shape, lanes = shape_of(dot.c), lanes_of(dot)
    warps = [1] * len(shape)
    warps[0] = min(warps_of(dot), shape[0]) if len(shape) == 3 else 1
    for _ in range((warps_of(dot) // warps[0]).bit_length() - 1):
        rows, columns = shape[-2] // warps[-2], shape[-1] // warps[-1]
        if by_rows:
            along_rows = rows > (ROWS if isinstance(dot, tt.DotScaledOp) else 1)
        else:
            along_rows = rows > ROWS and rows * a_cost >= columns * b_cost
        warps[-2 if along_rows or columns <= lanes else -1] *= 2
    return tuple(warps)


def _encodings(dot: tt.ProductOp, warps: Shape) -> list[Attribute]:
    """Of A, B and the result."""
    shape, lanes = shape_of(dot.c), lanes_of(dot)
    share = [max(size // count, 1) for size, count in zip(shape, warps, strict=True)]
    rows = min(share[-2], ROWS)
    cluster = (*[1] * (len(shape) - 2), share[-2] // rows, max(share[-1] // lanes, 1))
    per_word = 32 // bits_of(dot.a)
    result = DpasAttr(Dpas(rows, DEPTH, lanes, per_word, lanes, warps, cluster))
    k_width = max(DEPTH * per_word // lanes, decoded_k_width(dot))
    return [
        DotOperandAttr(DotOperand(0, result, k_width)),
        DotOperandAttr(DotOperand(1, result, per_word)),
        result,
    ]


def _select(dot: tt.ProductOp, engine: Engine, by_rows: bool) -> None:
    costs = [_cost(dot.a), _cost(dot.b)]
    shared = shared_encodings(dot, _encodings(dot, _fitting_split(dot, by_rows, *costs)))
    for index, encoding in shared.items():  # decoded once whatever the split, and then only read
        costs[index] = reading_cost(layout_for(encoding, shape_of(dot.operands[index])), index)
    operands = _encodings(dot, _fitting_split(dot, by_rows, *costs))
    shape, result = shape_of(dot.c), operands[2]
    for index, scale in enumerate(dot.operands[3:]):
        layout = scale_layout(layout_for(result, shape), index, shape_of(scale)[-1])
        operands.append(linear_encoding(layout))
    anchor(dot, operands, result)
    remark(dot, f"DPAS on {' x '.join(fmt.short for fmt in engine.formats)}")


def _select_fma(dot: tt.ProductOp) -> None:
    """A lane takes a small square of the result, which reuses most of what it reads."""
    shape = shape_of(dot.c)
    left, shares = list(shape), [[1] * len(shape) for _ in range(3)]
    for counts, total in zip(shares[:0:-1], (warps_of(dot), lanes_of(dot)), strict=True):
        for _ in range(total.bit_length() - 1):
            dim = max(range(len(shape)), key=lambda dim: (left[dim], dim))
            counts[dim] *= 2
            left[dim] = max(left[dim] // 2, 1)
    per_thread = tuple(min(size, 4) for size in left)
    order = tuple(reversed(range(len(shape))))
    result = BlockedAttr(Blocked(per_thread, tuple(shares[1]), tuple(shares[2]), order))
    anchor(dot, [result if n == 2 else None for n in range(len(dot.operands))], result)
    why = "the matrix engine takes neither these types, nor so short a K, on this target"
    remark(dot, f"FMA through local memory: {why}")


@dataclass(frozen=True)
class SelectDpas(LayoutPass):
    """Gives each dot that the matrix engine takes the DPAS layout, and the others one for FMA."""

    name = "select-dpas"
    keep_stated: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        dots = [inner for inner in op.walk() if isinstance(inner, tt.ProductOp)]
        # When one dot feeds another's A, a warp that keeps whole rows needs no other warp's data.
        chained = {
            link
            for dot in dots
            for producer in _producers(dot.a)
            if isinstance(producer, tt.ProductOp)
            for link in (dot, producer)
        }
        for dot in reversed(dots):  # a product that such a dot adds to is split alike
            if dot in chained:
                chained.update(x for x in _producers(dot.c) if isinstance(x, tt.ProductOp))
        for dot in dots:
            if self.keep_stated and has_layout(dot):
                continue
            if (engine := engine_of(dot)) is None:
                _select_fma(dot)
            else:
                _select(dot, engine, dot in chained)
