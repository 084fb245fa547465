"""Leaves only the dots that the matrix engine, or a loop of FMAs, can run as they are."""

import math
from typing import NamedTuple

from xdsl.ir import Attribute, Operation, SSAValue

from ...core.engines import SCALE_GROUP, Engine, Format, IntegerFormat, common_format, engine_for
from ...core.errors import UnsupportedError
from ...core.formats import BF16, E2M1, F32, F64, SCALED_FORMATS, TF32, FloatFormat
from ...dialects import tt, ttg, ttig
from ...dialects.builder import Builder
from ...dialects.locations import error_at
from ...dialects.module import lanes_of, target_of
from ...dialects.types import (
    FLOAT_TYPES,
    bf16,
    bits_of,
    element_of,
    encoding_of,
    f32,
    format_of,
    i8,
    i16,
    i32,
    is_float,
    is_integer,
    shape_of,
    tensor,
)
from ..manager import TilePass
from ..rewriting import Replacement, Rules
from ..tiles import to_layout

_RULES = Rules()
_TYPES = FLOAT_TYPES | {TF32: f32}
#: For each precision: the type that the engine multiplies, and how many of those make one f32.
_PIECES = {"tf32": (TF32, 1), "tf32x3": (TF32, 2), "bf16x3": (BF16, 2), "bf16x6": (BF16, 3)}
_E8M0_ONE = 127
_SCALED_ROWS = 8  # the scaled instruction has no shorter form


def engine_of(op: tt.ProductOp) -> Engine | None:
    """The instruction that runs a dot as it stands, or None if that takes FMAs or a rewrite."""
    if isinstance(op, tt.DotOp):
        return _engine(op, _operand_formats(op), _format(op.c), shape_of(op.a)[-1])
    assert isinstance(op, tt.DotScaledOp)
    a, b = _sides(op)
    if a.scale is None or b.scale is None or not (a.k_pack and b.k_pack):
        return None
    return _scaled_engine(op, a, b)


def _engine(
    op: tt.ProductOp, pair: tuple[Format, Format], accumulator: Format, k: int, scaled: bool = False
) -> Engine | None:
    target = target_of(op)
    engine = engine_for(pair, accumulator, target, scaled)
    return engine if engine and k >= engine.k and lanes_of(op) == target.lanes else None


def _format(value: SSAValue, unsigned: bool = False) -> Format:
    return format_of(value) or IntegerFormat(f"{'u' if unsigned else 's'}{bits_of(value)}")


def _operand_formats(op: tt.DotOp) -> tuple[Format, Format]:
    if element_of(op.a) == f32 and op.precision == "tf32":
        return TF32, TF32
    return _format(op.a, op.a_unsigned), _format(op.b, op.b_unsigned)


def _no_layout(b: Builder, value: SSAValue) -> SSAValue:
    return to_layout(value, None, b)


# ---- tt.dot ----


@_RULES.rule
def split_into_pieces(op: tt.DotOp, b: Builder) -> Replacement:
    """An f32 product as several narrow ones. Without an engine, f32 is both quicker and closer."""
    if op.precision == "ieee" or {element_of(value) for value in op.operands} != {f32}:
        return None
    piece, count = _PIECES[op.precision]
    if _engine(op, (piece, piece), F32, shape_of(op.a)[-1]) is None:
        return b.value(tt.DotOp(op.a, op.b, op.c))
    if count == 1:
        return None
    left, right = (_pieces(b, _no_layout(b, operand), piece, count) for operand in (op.a, op.b))
    precision = "tf32" if piece is TF32 else "ieee"
    c = _no_layout(b, op.c)
    small = b.like(0.0, c)
    for order in range(count - 1, 0, -1):
        for n in range(order + 1):
            small = b.value(tt.DotOp(left[n], right[order - n], small, precision))
    # What is left of an infinity is NaN, and a small product may overflow with the wrong sign.
    # The leading product alone is right then.
    small = b.select(b.compare("olt", b.math("absf", small), math.inf), small, 0.0)
    total = b.value(tt.DotOp(left[0], right[0], b.add(c, small), precision))
    return to_layout(total, encoding_of(op.result), b)


def _pieces(b: Builder, value: SSAValue, piece: FloatFormat, count: int) -> list[SSAValue]:
    """Narrow numbers that add up to nearly `value`, the largest first."""

    def cut(bits: int) -> SSAValue:
        return b.cast("bitcast", b.and_(b.cast("bitcast", value, i32), -1 << bits), f32)

    if piece is TF32:
        return [cut(13), b.sub(value, cut(13))]
    might_overflow = b.compare("ogt", b.math("absf", value), BF16.largest)
    found = [b.convert(b.select(might_overflow, cut(16), value), bf16)]
    while len(found) < count:
        value = b.sub(value, b.convert(found[-1], f32))
        found.append(b.convert(value, bf16))
    return found


@_RULES.rule
def widen(op: tt.DotOp, b: Builder) -> Replacement:
    """What the engine does not take gets one type that holds both operands, and a wide sum."""
    if is_integer(op.a) or engine_of(op):
        return None
    pair, k = _operand_formats(op), shape_of(op.a)[-1]
    if format_of(op.c) is F64:
        common = F64
    elif _engine(op, pair, F32, k):
        common = None
    else:
        common = common_format(pair)
        converts = pair != (common, common) and common is not F64
        if converts and not _engine(op, (common, common), F32, k):
            common = F32  # FMAs would only have to widen it again
    elements = [element_of(v) if common is None else _TYPES[common] for v in (op.a, op.b)]
    elements.append(_TYPES[F64 if common is F64 else F32])
    if elements == [element_of(value) for value in op.operands]:
        return None
    x, y, c = (b.convert(_no_layout(b, v), e) for v, e in zip(op.operands, elements, strict=True))
    precision = "tf32" if common is TF32 else op.precision if common is F32 else "ieee"
    total = b.convert(b.value(tt.DotOp(x, y, c, precision)), element_of(op.result))
    return to_layout(total, encoding_of(op.result), b)


# ---- tt.dot_scaled ----


class _Side(NamedTuple):
    """One operand of a scaled dot."""

    values: SSAValue
    format: FloatFormat
    scale: SSAValue | None
    k_pack: bool
    is_right: bool

    def axis(self, along_k: bool) -> int:
        return len(shape_of(self.values)) - (2 if self.is_right == along_k else 1)

    @property
    def k(self) -> int:
        return shape_of(self.values)[self.axis(True)] << (self.format is E2M1 and self.k_pack)


def _format_named(op: Operation, name: str) -> FloatFormat:
    if name in ("e2m3", "e3m2"):
        known = "the formats are e2m1, e4m3, e5m2, bf16 and fp16"
        raise error_at(op, UnsupportedError, f"{op.name} does not take {name}", known)
    return SCALED_FORMATS[name]


def _sides(op: tt.DotScaledOp) -> tuple[_Side, _Side]:
    a, b = _format_named(op, op.a_format), _format_named(op, op.b_format)
    return (
        _Side(op.a, a, op.a_scale, op.a_k_pack or a is not E2M1, is_right=False),
        _Side(op.b, b, op.b_scale, op.b_k_pack or b is not E2M1, is_right=True),
    )


def _scaled_engine(op: tt.DotScaledOp, left: _Side, right: _Side) -> Engine | None:
    scales = [side.scale for side in (left, right) if side.scale is not None]
    if shape_of(op.c)[-2] < _SCALED_ROWS or any(
        is_float(scale) or shape_of(scale)[-1] * SCALE_GROUP != left.k for scale in scales
    ):
        return None
    return _engine(op, (left.format, right.format), _format(op.c), left.k, scaled=True)


@_RULES.rule
def fit_scaled_engine(op: tt.DotScaledOp, b: Builder) -> Replacement:
    """The instruction wants both scales, and e2m1 packed along K."""
    left, right = _sides(op)
    is_plain = left.scale is None and right.scale is None and left.format is not E2M1
    if is_plain or engine_of(op) or not _scaled_engine(op, left, right):
        return None
    *batch, rows, columns = shape_of(op.c)

    def scale_of(side: _Side, count: int) -> SSAValue:
        if side.scale is not None:
            return _no_layout(b, side.scale)
        return b.constant(_E8M0_ONE, tensor((*batch, count, side.k // SCALE_GROUP), i8))

    operands = _packed_along_k(b, left), _packed_along_k(b, right), _no_layout(b, op.c)
    scales = scale_of(left, rows), scale_of(right, columns)
    total = b.value(tt.DotScaledOp(operands, scales, (op.a_format, op.b_format)))
    return to_layout(total, encoding_of(op.result), b)


def _swapped(b: Builder, tile: SSAValue) -> SSAValue:
    rank = len(shape_of(tile))
    return b.value(tt.TransOp(tile, [*range(rank - 2), rank - 1, rank - 2]))


def _packed_along_k(b: Builder, side: _Side) -> SSAValue:
    """Transposes each 2x2 square of nibbles, which two neighbouring bytes hold."""
    values = _no_layout(b, side.values)
    if side.k_pack:
        return values
    values = _swapped(b, values) if side.is_right else values
    *batch, pairs, k = shape_of(values)
    even, odd = b.insert(
        tt.SplitOp(b.value(tt.ReshapeOp(values, (*batch, pairs, k // 2, 2))))
    ).results
    first, second = (
        b.or_(b.and_(even, 0xF), b.shl(odd, 4)),
        b.or_(b.shr(even, 4), b.and_(odd, 0xF0)),
    )
    rows = _swapped(b, b.value(tt.JoinOp(first, second)))
    values = b.value(tt.ReshapeOp(rows, (*batch, 2 * pairs, k // 2)))
    return _swapped(b, values) if side.is_right else values


@_RULES.rule
def decompose(op: tt.DotScaledOp, b: Builder) -> Replacement:
    """Upcasts and scales each operand, in a type that holds the products, for a plain dot."""
    if engine_of(op):
        return None
    left, right = sides = _sides(op)
    scaled = [side for side in sides if side.scale is not None]
    common = common_format((left.format, right.format), bool(scaled))
    # A scale with a mantissa lengthens the product, and only e2m1 leaves room for an fp8 one.
    is_long = any(
        s.scale and is_float(s.scale) and (s.format is not E2M1 or bits_of(s.scale) > 8)
        for s in scaled
    )
    if is_long or not _engine(op, (common, common), F32, left.k):
        common = F32
    as_they_are = not scaled and _engine(op, (left.format, right.format), F32, left.k)
    x, y = (_upcast(b, side, _TYPES[side.format if as_they_are else common]) for side in sides)
    total = b.value(tt.DotOp(x, y, _no_layout(b, op.c), "tf32" if common is TF32 else "ieee"))
    return to_layout(total, encoding_of(op.result), b)


@_RULES.rule
def upcast_operand(op: ttig.UpcastMxfpOp, b: Builder) -> Replacement:
    side = _Side(op.source, _format_named(op, op.format), op.scale, True, op.is_right)
    element = element_of(op.result)
    values = _upcast(b, side, element if side.scale is None else f32)
    return to_layout(b.convert(values, element), encoding_of(op.result), b)


def _upcast(b: Builder, side: _Side, element: Attribute) -> SSAValue:
    values, decoded = _no_layout(b, side.values), element if side.scale is None else f32
    if side.format is E2M1:
        values = b.value(ttg.Fp4ToFpOp(values, side.axis(side.k_pack), decoded))
    else:
        values = b.convert(b.cast("bitcast", values, _TYPES[side.format]), decoded)
    if side.scale is None:
        return values
    factors = _factors(b, _no_layout(b, side.scale))
    factors, axis = _swapped(b, factors) if side.is_right else factors, side.axis(True)
    shape = list(shape_of(factors))
    shape.insert(axis + 1, side.k // shape[axis])
    factors = b.value(tt.BroadcastOp(b.value(tt.ExpandDimsOp(factors, axis + 1)), shape))
    scaled = b.mul(values, b.value(tt.ReshapeOp(factors, shape_of(values))))
    if element == bf16 and BF16.holds(side.format) and not is_float(side.scale):
        # A power of two adds no digits, so there is nothing to round above 2**-126.
        upper = b.cast("trunci", b.shr(b.cast("bitcast", scaled, i32), 16), i16)
        return b.cast("bitcast", upper, bf16)
    return b.convert(scaled, element)


def _factors(b: Builder, scale: SSAValue) -> SSAValue:
    """E8M0 is an f32's exponent field, but for 0 (2**-127) and 255 (NaN)."""
    if is_float(scale):
        return b.convert(scale, f32)
    field = b.shl(b.cast("extui", scale, i32), 23)
    power = b.cast("bitcast", b.binary("maxui", field, 1 << 22), f32)
    return b.math("fma", power, 0.0, power)  # makes NaN of infinity, and changes nothing else


class LegalizeDots(TilePass):
    """Widens, splits and decomposes dots into those that the target runs."""

    name = "legalize-dots"
    rules = _RULES
