"""What a kernel tells the compiler and its user: hints, assertions and printing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..core import dtypes
from . import ir
from .context import builder, builtin, error, needs, refused, translation
from .operators import compare
from .shapes import item
from .tensors import (
    constant,
    integer,
    is_block_pointer,
    items,
    known,
    operand,
    static,
    tensor,
    to_tensor,
    truth,
)


def _hint(name: str, input: Any, values: Any) -> Any:
    numbers = tuple(integer(value, "a hint") for value in items(values))
    if not isinstance(x := operand(input), tensor):
        return x
    if len(numbers) != max(len(x.shape), 1) or not all(0 < n < 1 << 31 for n in numbers):
        raise needs(f"a positive int32 for each dimension of {x}", f"got {list(numbers)}")
    is_index = x.dtype.is_int() or (x.dtype.is_ptr() and not is_block_pointer(x))
    if not is_index or ir.arith.constant_bits(x.handle) is not None:
        return x
    op, b = x.handle.owner, builder()
    if not isinstance(op, ir.base.Op) or op.parent is not b.block or op.regions or op.results[1:]:
        # The promise holds only from here on, so it goes on a copy of the value.
        zero = constant(0, dtypes.int32 if x.dtype.is_ptr() else x.dtype, x.shape).handle
        add = ir.tt.AddPtrOp if x.dtype.is_ptr() else ir.arith.BINARY["addi"]
        op = b.insert(add(x.handle, zero))
        translation().hinted[x.handle] = op.results[0]
    literal = ir.arith.Literal(numbers, ir.types.tensor((len(numbers),), ir.types.i32))
    op.attributes[name] = ir.arith.LiteralAttr(literal)
    return tensor(op.results[0], x.dtype)


@builtin
def multiple_of(input: Any, values: Any) -> Any:
    """Promises that each run of consecutive values starts at a multiple of `values`.

    For a pointer that counts bytes.
    """
    return _hint("tt.divisibility", input, values)


@builtin
def max_contiguous(input: Any, values: Any) -> Any:
    """Promises that the values are consecutive within each group of this many."""
    return _hint("tt.contiguity", input, values)


@builtin
def max_constancy(input: Any, values: Any) -> Any:
    """Promises that the values are equal within each group of this many."""
    return _hint("tt.constancy", input, values)


@builtin
def assume(cond: Any) -> None:
    """Promises that a scalar condition holds."""
    if known(cond := item(truth(cond))) is not True:
        builder().insert(ir.tt.AssumeOp(cond.handle))


@builtin
def debug_barrier() -> None:
    """Waits for all warps of the program, and makes their stores visible to each other."""
    builder().insert(ir.tt.BarrierOp())


@builtin
def static_assert(cond: Any, msg: Any = "") -> None:
    if not static(cond, "a condition"):
        raise error(f"static assertion failed: {msg}" if msg else "static assertion failed")


@builtin
def static_print(
    *values: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: bool = False
) -> None:
    """Prints while the kernel is compiled. A tensor shows as its type."""
    print(*values, sep=str(sep), end=str(end), file=file, flush=bool(flush))


@builtin
def device_assert(cond: Any, msg: Any = "", mask: Any = None) -> None:
    """Fails the launch if an element that the mask selects is false, when asserts are live."""
    cond = cond if isinstance(cond, tensor) else bool(cond)
    if translation().debug:
        holds = truth(cond) if mask is None else truth(cond) | ~truth(mask)
        if known(holds) is not True:
            builder().insert(ir.tt.AssertOp(holds.handle, str(static(msg, "a message"))))


@builtin
def expect_zero(x: Any, mask: Any) -> Any:
    """Gives `x`, and asserts that it is zero where the mask is true."""
    if translation().debug:
        device_assert(compare("eq", x, 0), "expected zero where the mask is true", mask)
    return x


def _labelled(label: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, tuple):
        yield label, value
        return
    names: Any = getattr(value, "_fields", None)  # pyright: ignore[reportUnknownArgumentType]
    for index, part in enumerate(items(value)):
        yield from _labelled(f"{label}.{names[index]}" if names else f"{label}[{index}]", part)


def _print(label: str, values: list[Any], hex: Any) -> None:
    for value in values:
        if isinstance(value, tensor) and is_block_pointer(value):
            raise needs("numbers or plain pointers", "got a block pointer")
    tensors = list(map(to_tensor, values))
    tensors = [x.to(dtypes.float16) if x.dtype == dtypes.float8e4b15 else x for x in tensors]
    # The IR's prefix carries the spacing that stands around it in the output.
    named = f" {label.strip().removesuffix(':')}".rstrip()
    prefix = f"{named}: " if tensors else f" {label.lstrip()}"
    signed = [each.dtype.is_int_signed() for each in tensors]
    builder().insert(ir.tt.PrintOp(prefix, [each.handle for each in tensors], signed, bool(hex)))


@builtin
def device_print(prefix: Any = "", *args: Any, hex: Any = False) -> None:
    """Prints once for each program. The items of a tuple each get their own label."""
    words = [each for each in (prefix, *args) if isinstance(each, str | dtypes.dtype | None)]
    values = [each for each in (prefix, *args) if not isinstance(each, str | dtypes.dtype | None)]
    label = " ".join(map(str, words))
    if not any(isinstance(value, tuple) for value in values):
        return _print(label, values, static(hex))
    whole = values[0] if len(values) == 1 else tuple(values)
    for path, value in _labelled(label.strip().removesuffix(":"), whole):
        device_print(f"{path}:", value, hex=hex)


inline_asm_elementwise = refused(
    "inline_asm_elementwise",
    "inline assembly is written for another GPU",
    "use tl's operators, or triton.language.extra.libdevice",
)
