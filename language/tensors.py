"""Run-time values, and the rules that all builtins share: constants, casts and broadcasting."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import TYPE_CHECKING, Any, TypeVar

from ..core import dtypes, formats, limits
from ..core.dtypes import block_type, dtype, pointer_type, tensor_descriptor_type
from . import fp8e4b15, ir
from .constants import plain
from .context import builder, builtin, error, needs, one_of, unsupported

if TYPE_CHECKING:
    from xdsl.ir import Attribute, SSAValue

    from ..dialects.base import Op

F = TypeVar("F", bound=Callable[..., Any])
Shape = tuple[int, ...]
Number = bool | int | float


class tensor:
    """A tile or a scalar that exists at run time. `operators` and `@method` add its methods."""

    def __init__(self, handle: SSAValue, type: dtype) -> None:
        self.handle = handle
        self.dtype: dtype = type.scalar
        self.shape: Shape = ir.types.shape_of(handle)

    @property
    def type(self) -> dtype:
        return block_type(self.dtype, self.shape) if self.shape else self.dtype

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @builtin
    def to(self, dtype: Any, fp_downcast_rounding: Any = None, bitcast: Any = False) -> tensor:
        return cast(self, dtype, fp_downcast_rounding, bitcast)

    def __repr__(self) -> str:
        return str(self.type)

    def __bool__(self) -> bool:
        return bool(static(self))

    def __index__(self) -> int:
        return integer(self, "an index")

    def __int__(self) -> int:
        return int(static(self, note=CONVERSION_NOTE))

    def __float__(self) -> float:
        return float(static(self, note=CONVERSION_NOTE))

    def __iter__(self) -> Any:
        note = "tl.sum and tl.max reduce a tile, tl.split unpacks one, and range(n) counts to n"
        raise error(f"a tensor ({self}) cannot be unpacked or looped over", note)

    if TYPE_CHECKING:

        def _binary(self, other: Any) -> tensor: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __mod__ = _binary
        __truediv__ = __rtruediv__ = __floordiv__ = __lshift__ = __rshift__ = _binary
        __rlshift__ = __and__ = __or__ = __xor__ = __lt__ = __le__ = __gt__ = __ge__ = _binary

        def __neg__(self) -> tensor: ...
        def __invert__(self) -> tensor: ...


def method(function: F) -> F:
    """Makes a builtin a method of tensors too."""
    setattr(tensor, function.__name__, function := builtin(function))
    return function


def emit(op: Op, result: dtype) -> tensor:
    return tensor(builder().value(op), result)


def describe(value: Any) -> str:
    """A value, as an error speaks of it."""
    if isinstance(value, tensor):
        return f"a tile of {value}" if value.shape else f"a run-time {value}"
    return f"the dtype {value}" if isinstance(value, dtype) else f"{value!r:.80}"


@cache
def ir_type(source: dtype) -> Attribute:
    types = ir.types
    match source:
        case pointer_type():
            return types.PointerType(ir_type(source.element_ty))
        case block_type():
            return types.tensor(source.shape, ir_type(source.element_ty))
        case tensor_descriptor_type(block_type=block):
            element = ir_type(block.element_ty)
            if block.element_ty.is_int_unsigned():
                from xdsl.dialects.builtin import IntegerType, Signedness

                element = IntegerType(block.element_ty.int_bitwidth, Signedness.UNSIGNED)
            return types.DescriptorType(types.tensor(block.shape, element))
        case _ if source.is_int() or source == dtypes.float8e4b15:
            return types.integer(source.primitive_bitwidth)
        case _ if source.format is not None and source.format in types.FLOAT_TYPES:
            return types.FLOAT_TYPES[source.format]
        case _:
            raise unsupported(f"values of tl.{source.codegen_name()} are not supported")


# ---- Compile-time arguments ----


def known(value: Any) -> Any:
    """The number in a scalar that is a constant, as after `n = 4`. All else is left as it is."""
    if not isinstance(value, tensor):
        return plain(value)
    if value.shape or (bits := ir.arith.constant_bits(value.handle)) is None:
        return value
    if value.dtype.format:
        return float(value.dtype.format.decode(bits))
    if value.dtype.is_int_signed():
        return ir.arith.signed(bits, value.dtype.int_bitwidth)
    return bool(bits) if value.dtype.is_bool() else bits


_CONSTEXPR_NOTE = "a kernel's parameter is a constant if it is annotated `: tl.constexpr`"

CONVERSION_NOTE = "a tensor is converted with .to(tl.float32) and the like"


def static(value: Any, what: str = "a value", note: str = _CONSTEXPR_NOTE) -> Any:
    if isinstance(value := known(value), tensor):
        raise needs(f"{what} known at compile time", f"got {describe(value)}", note)
    return value


def integer(value: Any, what: str) -> int:
    if not isinstance(value := static(value, what), int):
        raise needs(f"{what} that is an integer", f"got {describe(value)}")
    return int(value)


def items(value: Any) -> tuple[Any, ...]:
    """The items of a tuple, or a lone value as one item."""
    value = plain(value)
    return (*value,) if isinstance(value, tuple) else (value,)  # pyright: ignore[reportUnknownVariableType]


def checked_dtype(value: Any) -> dtype:
    if not isinstance(value := plain(value), dtype):
        raise needs("a dtype, such as tl.float32", f"got {describe(value)}")
    return value.scalar


def checked_shape(sizes: Any) -> Shape:
    shape = tuple([integer(size, "a size") for size in items(sizes)])
    for size in shape:
        if size < 1 or size & (size - 1):
            notes = [f"round up to {1 << size.bit_length()} and mask the rest"] * (size > 0)
            raise needs("sizes that are powers of two", f"the shape is {list(shape)}", *notes)
    if math.prod(shape) > limits.MAX_TILE_ELEMENTS:
        wanted = f"a tile of at most {limits.MAX_TILE_ELEMENTS} elements"
        raise needs(wanted, f"{list(shape)} has {math.prod(shape)}", "loop over smaller tiles")
    return shape


def checked_axis(axis: Any, rank: int) -> int:
    if not -rank <= (axis := integer(axis, "an axis")) < rank:
        wanted = f"an axis from {-rank} to {rank - 1}" if rank else "a tile"
        raise needs(wanted, f"got {axis if rank else 'a scalar'}")
    return axis % rank


# ---- Numbers as tensors ----


def operand(value: Any) -> tensor | Number:
    if not isinstance(value, tensor) and not isinstance(value := plain(value), Number):
        raise needs("a tensor or a number", f"got {describe(value)}")
    return value


def dtype_of(value: tensor | Number) -> dtype:
    """For a number, the first type that holds it."""
    if isinstance(value, tensor):
        return value.dtype
    if isinstance(value, bool):
        return dtypes.int1
    if isinstance(value, float):
        unusual = 0 < abs(value) < 2.0**-126 or formats.F32.largest < abs(value) < math.inf
        return dtypes.float64 if unusual else dtypes.float32
    for each in (dtypes.int32, dtypes.uint32, dtypes.int64, dtypes.uint64):
        if holds(each, value):
            return each
    raise error(f"an integer of {value.bit_length()} bits fits no dtype")


def holds(target: dtype, number: Number) -> bool:
    return target.get_int_min_value() <= number <= target.get_int_max_value()


def constant(number: Number, target: dtype, shape: Shape = ()) -> tensor:
    if target.is_bool():
        number = bool(number)
    elif target.is_int() and isinstance(number, float):
        low, high = target.get_int_min_value(), target.get_int_max_value()
        number = 0 if math.isnan(number) else int(min(max(number, low), high))
    elif target == dtypes.float8e4b15 and target.format:
        size = math.copysign(min(fp8e4b15.LARGEST, abs(number)), number)
        number = int(target.format.encode(size))
    elif not target.is_int() and not target.is_floating():
        return broadcast_one(cast(to_tensor(number), target), shape)
    return tensor(builder().constant(number, ir.types.tensor(shape, ir_type(target))), target)


@builtin
def to_tensor(x: Any) -> tensor:
    x = operand(x)
    return x if isinstance(x, tensor) else constant(x, dtype_of(x))


def is_block_pointer(value: tensor) -> bool:
    return isinstance(value.dtype, pointer_type) and value.dtype.element_ty.is_block()


# ---- Casts ----


@method
def cast(input: Any, dtype: Any, fp_downcast_rounding: Any = None, bitcast: Any = False) -> tensor:
    """Converts values, or with `bitcast` reads their bits as another type of the same width."""
    target, x = checked_dtype(dtype), operand(input)
    if fp_downcast_rounding is not None:
        one_of(fp_downcast_rounding, ("rtne", "rtz"), "fp_downcast_rounding")
    elif not isinstance(x, tensor) and not bitcast and not target.is_ptr():
        return constant(x, target)
    x = to_tensor(x)
    source, element, b = x.dtype, ir_type(target), builder()
    if source == target:
        return x
    if source.is_ptr() or target.is_ptr():
        return _cast_pointer(x, target)
    if bitcast:
        if source.primitive_bitwidth != target.primitive_bitwidth:
            raise needs("types of one width for a bitcast", f"got {source} and {target}")
        return tensor(b.cast("bitcast", x.handle, element), target)
    if fp_downcast_rounding is not None:
        narrows = source.primitive_bitwidth > target.primitive_bitwidth
        if not (source.is_floating() and target.is_floating() and narrows):
            wanted = "a cast to a narrower float for `fp_downcast_rounding`"
            raise needs(wanted, f"this one is from {source} to {target}")
    if source == dtypes.float8e4b15:
        return cast(tensor(fp8e4b15.to_f16(x.handle), dtypes.float16), target)
    if target == dtypes.float8e4b15:
        wide = x if source == dtypes.float64 else cast(x, dtypes.float32)
        return tensor(fp8e4b15.from_float(wide.handle, fp_downcast_rounding == "rtz"), target)
    if fp_downcast_rounding == "rtz":
        return emit(ir.tt.FpToFpOp(x.handle, element, "rtz"), target)
    if source.is_floating() and target.is_floating():
        return tensor(b.convert(x.handle, element), target)
    if source.is_floating() and source.primitive_bitwidth < 32:
        return cast(cast(x, dtypes.float32), target)
    if target.is_fp8():
        # An integer that f32 rounds is far beyond where fp8 saturates, so this rounds once.
        return cast(cast(x, dtypes.float32), target)
    if target.is_bool():
        return tensor(b.compare("une" if source.is_floating() else "ne", x.handle, 0), target)
    if source.is_floating():
        name = "fptosi" if target.is_int_signed() else "fptoui"
    elif target.is_floating():
        name = "sitofp" if source.is_int_signed() else "uitofp"
    else:
        return tensor(b.resize(x.handle, element, source.is_int_signed()), target)
    return tensor(b.cast(name, x.handle, element), target)


def _cast_pointer(x: tensor, target: dtype) -> tensor:
    element = ir_type(target)
    if is_block_pointer(x):
        raise needs("a number or a plain pointer", "got a block pointer")
    if x.dtype.is_ptr() and target.is_ptr():
        same = element == ir_type(x.dtype)
        return (
            tensor(x.handle, target) if same else emit(ir.tt.BitcastOp(x.handle, element), target)
        )
    if x.dtype.is_int():
        return emit(ir.tt.IntToPtrOp(cast(x, dtypes.int64).handle, element), target)
    if target.is_int() and target.int_bitwidth in (1, 64):
        return cast(emit(ir.tt.PtrToIntOp(x.handle, ir.types.i64), dtypes.int64), target)
    notes = ["a pointer's elements have the type .dtype.element_ty"] * target.is_ptr()
    wanted = "a 64-bit integer to convert a pointer to or from"
    raise needs(wanted, f"got {x.dtype} and {target}", *notes)


def _wider(a: dtype, b: dtype) -> dtype:
    """The type in which two tensors are combined."""
    if a == b:
        return a
    if a.is_int() and b.is_int():
        return max(a, b, key=lambda each: (each.int_bitwidth, each.is_int_unsigned()))
    for each in (dtypes.float64, dtypes.float32, dtypes.float16):
        if each in (a, b):
            return each
    return dtypes.float16 if a.is_fp8() and b.is_fp8() else dtypes.float32


def common_dtype(values: Sequence[tensor | Number]) -> dtype:
    """A Python number counts only if it is of a higher kind (bool, int, float) than the tensors."""
    types = [value.dtype for value in values if isinstance(value, tensor)]
    if any(each.is_ptr() for each in types):
        raise needs("numbers", f"got {' and '.join(map(describe, values))}")
    kind = max((each.kind().value for each in types), default=-1)
    numbers = [dtype_of(value) for value in values if not isinstance(value, tensor)]
    common = reduce(_wider, types + [each for each in numbers if each.kind().value > kind])
    return dtypes.float16 if common == dtypes.float8e4b15 else common


def promote(*values: Any, to: dtype | None = None) -> list[tensor]:
    """The values in one dtype and one shape."""
    operands = [operand(value) for value in values]
    target = to or common_dtype(operands)
    for number in operands:
        if not isinstance(number, tensor) and target.is_int() and not holds(target, number):
            note = "cast the tensor to a type that holds it"
            raise needs(f"a number that {target} holds", f"got {number}", note)
    shape = common_shape(*operands)
    return [converted(value, target, shape) for value in operands]


def converted(value: Any, target: dtype, shape: Shape, what: str = "a value") -> tensor:
    if isinstance(value := operand(value), tensor):
        _check_broadcast(value, shape, what)
        return broadcast_one(cast(value, target), shape)
    return constant(value, target, shape)


# ---- Broadcasting ----


def common_shape(*values: Any) -> Shape:
    shapes = {value.shape: None for value in values if isinstance(value, tensor) and value.shape}
    if len(shapes) < 2:
        return next(iter(shapes), ())
    rank = max(map(len, shapes))
    columns = list(zip(*[(1,) * (rank - len(shape)) + shape for shape in shapes], strict=True))
    if any(len({*sizes} - {1}) > 1 for sizes in columns):
        found = " and ".join(str(list(shape)) for shape in shapes)
        raise needs("shapes that broadcast together", f"got {found}")
    return checked_shape([max(sizes) for sizes in columns])


def _check_broadcast(x: tensor, shape: Shape, what: str = "a value") -> None:
    sizes = zip(reversed(x.shape), reversed(shape), strict=False)
    if len(x.shape) > len(shape) or any(size not in (1, wanted) for size, wanted in sizes):
        raise needs(f"{what} that broadcasts to {list(shape) or 'a scalar'}", f"got {describe(x)}")


def broadcast_one(x: tensor, shape: Shape) -> tensor:
    if x.shape == shape:
        return x
    _check_broadcast(x, shape)
    if (bits := ir.arith.constant_bits(x.handle)) is not None:
        return tensor(builder().from_bits(bits, ir.types.tensor(shape, ir_type(x.dtype))), x.dtype)
    if is_block_pointer(x):
        raise needs("a number or a plain pointer", "got a block pointer")
    if not x.shape:
        return emit(ir.tt.SplatOp(x.handle, shape), x.dtype)
    while len(x.shape) < len(shape):
        x = emit(ir.tt.ExpandDimsOp(x.handle, 0), x.dtype)
    return x if x.shape == shape else emit(ir.tt.BroadcastOp(x.handle, shape), x.dtype)


def broadcast_all(*values: Any) -> list[tensor]:
    shape = common_shape(*values)
    return [broadcast_one(to_tensor(value), shape) for value in values]


def truth(value: Any) -> tensor:
    return cast(value, dtypes.int1)


def apply(op: str, *arguments: tensor) -> tensor:
    """One of `arith.MATH`, on tensors of one type."""
    return tensor(builder().math(op, *[each.handle for each in arguments]), arguments[0].dtype)
