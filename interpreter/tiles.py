"""The meaning of the ops that compute a tile from tiles: shapes, dots and the like."""

# A lambda of any arity cannot declare that its operands are `Array`s.
# pyright: reportUnknownLambdaType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportUnknownMemberType=false

from collections.abc import Sequence
from functools import singledispatch

import numpy as np
from xdsl.ir import Operation, SSAValue

from ..core import formats
from ..core.errors import UnsupportedError
from ..core.libdevice import find_function
from ..dialects import arith, cf, tt, ttg, ttig, xe
from ..dialects.locations import error_at
from ..dialects.types import bits_of, format_of, length_of, shape_of
from . import elementwise
from .elementwise import Function
from .faults import Fault, first_index
from .values import Array, dtype_of, from_bits, narrow, signed, unsigned, widen, wrapped


@singledispatch
def function_of(op: Operation) -> Function:
    """What the op computes from its operands. Pointers are their addresses."""
    raise error_at(op, UnsupportedError, f"the interpreter cannot run {op.name}")


function_of.register(arith.ElementwiseOp, elementwise.function_of)


@function_of.register
def library_call(op: tt.ExternElementwiseOp) -> Function:
    if (function := find_function(op.symbol)) is None:
        raise error_at(op, UnsupportedError, f"the device library has no function {op.symbol!r}")
    dtype = dtype_of(op.result)
    return lambda *xs: function.evaluate(*xs).astype(dtype)


@function_of.register
def constant(op: arith.ConstantOp | cf.PoisonOp | tt.MakeRangeOp) -> Function:
    if isinstance(op, tt.MakeRangeOp):
        value = np.arange(op.start, op.end, dtype=np.int32)
    else:
        value = from_bits(op.bits if isinstance(op, arith.ConstantOp) else (0,), op.result)
        value = np.broadcast_to(value, shape) if (shape := shape_of(op.result)) else value
    return lambda: value


# ---- Shapes ----


@function_of.register
def broadcast(op: tt.SplatOp | tt.BroadcastOp) -> Function:
    shape = shape_of(op.result)
    return lambda x: np.broadcast_to(x, shape)


@function_of.register
def reshape(op: tt.ReshapeOp | tt.ExpandDimsOp | tt.UnsplatOp | ttg.ConvertLayoutOp) -> Function:
    shape = shape_of(op.result)
    return lambda x: x.reshape(shape)


@function_of.register
def transpose(op: tt.TransOp) -> Function:
    order = op.order
    return lambda x: x.transpose(order)


@function_of.register
def join(op: tt.JoinOp) -> Function:
    return lambda x, y: np.stack([x, y], axis=-1)


@function_of.register
def split(op: tt.SplitOp) -> Function:
    return lambda x: (x[..., 0], x[..., 1])


@function_of.register
def concatenate(op: tt.CatOp) -> Function:
    return lambda x, y: np.concatenate([x, y])


def checked_indices(indices: Array, size: int) -> Array:
    if (outside := (indices < 0) | (indices >= size)).any():
        at = first_index(outside)
        raise Fault(f"gathers element {indices[at]} from a dimension of size {size}", at)
    return indices


@function_of.register
def gather(op: tt.GatherOp | ttg.LocalGatherOp) -> Function:
    axis = op.axis
    return lambda x, at, *_: np.take_along_axis(x, checked_indices(at, x.shape[axis]), axis)


@function_of.register
def permute_xor(op: xe.PermuteXorOp) -> Function:
    order = np.arange(length_of(op.result)).reshape(shape_of(op.result)) ^ op.mask
    return lambda x: x.ravel()[order]


@function_of.register
def histogram(op: tt.HistogramOp) -> Function:
    bins = length_of(op.result)

    def count(x: Array, mask: Array = True) -> Array:
        x = unsigned(x).astype(np.uint64)
        return np.bincount(x[mask & (x < bins)].astype(np.intp), minlength=bins).astype(np.int32)

    return count


# ---- Dots: exact products, summed in f64 and rounded once ----


def _exact(x: Array, value: SSAValue) -> Array:
    fmt = format_of(value)
    return (widen(x, fmt) if fmt else x).astype(np.float64)


@function_of.register
def dot(op: tt.DotOp) -> Function:
    if fmt := format_of(op.result):
        return lambda a, b, c: narrow(_exact(a, op.a) @ _exact(b, op.b) + _exact(c, op.c), fmt)
    read_a, read_b = (unsigned if flag else signed for flag in (op.a_unsigned, op.b_unsigned))
    # Sums of bytes' products are exact in f64, for which NumPy has a fast product.
    wide = np.float64 if max(bits_of(op.a), bits_of(op.b)) <= 8 else np.int64
    return lambda a, b, c: wrapped(
        (read_a(a).astype(wide) @ read_b(b).astype(wide)).astype(np.int64) + c, c.dtype
    )


def _decoded(x: Array, name: str, packed_axis: int) -> Array:
    fmt, bits = formats.SCALED_FORMATS[name], unsigned(x)
    if fmt.bits == 4:
        pairs = np.stack([bits & 15, bits >> 4], axis=packed_axis % x.ndim + 1)
        shape = list(x.shape)
        shape[packed_axis] *= 2
        bits = pairs.reshape(shape)
    return fmt.decode(bits & (1 << fmt.bits) - 1)


def _scaled(x: Array, scale: Array, value: SSAValue) -> Array:
    """K is the last dimension of both."""
    if format_of(value):
        factors = _exact(scale, value)
    else:
        exponents = unsigned(scale).astype(np.int32)
        factors = np.where(exponents == 255, np.nan, np.ldexp(1.0, exponents - 127))
    return x * np.repeat(factors, x.shape[-1] // scale.shape[-1], axis=-1)


@function_of.register
def scaled_dot(op: tt.DotScaledOp) -> Function:
    fmt = format_of(op.result) or formats.F32

    def multiply(a: Array, b: Array, c: Array, *scales: Array) -> Array:
        a = _decoded(a, op.a_format, -1 if op.a_k_pack else -2)
        b = _decoded(b.swapaxes(-1, -2), op.b_format, -1 if op.b_k_pack else -2)
        a = a if op.a_scale is None else _scaled(a, scales[0], op.a_scale)
        b = b if op.b_scale is None else _scaled(b, scales[-1], op.b_scale)
        return narrow(a @ b.swapaxes(-1, -2) + _exact(c, op.c), fmt)

    return multiply


@function_of.register
def unpack_fp4(op: ttg.Fp4ToFpOp) -> Function:
    fmt = format_of(op.result) or formats.F32
    return lambda x: narrow(_decoded(x, "e2m1", op.axis), fmt)


@function_of.register
def upcast_mxfp(op: ttig.UpcastMxfpOp) -> Function:
    fmt = format_of(op.result) or formats.BF16
    k: Sequence[int] = (-1, -2 if op.is_right else -1)
    return lambda x, scale: narrow(
        _scaled(_decoded(x.swapaxes(*k), op.format, -1), scale, op.scale).swapaxes(*k), fmt
    )
