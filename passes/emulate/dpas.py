"""DPAS in software: D = A B + C, with one lane for each column.

Register m of lane n holds element (m, n) of C and D. Lane n holds column n of B as 256 bits, the
lowest k first. A row of A is 256 bits too, dealt evenly to the lanes in register m; but 32-bit
elements fill only eight lanes, so two rows share a register.
"""

from xdsl.ir import SSAValue

from ...core.targets import Feature
from ...dialects import types, xe
from ...dialects.builder import Builder, Values
from ...dialects.types import element_of, f32, f64, i8, i32, i64, integer, length_of, vector
from .library import Library

_ROW_BITS = 256
_SCALE_GROUP = 32
#: Each format's width, the family within which A and B may mix, and the feature that brings it.
_FORMATS = {
    "f16": (16, "f16", Feature.DPAS),
    "bf16": (16, "bf16", Feature.DPAS),
    "tf32": (32, "tf32", Feature.DPAS_TF32),
    "s8": (8, "integer", Feature.DPAS),
    "u8": (8, "integer", Feature.DPAS),
    "e4m3": (8, "fp8", Feature.DPAS_FP8),
    "e5m2": (8, "fp8", Feature.DPAS_FP8),
    "e2m1": (4, "fp4", Feature.DPAS_FP8),
}
_FLOATS = {"f16": types.f16, "bf16": types.bf16, "e4m3": types.e4m3, "e5m2": types.e5m2}


def emulate_dpas(op: xe.DpasOp, b: Builder, library: Library) -> Values:
    _check_shape(op, library)
    report = library.report(b, "DPAS", {})

    def body(b: Builder, status: SSAValue, first: SSAValue, *operands: SSAValue) -> Values:
        library.check(b, "check_warp", [status, first], [], {})
        return [_multiply(op, b, library.lanes, *operands)]

    name = f"dpas.{op.a_format}.{op.b_format}.{length_of(op.c)}x{element_of(op.c)}"
    return library.call(b, name + ".scaled" * bool(op.scales), [*report, *op.operands], body)


def _check_shape(op: xe.DpasOp, library: Library) -> None:
    (bits, family, feature), lanes, rows = _FORMATS[op.a_format], library.lanes, length_of(op.c)
    operands = ", ".join(str(value.type) for value in op.operands)
    what = f"{op.a_format} x {op.b_format} DPAS on {lanes} lanes that takes ({operands})"
    library.require(op, Feature.DPAS_SCALED if op.scales else feature, what)
    a = vector(-(-rows // 2), f32) if bits == 32 else vector(rows, integer(_ROW_BITS // lanes))
    sums = [i32] if family == "integer" else [f32]
    sums += [_FLOATS[family]] if bits == 16 and lanes == 16 and not op.scales else []
    scales = [vector(max(_ROW_BITS // bits // _SCALE_GROUP, 1), i8)] * 2
    can_scale = rows == 8 and family not in ("integer", "tf32")
    if not (
        lanes == library.target.lanes
        and rows in (1, 2, 4, 8)
        and family == _FORMATS[op.b_format][1]
        and (op.a.type, op.b.type) == (a, vector(8, f32 if bits == 32 else i32))
        and element_of(op.c) in sums
        and (not op.scales or (can_scale and [scale.type for scale in op.scales] == scales))
    ):
        raise library.unsupported(op, what)


def _multiply(
    op: xe.DpasOp,
    b: Builder,
    lanes: int,
    a: SSAValue,
    column: SSAValue,
    c: SSAValue,
    *scales: SSAValue,
) -> SSAValue:
    bits, rows, result = _FORMATS[op.a_format][0], length_of(c), element_of(c)
    share = max(bits, _ROW_BITS // lanes)  # the bits of a row that one lane holds
    # Two scales together reach far beyond the range of f32.
    working = f64 if scales else i32 if result == i32 else f32
    a = b.cast("bitcast", a, i32) if bits == 32 else b.resize(a, i32, False)
    column = b.cast("bitcast", column, i32)

    def from_lane(value: SSAValue, lane: SSAValue) -> SSAValue:
        return b.value(xe.ShuffleOp(value, lane))

    def step(k: SSAValue, total: SSAValue) -> Values:
        start = b.mul(k, bits)
        owner = b.binary("divui", start, share)
        words = from_lane(a, owner)
        if bits == 32:
            odd_rows, half = from_lane(a, b.add(owner, 8)), length_of(a)
            words = b.pick([words, odd_rows], [m // 2 + m % 2 * half for m in range(rows)])
        word = b.value(xe.ExtractOp(column, b.shr(start, 5)))
        left = _decode(b, b.shr(words, b.and_(start, share - 1)), op.a_format)
        right = _decode(b, b.shr(word, b.and_(start, 31)), op.b_format)
        if scales:
            group = b.binary("divui", k, _SCALE_GROUP)
            of_row, of_column = (_scale(b, b.value(xe.ExtractOp(s, group))) for s in scales)
            of_rows = b.concat([from_lane(of_row, b.constant(m)) for m in range(rows)])
            left, right = (
                b.mul(b.convert(left, f64), of_rows),
                b.mul(b.convert(right, f64), of_column),
            )
        return [b.add(total, b.mul(left, right))]

    start = c if result == i32 else b.convert(c, working)
    (total,) = b.loop(0, _ROW_BITS // bits, 1, [start], step, unroll=False)  # for a quick build
    return total if result == i32 else b.convert(total, result)


def _decode(b: Builder, words: SSAValue, name: str) -> SSAValue:
    """The number in the low bits of each word, as i32 or f32."""
    if name == "tf32":
        return b.cast("bitcast", b.and_(words, -1 << 13), f32)
    if name == "bf16":
        return b.cast("bitcast", b.shl(words, 16), f32)
    low = b.resize(words, integer(max(_FORMATS[name][0], 8)))
    if name in ("s8", "u8"):
        return b.resize(low, i32, name == "s8")
    if name == "e2m1":
        pairs = b.value(xe.UnpackFp4Op(low, types.f16))
        return b.convert(b.pick(pairs, range(0, length_of(pairs), 2)), f32)
    return b.convert(b.cast("bitcast", low, _FLOATS[name]), f32)


def _scale(b: Builder, byte: SSAValue) -> SSAValue:
    """E8M0 as f64: two to the power of the byte less 127, but NaN for 255."""
    exponent = b.resize(byte, i64, False)
    power = b.cast("bitcast", b.shl(b.add(exponent, 1023 - 127), 52), f64)
    return b.select(b.compare("eq", exponent, 255), float("nan"), power)
