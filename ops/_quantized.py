"""Quantizing, and products with what it gives. Values and scales always have K last."""

from typing import Any

from ..core.engines import SCALE_GROUP
from ..core.formats import E2M1, E4M3
from ..runtime.arguments.elements import BadArgument
from ..runtime.arguments.pytorch import run_while_tracing
from ..runtime.arguments.readers import element_of
from . import _nibbles as nibbles
from ._kit import INFINITY, Value, libdevice, tl
from ._maps import Row, map_rows
from ._matmul import Block, as_rows, dense, flipped, left, product, right, tiling
from ._operands import FLOATS, Operand, argument_error, array, choice, integer
from ._operator import Operator
from ._plans import Plan
from ._tiles import across, down, load, multiply

_FP8 = {"fp8e4nv": "e4m3", "fp8e5": "e5m2"}
_MX = {"u8": "e2m1", **_FP8}
_E2M1_VALUES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


def _peak(row: Row, *parts: Value) -> Value:
    """The largest magnitude. A NaN counts as infinite."""
    sizes = [tl.where(part == part, tl.abs(part), INFINITY) for part in parts]
    return tl.maximum(row.max(tl.maximum(*sizes) if sizes[1:] else sizes[0]), 0.0)


def _divided(x: Value, scale: Value) -> Value:
    return tl.where(scale > 0, tl.div_rn(x, scale), 0.0)


def _to_int8(row: Row, x: Value) -> Value:
    scale = tl.div_rn(_peak(row, x), 127.0)
    return tl.clamp(libdevice.rint(_divided(x, scale)), -127.0, 127.0), scale


def _to_fp8(row: Row, x: Value) -> Value:
    scale = tl.div_rn(_peak(row, x), E4M3.largest)
    return _divided(x, scale), scale


def _nibbles(low: Value, high: Value) -> Value:
    return low.to(tl.int32) | high.to(tl.int32) << 4


def _to_int4(row: Row, pair: Value, stored: Any) -> Value:
    """The codes are chosen for the scale and the zero as they are stored."""
    even, odd = pair
    least = -row.max(-tl.minimum(even, odd))
    most = row.max(tl.where((even == even) & (odd == odd), tl.maximum(even, odd), INFINITY))
    scale = tl.div_rn(most - least, 15.0).to(stored).to(tl.float32)
    zero = (least + 8 * scale).to(stored).to(tl.float32)
    codes = [tl.clamp(libdevice.rint(_divided(x - zero, scale)) + 8, 0.0, 15.0) for x in pair]
    return _nibbles(*codes), scale, zero


def _microscaled(row: Row, top_exponent: int, *parts: Value) -> tuple[list[Value], Value]:
    """Scales a group's peak into the format's top binade. Gives the parts, and the E8M0 scale."""
    exponent = _peak(row, *parts).to(tl.int32, bitcast=True) >> 23
    scale, is_finite = tl.maximum(exponent - top_exponent, 0), exponent < 255
    inverse = (254 - scale << 23).to(tl.float32, bitcast=True)
    return [tl.where(is_finite, x * inverse, 0.0) for x in parts], tl.where(is_finite, scale, 255)


def _to_mxfp8(row: Row, x: Value) -> Value:
    (x,), scale = _microscaled(row, int(E4M3.largest).bit_length() - 1, x)
    return x, scale


def _to_mxfp4(row: Row, pair: Value) -> Value:
    parts, scale = _microscaled(row, int(E2M1.largest).bit_length() - 1, *pair)
    return _nibbles(*map(_e2m1, parts)), scale


def _e2m1(x: Value) -> Value:
    """Counts the midpoints that the magnitude has passed. A tie goes to the even code."""
    code, size = (x.to(tl.int32, bitcast=True) >> 28) & 8, tl.abs(x)
    for lower in range(7):
        middle = (_E2M1_VALUES[lower] + _E2M1_VALUES[lower + 1]) / 2
        code += (size >= middle if lower % 2 else size > middle).to(tl.int32)
    return code


def _group_size(value: Any, k: int, multiple: int) -> int:
    size = integer("group_size", value, 1)
    if size % multiple or k % size:
        wanted = f"a multiple of {multiple} that divides K = {k}"
        raise argument_error("group_size", f"must be {wanted}, but is {size}")
    return size


@Operator
def _quantize(plan: Plan, x: Any, format: Any, group_size: Any) -> None:
    format = choice("format", format, ("int8", "int4", "fp8", "mxfp8", "mxfp4"))
    x = array("x", x, FLOATS, "NK" if format == "int4" else ("...", "K"))
    *outer, k = x.shape
    if format in ("int8", "fp8") and group_size is None:
        values = plan.result(x.shape, "i8" if format == "int8" else "fp8e4nv")
        outputs = [values, plan.result(outer, "fp32").unsqueezed(-1)]
        return map_rows(plan, _to_int8 if format == "int8" else _to_fp8, [x], outputs)
    if format == "int8":
        choice("group_size", group_size, [None])
    if format.startswith("mx"):
        choice("group_size", group_size, (None, SCALE_GROUP))
        if k % SCALE_GROUP:
            raise argument_error(
                "x", f"must have a last size that {SCALE_GROUP} divides, but has {k}"
            )
    size = _group_size(SCALE_GROUP if group_size is None else group_size, k, 16)
    groups = k // size

    if format.endswith("8"):
        values = plan.result(x.shape, "fp8e4nv").split(-1, groups, size)
        scales = plan.result((*outer, groups), "fp32" if format == "fp8" else "u8")
        formula = _to_fp8 if format == "fp8" else _to_mxfp8
        return map_rows(plan, formula, [x.split(-1, groups, size)], [values, scales.unsqueezed(-1)])
    pairs = x.split(-1, groups, size).paired()
    values = plan.result((*outer, k // 2), "u8").split(-1, groups, size // 2)
    if format == "mxfp4":
        scales = plan.result((*outer, groups), "u8")
        return map_rows(plan, _to_mxfp4, [pairs], [values, scales.unsqueezed(-1)])
    both = plan.result((groups, *outer, 2), x.element).permuted([1, 0, 2])
    outputs = [values, *(both.at(-1, n).unsqueezed(-1) for n in (0, 1))]
    return map_rows(plan, _to_int4, [pairs, tl.dtype(x.element)], outputs)


def quantize(x: Any, format: str, group_size: int | None = None, *, out: Any = None) -> Any:
    """(values, scales) along the last axis, in "int8", "int4", "fp8", "mxfp8" or "mxfp4"."""
    return _quantize(out, x=x, format=format, group_size=group_size)


@Operator
def _linear_int8(plan: Plan, x: Any, w: Any, scales: Any) -> None:
    x = array("x", x, FLOATS, ("...", "K"))
    w = array("w", w, ["i8"], ("N", x.shape[-1])).transposed
    k, n = w.shape
    scales = array("scales", scales, FLOATS, [n])
    x, out = as_rows(x, plan.result((*x.shape[:-1], n), x.element))
    product(
        plan, dense, [x, w], out, k, tiling(plan, x.shape[-2], n, k, w, False), factors=[scales]
    )


def linear_int8(x: Any, w: Any, scales: Any, *, out: Any = None) -> Any:
    """x @ (w * scales[:, None]).T, for int8 w [N, K]."""
    return _linear_int8(out, x=x, w=w, scales=scales)


def _by_run(at: Block, run: int, size: int, *arrays: Value) -> list[Value]:
    """Of arrays [N, groups], the entry for each run of so many weights."""
    outputs = down(at.column, at.tile[1])
    groups = across(at.k // run, at.tile[2] // run) // (size // run)
    inside = (outputs < at.sizes[1]) & (groups < at.sizes[2] // size)
    return [load(each, (*at.batch, outputs, groups), inside).to(tl.float32) for each in arrays]


def _int4_inputs(at: Block, x: Value, scales: Value, zeros: Value, size: int) -> Value:
    run, row = min(size & -size, at.tile[2]), left(x, at).to(tl.float32)
    scale, zero = _by_run(at, run, size, scales, zeros)
    sums = tl.sum(tl.reshape(row, (1, at.tile[2] // run, run)), 2)
    return row, scale, tl.sum((zero - 8 * scale) * sums, 1)


def _int4(
    total: Value, at: Block, x: Value, packed: Value, scales: Value, zeros: Value, size: int
) -> Value:
    _, columns, depth = at.tile
    run = min(size & -size, depth)  # so many neighbours always share a group
    pairs = left(packed, flipped(at), 2).to(tl.int32)
    codes = tl.reshape(tl.join(pairs & 15, pairs >> 4), (columns, depth // run, run))
    scale, zero = (each[:, :, None] for each in _by_run(at, run, size, scales, zeros))
    w = tl.reshape(codes.to(tl.float32) * scale + (zero - 8 * scale), (columns, depth))
    return multiply(left(x, at), tl.trans(w), total)


@Operator
def _linear_int4(plan: Plan, x: Any, packed: Any, scales_and_zeros: Any, group_size: Any) -> None:
    x = array("x", x, FLOATS, ("...", "K"))
    size = _group_size(group_size, k := x.shape[-1], 16)
    packed = array("packed", packed, ["u8"], ("N", k // 2))
    n = packed.shape[0]
    both = array("scales_and_zeros", scales_and_zeros, FLOATS, (k // size, n, 2))
    x, out = as_rows(x, plan.result((*x.shape[:-1], n), x.element))
    groups = [*(both.at(-1, i).transposed for i in (0, 1)), tl.constexpr(size)]
    if nibbles.suits(plan, out, packed):
        sources = [x, *groups]
        return nibbles.multiply_by_words(plan, _int4_inputs, sources, packed, nibbles.UNSIGNED, out)
    tile = tiling(plan, x.shape[-2], n, k, packed.transposed, False)
    return product(plan, _int4, [x, packed, *groups], out, k, tile)


def linear_int4(
    x: Any, packed: Any, scales_and_zeros: Any, group_size: int, *, out: Any = None
) -> Any:
    """x @ w.T with w = (q - 8) * scale + zero.

    `packed` is uint8 [N, K/2] with even k in the low bits, and the scales are [K/group_size, N, 2].
    """
    weights = {"packed": packed, "scales_and_zeros": scales_and_zeros}
    return _linear_int4(out, x=x, **weights, group_size=group_size)


def _fp8(total: Value, at: Block, a: Value, b: Value, wide: Any) -> Value:
    return multiply(left(a, at).to(wide), right(b, at).to(wide), total)


def _fp8_groups(
    total: Value,
    at: Block,
    a: Value,
    b: Value,
    wide: Any,
    scales: Value,
    b_scales: Value,
    size: int,
) -> Value:
    """The slice of K lies within one group."""
    group = at._replace(k=at.k // size * size, tile=(*at.tile[:2], size))
    factor = left(scales, group, size).to(tl.float32) * right(b_scales, group, size).to(tl.float32)
    return total + _fp8(None, at, a, b, wide) * factor


def _mx(total: Value, at: Block, *sources: Value) -> Value:
    a, a_scales, a_format, b, b_scales, b_format = sources
    x, y = left(a, at, 1 + (a_format == "e2m1")), right(b, at, 1 + (b_format == "e2m1"))
    x_scales, y_scales = left(a_scales, at, SCALE_GROUP), left(b_scales, flipped(at), SCALE_GROUP)
    return tl.dot_scaled(x, x_scales, a_format, y, y_scales, b_format, total)


def _e8m0(scale: Value) -> Value:
    """It is an f32's exponent field, but for 0, which is 2^-127, and 255, which is NaN."""
    bits = tl.maximum(scale.to(tl.int32) << 23, 1 << 22)
    return tl.where(scale == 255, float("nan"), bits.to(tl.float32, bitcast=True))


def _mx_inputs(at: Block, a: Value, a_scales: Value, b_scales: Value) -> Value:
    if a.data.dtype.element_ty == tl.uint8:
        pairs = left(a, at, 2).to(tl.int16)
        halves = [nibbles.E2M1.weights(pairs, n) for n in (0, 1)]
        x = tl.join(*(values * (1 / factor) for values, factor in halves))
    else:
        x = left(a, at).to(tl.float32)
    scales = left(a_scales, at, SCALE_GROUP), left(b_scales, flipped(at), SCALE_GROUP)
    return tl.reshape(x, (1, at.tile[2])), _e8m0(scales[0]) * _e8m0(scales[1]), 0.0


@Operator
def _scaled_matmul(plan: Plan, a: Any, a_scales: Any, b: Any, b_scales: Any, element: str) -> None:
    is_mx = array("a_scales", a_scales, ("u8", *FLOATS)).element == "u8"
    a, b = array("a", a, _MX if is_mx else _FP8, "MK"), array("b", b, _MX if is_mx else _FP8, "NK")
    m, k = a.shape[0], a.shape[1] * _per_byte(a)
    n = array("b", b, [b.element], ("N", k // _per_byte(b))).shape[0]
    out, tile = plan.result((m, n), element), tiling(plan, m, n, k, b.transposed, False)
    if is_mx:
        if k % SCALE_GROUP:
            raise argument_error(
                "a", f"must hold a multiple of {SCALE_GROUP} values in a row, not {k}"
            )
        a_scales = array("a_scales", a_scales, ["u8"], (m, k // SCALE_GROUP))
        b_scales = array("b_scales", b_scales, ["u8"], (n, k // SCALE_GROUP))
        if b.element == "u8" and nibbles.suits(plan, out, b):
            sources = [a, a_scales, b_scales]
            return nibbles.multiply_by_words(plan, _mx_inputs, sources, b, nibbles.E2M1, out)
        sources = [a, a_scales, _MX[a.element], b.transposed, b_scales, _MX[b.element]]
        return product(plan, _mx, sources, out, k, tile._replace(depth=max(tile.depth, 64)))

    a_scales = array("a_scales", a_scales, FLOATS, [m], (m, "groups"))
    b_scales = array("b_scales", b_scales, FLOATS, (n, *a_scales.shape[1:]))
    sources = [a, b.transposed, tl.float16 if plan.on_gpu else tl.float32]  # both are exact
    if a_scales.rank == 1:
        factors = [a_scales.unsqueezed(1), b_scales]
        return product(plan, _fp8, sources, out, k, tile, factors=factors)
    groups = a_scales.shape[1]
    if k and (not groups or k % (16 * groups)):
        raise argument_error(
            "a_scales", f"must split K = {k} into equal groups of a multiple of 16"
        )
    size = k // groups if k else 16
    sources += [a_scales, b_scales.transposed, tl.constexpr(size)]
    tile = tile._replace(depth=min(tile.depth, size & -size), tail=0)
    return product(plan, _fp8_groups, sources, out, k, tile)


def _per_byte(values: Operand) -> int:
    return 2 if values.element == "u8" else 1


@run_while_tracing
def _element_or_repr(dtype: Any) -> str:
    try:
        return element_of(dtype)
    except BadArgument:
        return repr(dtype)


def scaled_matmul(
    a: Any, a_scales: Any, b: Any, b_scales: Any, dtype: Any = None, *, out: Any = None
) -> Any:
    """a @ b.T for [M, K] and [N, K] as `quantize` gives them. The arrays' types tell the formats.

    The result has `dtype`, or else that of `out`, or else f32.
    """
    element = _element_or_repr(getattr(out, "dtype", "float32") if dtype is None else dtype)
    element = choice("out" if dtype is None else "dtype", element, FLOATS)
    return _scaled_matmul(out, a=a, a_scales=a_scales, b=b, b_scales=b_scales, element=element)
