"""Matrix products."""

from __future__ import annotations

import os
from math import prod
from typing import Any

from ..core import dtypes
from ..core.dtypes import dtype
from ..core.formats import SCALED_FORMATS
from . import ir
from .context import builtin, callee, needs, one_of, warn
from .reads import setting
from .shapes import reshape, zeros
from .tensors import Shape, cast, checked_dtype, describe, emit, static, tensor, to_tensor

_PRECISIONS = ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6")
#: For each format of `dot_scaled`, the dtype that holds it. Integers of that width do too.
_CONTAINERS = {"e2m1": dtypes.uint8} | {
    name: dtypes.SCALARS[fmt.triton] for name, fmt in SCALED_FORMATS.items() if fmt.triton
}


def _matrices(a: Any, b: Any) -> tuple[tensor, tensor]:
    a, b = to_tensor(a), to_tensor(b)
    if min(len(a.shape), len(b.shape)) < 2 or a.shape[:-2] != b.shape[:-2]:
        raise needs("two matrices, or two batches of one size", f"got {a} and {b}")
    return a, b


def _batched(x: tensor) -> Any:
    """The IR has at most one batch dimension."""
    return (reshape(x, prod(x.shape[:-2]), *x.shape[-2:]) if len(x.shape) > 3 else x).handle


def _accumulator(acc: Any, shape: Shape, element: dtype) -> tensor:
    if acc is None:
        return zeros(shape, element)
    if (acc := to_tensor(acc)).shape != shape:
        raise needs(f"`acc` of shape {list(shape)}", f"got {describe(acc)}")
    if acc.dtype.is_ptr() or acc.dtype.is_int() != element.is_int():
        raise needs(f"`acc` of a type like {element}", f"got {describe(acc)}")
    return cast(acc, element)


def _precision(input_precision: Any, allow_tf32: Any) -> str:
    if input_precision is None:
        usual = "tf32" if allow_tf32 is None or static(allow_tf32) else "ieee"
        input_precision = setting(os.getenv, "TRITON_F32_DEFAULT") or usual
    elif allow_tf32 is not None:
        raise needs("either `input_precision` or `allow_tf32`", "got both")
    return one_of(str(input_precision).lower(), _PRECISIONS, "input_precision")


@builtin
def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: Any = None,
    allow_tf32: Any = None,
    max_num_imprecise_acc: Any = None,
    out_dtype: Any = None,
) -> tensor:
    """`input @ other + acc`. Sums are in f32, i32 or f64, unless `acc` or `out_dtype` asks for
    the 16-bit type of the operands."""
    a, b = _matrices(input, other)
    if dtypes.float8e4b15 in (a.dtype, b.dtype) and a.dtype.is_fp8() and b.dtype.is_fp8():
        a, b = cast(a, dtypes.float16), cast(b, dtypes.float16)
    if a.shape[-1] != b.shape[-2]:
        raise needs("as many columns on the left as rows on the right", f"got {a} and {b}")
    in_bytes = {a.dtype, b.dtype} <= {dtypes.int8, dtypes.uint8}
    in_fp8 = a.dtype.is_fp8() and b.dtype.is_fp8()
    if not in_bytes and not in_fp8 and not (a.dtype == b.dtype and a.dtype.is_floating()):
        wanted = "floats of one type, two fp8 types, or 8-bit integers"
        raise needs(wanted, f"got {a.dtype} and {b.dtype}", "convert an operand with .to()")
    precision = _precision(input_precision, allow_tf32)

    wide = dtypes.int32 if in_bytes else a.dtype if a.dtype == dtypes.float64 else dtypes.float32
    asked = None if out_dtype is None else checked_dtype(out_dtype)
    if acc is not None:
        result = to_tensor(acc).dtype
        if asked not in (None, result, dtypes.float32):
            raise needs(f"`acc` of its `out_dtype`, {asked}", f"got {describe(acc)}")
    elif asked is None or in_bytes or asked == dtypes.float32:
        result = wide
    elif not asked.is_standard_floating():
        raise needs("an `out_dtype` of fp16, bf16, fp32 or fp64", f"got {asked}")
    else:
        result = wide if asked == dtypes.float16 and not in_fp8 and a.dtype != asked else asked
    summed = result if result == (dtypes.float16 if in_fp8 else a.dtype) and not in_bytes else wide

    c = _accumulator(acc, (*a.shape[:-1], b.shape[-1]), summed)
    op = ir.tt.DotOp(
        _batched(a),
        _batched(b),
        _batched(c),
        precision if a.dtype == dtypes.float32 else "ieee",
        (a.dtype == dtypes.uint8, b.dtype == dtypes.uint8),
    )
    return cast(reshape(emit(op, summed), c.shape), result)


def _unpacked(x: tensor, side: str, format: Any, k_pack: bool) -> tuple[tensor, int, int]:
    """An operand in the dtype of its format, its number of rows or columns, and its K."""
    container = _CONTAINERS[one_of(format, _CONTAINERS, f"{side}_format")]
    bits = container.primitive_bitwidth
    if x.dtype != container and not (x.dtype.is_int() and x.dtype.int_bitwidth == bits):
        options = dict.fromkeys([str(container), f"uint{bits}"])
        raise needs(f"`{side}` in {' or '.join(options)} for {format!r}", f"got {x.dtype}")
    if not k_pack and format != "e2m1":
        raise needs(f"the format 'e2m1' for `{side}_k_pack=False`", f"got {format!r}")
    outer, k = x.shape[-2:] if side == "lhs" else x.shape[:-3:-1]
    if format == "e2m1":
        outer, k = (outer, 2 * k) if k_pack else (2 * outer, k)
    return cast(x, container, bitcast=True), outer, k


def _scale(scale: Any, side: str, rows: Shape, k: int) -> Any:
    if scale is None:
        return None
    scale = to_tensor(scale)
    if scale.dtype not in (dtypes.uint8, dtypes.int8, dtypes.float8e4nv):
        wanted = f"`{side}_scale` as E8M0 bytes in uint8, or in fp8e4nv"
        raise needs(wanted, f"got {describe(scale)}")
    usual, other = (16, 32) if scale.dtype.is_fp8() else (32, 16)
    if scale.shape not in ((*rows, k // usual), (*rows, k // other)):
        if k < usual:
            raise needs(f"K of at least {usual}, the size of a scale's group", f"K is {k}")
        note = f"there is a scale for each {usual} or {other} values along K, its last axis"
        wanted = f"`{side}_scale` of shape {[*rows, k // usual]}"
        raise needs(wanted, f"got {list(scale.shape)}", note)
    return _batched(scale)


@builtin
def dot_scaled(
    lhs: Any,
    lhs_scale: Any,
    lhs_format: Any,
    rhs: Any,
    rhs_scale: Any,
    rhs_format: Any,
    acc: Any = None,
    fast_math: Any = False,
    lhs_k_pack: Any = True,
    rhs_k_pack: Any = True,
    out_dtype: Any = dtypes.float32,
) -> tensor:
    """A product of microscaled matrices, summed in f32. The scales are [M, K/32] and [N, K/32],
    or have K/16 columns.

    An e2m1 byte holds two values, the first in its low bits: along K, or with `k_pack=False`
    along M or N.
    """
    a, b = _matrices(lhs, rhs)
    packs = bool(static(lhs_k_pack)), bool(static(rhs_k_pack))
    a, m, k = _unpacked(a, "lhs", lhs_format, packs[0])
    b, n, other_k = _unpacked(b, "rhs", rhs_format, packs[1])
    if k != other_k:
        found = f"{a} as {lhs_format!r} has K = {k} and {b} as {rhs_format!r} has K = {other_k}"
        notes = ["an e2m1 byte holds two values"] * ("e2m1" in (lhs_format, rhs_format))
        raise needs("one K on both sides", found, *notes)
    if checked_dtype(out_dtype) != dtypes.float32:
        raise needs("an `out_dtype` of fp32", f"got {out_dtype}")
    if acc is not None and to_tensor(acc).dtype != dtypes.float32:
        raise needs("`acc` in fp32", f"got {describe(acc)}")
    scales = [each for each in (lhs_scale, rhs_scale) if isinstance(each, tensor)]
    batch = a.shape[:-2]
    c = _accumulator(acc, (*batch, m, n), dtypes.float32)
    op = ir.tt.DotScaledOp(
        (_batched(a), _batched(b), _batched(c)),
        (_scale(lhs_scale, "lhs", (*batch, m), k), _scale(rhs_scale, "rhs", (*batch, n), k)),
        (lhs_format, rhs_format),
        packs,
        bool(static(fast_math)),
    )
    if len(groups := {k // scale.shape[-1] for scale in scales}) > 1:
        warn(
            f"the scales of {callee()} are for groups of {min(groups)} and of {max(groups)} values"
        )
    return reshape(emit(op, dtypes.float32), c.shape)
