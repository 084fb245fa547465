"""Python's operators on tensors, and the builtins that choose between values."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ..core import dtypes
from . import ir
from .aggregates import is_aggregate
from .constants import PropagateNan
from .context import builder, builtin, callee, needs, warn
from .tensors import (
    broadcast_all,
    cast,
    common_dtype,
    common_shape,
    converted,
    describe,
    dtype_of,
    emit,
    holds,
    is_block_pointer,
    known,
    method,
    operand,
    promote,
    tensor,
    to_tensor,
    truth,
)

Operator = Callable[[Any, Any], tensor]


def _binary(x: tensor, y: tensor, signed: str, unsigned: str, floating: str = "") -> tensor:
    if x.dtype.is_floating() and not floating:
        raise needs("integers", f"got {describe(x)}")
    name = floating if x.dtype.is_floating() else signed if x.dtype.is_int_signed() else unsigned
    return tensor(builder().binary(name, x.handle, y.handle), x.dtype)


def _is_pointer(value: Any) -> bool:
    return isinstance(value, tensor) and value.dtype.is_ptr()


def _offset(pointer: tensor, offset: Any, backward: bool = False) -> tensor:
    if is_block_pointer(pointer):
        raise needs("a plain pointer", "got a block pointer", "move it with tl.advance")
    kind = dtype_of(offset := operand(offset))
    if not kind.is_int():
        raise needs("an integer to move a pointer by", f"got {describe(offset)}")
    narrow = kind.int_bitwidth < 32 or kind == dtypes.int32
    offset = cast(offset, dtypes.int32 if narrow else dtypes.int64)
    if known(offset) is not offset and not offset:
        return pointer
    pointer, offset = broadcast_all(pointer, -offset if backward else offset)
    return emit(ir.tt.AddPtrOp(pointer.handle, offset.handle), pointer.dtype)


@builtin
def add(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    if _is_pointer(x) or _is_pointer(y):
        return _offset(x, y) if _is_pointer(x) else _offset(y, x)
    x, y = promote(x, y)
    return _binary(x, y, "addi", "addi", "addf")


@builtin
def sub(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    if _is_pointer(x):
        return _offset(x, y, backward=True)
    x, y = promote(x, y)
    return _binary(x, y, "subi", "subi", "subf")


@builtin
def mul(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    x, y = promote(x, y)
    return _binary(x, y, "muli", "muli", "mulf")


def quotient_operands(x: Any, y: Any) -> list[tensor]:
    """Division is in f32, unless an operand is f64."""
    common = common_dtype([operand(x), operand(y)])
    return promote(x, y, to=common if common == dtypes.float64 else dtypes.float32)


def _true_divide(x: Any, y: Any) -> tensor:
    x, y = quotient_operands(x, y)
    return _binary(x, y, "", "", "divf")


def _divide(stem: str, x: Any, y: Any) -> tensor:
    """The quotient rounds toward zero, and the remainder has the dividend's sign."""
    if common_dtype([operand(x), operand(y)]).is_floating():
        x, y = quotient_operands(x, y)
        return _binary(x, y, "", "", "remf" if stem == "rem" else "")
    if len({each.dtype.is_int_signed() for each in (x, y) if isinstance(each, tensor)}) > 1:
        wanted = "integers that are both signed or both unsigned"
        raise needs(wanted, f"got {x.dtype} and {y.dtype}", "cast one of them")
    x, y = promote(x, y)
    left, right = known(x), known(y)
    if isinstance(left, int) and isinstance(right, int) and left >= 0 and right > 0:
        return cast(left // right if stem == "div" else left % right, x.dtype)
    return _binary(x, y, f"{stem}si", f"{stem}ui")


def _bitwise(name: str, x: Any, y: Any) -> tensor:
    x, y = promote(x, y)
    return _binary(x, y, name, name)


def _shift_right(x: Any, y: Any) -> tensor:
    """A tensor keeps its own sign, and a number takes that of the result's type."""
    shifted, amount = promote(x, y)
    is_signed = (x if isinstance(x, tensor) else shifted).dtype.is_int_signed()
    return _bitwise("shrsi" if is_signed else "shrui", shifted, amount)


def compare(relation: str, x: Any, y: Any) -> tensor:
    x, y = (cast(each, dtypes.uint64) if _is_pointer(each) else operand(each) for each in (x, y))
    common = common_dtype([x, y])
    if common.is_int() and not all(isinstance(n, tensor) or holds(common, n) for n in (x, y)):
        common = dtypes.int64 if common.int_bitwidth < 64 else common
    x, y = promote(x, y, to=common)
    if common.is_floating():
        prefix = "u" if relation == "ne" else "o"
    else:
        prefix = "" if relation in ("eq", "ne") else "s" if common.is_int_signed() else "u"
    return tensor(builder().compare(prefix + relation, x.handle, y.handle), dtypes.int1)


def _negate(x: tensor) -> tensor:
    (x,) = promote(x)
    return (
        tensor(builder().math("negf", x.handle), x.dtype)
        if x.dtype.is_floating()
        else sub(False, x)
    )


def _invert(x: tensor) -> tensor:
    if not x.dtype.is_int():
        raise needs("integers", f"got {describe(x)}")
    return tensor(builder().not_(x.handle), x.dtype)


def _power(x: Any, y: Any) -> tensor:
    base, exponent = known(x), known(y)
    if isinstance(base, int) and isinstance(exponent, int) and exponent >= 0:
        return cast(pow(base, exponent, 1 << 64), common_dtype([x, y]))
    return _of_constants("multiply, or use libdevice.pow from triton.language.extra", x, y)


def _of_constants(note: str, x: Any, y: Any) -> tensor:
    raise needs("constants", f"got {describe(x)} and {describe(y)}", note)


def _install(name: str, function: Operator) -> None:
    def forward(x: tensor, y: Any) -> Any:
        return NotImplemented if is_aggregate(y) else function(x, y)

    def reflected(y: tensor, x: Any) -> Any:
        return function(x, y)

    setattr(tensor, f"__{name}__", builtin(forward))
    setattr(tensor, f"__r{name}__", builtin(reflected))


_OPERATORS: dict[str, Operator] = {
    "add": add,
    "sub": sub,
    "mul": mul,
    "truediv": _true_divide,
    "floordiv": partial(_divide, "div"),
    "mod": partial(_divide, "rem"),
    "pow": _power,
    "matmul": partial(_of_constants, "tl.dot multiplies tiles"),
    "and": partial(_bitwise, "andi"),
    "or": partial(_bitwise, "ori"),
    "xor": partial(_bitwise, "xori"),
    "lshift": partial(_bitwise, "shli"),
    "rshift": _shift_right,
    **{name: partial(compare, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}
for _name, _function in _OPERATORS.items():
    _install(_name, _function)
for _name, _unary in {"neg": _negate, "pos": to_tensor, "invert": _invert}.items():
    setattr(tensor, f"__{_name}__", _unary)


@method
def logical_and(x: Any, other: Any) -> tensor:
    return truth(x) & truth(other)


@method
def logical_or(x: Any, other: Any) -> tensor:
    return truth(x) | truth(other)


@builtin
def where(condition: Any, x: Any, y: Any) -> tensor:
    """Chooses by element. Both sides are computed."""
    shape = common_shape(condition, x, y)
    if isinstance(condition, tensor) and not condition.dtype.is_bool():
        warn(f"the condition of {callee()} is {condition.dtype}, not boolean: compare it with 0")
    if not (isinstance(x, tensor) and isinstance(y, tensor) and x.dtype == y.dtype):
        x, y = promote(x, y)
    chosen = converted(condition, dtypes.int1, shape)
    x, y = (converted(each, x.dtype, shape) for each in (x, y))
    return tensor(builder().select(chosen.handle, x.handle, y.handle), x.dtype)


def _propagates(propagate_nan: Any) -> bool:
    if not isinstance(propagate_nan, PropagateNan):
        raise needs("tl.PropagateNan.NONE or ALL", f"got {describe(propagate_nan)}")
    return propagate_nan is PropagateNan.ALL


def _extreme(stem: str, x: Any, y: Any, propagate_nan: Any) -> tensor:
    x, y = promote(x, y)
    left, right = known(x), known(y)
    if isinstance(left, int) and isinstance(right, int):
        return x if (left < right) == (stem == "min") else y
    floating = f"{stem}imumf" if _propagates(propagate_nan) else f"{stem}numf"
    return _binary(x, y, f"{stem}si", f"{stem}ui", floating)


@builtin
def minimum(x: Any, y: Any, propagate_nan: Any = PropagateNan.NONE) -> tensor:
    """A NaN loses to a number, unless it is to be propagated."""
    return _extreme("min", x, y, propagate_nan)


@builtin
def maximum(x: Any, y: Any, propagate_nan: Any = PropagateNan.NONE) -> tensor:
    """A NaN loses to a number, unless it is to be propagated."""
    return _extreme("max", x, y, propagate_nan)


@builtin
def clamp(x: Any, min: Any, max: Any, propagate_nan: Any = PropagateNan.NONE) -> tensor:
    x, low, high = promote(x, min, max)
    if not x.dtype.is_floating():
        return minimum(maximum(x, low), high)
    op = ir.tt.ClampFOp(x.handle, low.handle, high.handle, _propagates(propagate_nan))
    return emit(op, x.dtype)


@method
def cdiv(x: Any, div: Any) -> Any:
    """Division that rounds up. Of constants it gives a constant."""
    x, div = operand(x), operand(div)
    return (x + (div - 1)) // div
