"""Atomic accesses. `sem` defaults to the strongest order that fits, and `scope` to "gpu"."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..core import dtypes
from ..core.dtypes import dtype
from . import ir
from .context import builder, needs, one_of
from .memory import addressable, checked_mask, checked_pointer, pointee, storable, stored_dtype
from .shapes import item
from .tensors import (
    broadcast_one,
    cast,
    common_shape,
    converted,
    describe,
    dtype_of,
    emit,
    known,
    method,
    operand,
    tensor,
)

_WORDS = (dtypes.int32, dtypes.uint32, dtypes.int64, dtypes.uint64)
_HALF_WORDS = (dtypes.int16, dtypes.uint16)
_FLOATS = (dtypes.float32, dtypes.float64)
_HALF_FLOATS = (dtypes.float16, dtypes.bfloat16)
_ALL_ORDERS = ("acq_rel", "acquire", "release", "relaxed")


def _ordering(sem: Any, scope: Any, orders: tuple[str, ...] = _ALL_ORDERS) -> tuple[str, str]:
    sem, scope = (None if isinstance(each, str) and not each else each for each in (sem, scope))
    return (
        orders[0] if sem is None else one_of(sem, orders, "sem"),
        "gpu" if scope is None else one_of(scope, ir.tt.SCOPES, "scope"),
    )


def _element(pointer: tensor, allowed: tuple[dtype, ...] | None = None) -> dtype:
    element = pointee(pointer)
    if element.is_ptr() or (allowed and element not in allowed):
        wanted = ", ".join(map(str, allowed or ["numbers"]))
        raise needs(f"a pointer to {wanted}", f"this one points to {element}")
    return element


def _update(
    name: str, allowed: tuple[dtype, ...], kind_for: Callable[[dtype], str]
) -> Callable[..., tensor]:
    def atomic(
        pointer: Any, val: Any, mask: Any = None, sem: Any = None, scope: Any = None
    ) -> tensor:
        """Gives the values that were there before, and zero where the mask is false."""
        pointer = checked_pointer(pointer, writes=True)
        element = _element(pointer, allowed)
        value, mask = converted(val, element, pointer.shape), checked_mask(mask, pointer.shape)
        ordering = _ordering(sem, scope)
        op = ir.tt.AtomicRmwOp(kind_for(element), pointer.handle, value.handle, mask, *ordering)
        return emit(op, element)

    atomic.__name__ = atomic.__qualname__ = f"atomic_{name}"
    return method(atomic)


atomic_add = _update(
    "add", _WORDS + _FLOATS + _HALF_FLOATS, lambda each: "f" * each.is_floating() + "add"
)
atomic_max = _update("max", _WORDS + _FLOATS, lambda each: "u" * each.is_int_unsigned() + "max")
atomic_min = _update("min", _WORDS + _FLOATS, lambda each: "u" * each.is_int_unsigned() + "min")
atomic_and = _update("and", _WORDS, lambda _: "and")
atomic_or = _update("or", _WORDS, lambda _: "or")
atomic_xor = _update("xor", _WORDS, lambda _: "xor")
atomic_xchg = _update("xchg", _WORDS + _FLOATS, lambda _: "exch")


@method
def atomic_cas(pointer: Any, cmp: Any, val: Any, sem: Any = None, scope: Any = None) -> tensor:
    """Stores `val` where memory has the bits of `cmp`, and gives what was there before."""
    pointer = checked_pointer(pointer, writes=True)
    element = _element(pointer, _HALF_WORDS + _WORDS + _HALF_FLOATS + _FLOATS)
    cmp, val = (converted(each, element, pointer.shape).handle for each in (cmp, val))
    return emit(ir.tt.AtomicCasOp(pointer.handle, cmp, val, *_ordering(sem, scope)), element)


@method
def atomic_load(pointer: Any, mask: Any = None, sem: Any = None, scope: Any = None) -> tensor:
    element = _element(pointer := checked_pointer(pointer))
    shape = common_shape(pointer, mask) if pointer.shape else ()
    address = broadcast_one(addressable(pointer), shape).handle
    ordering = _ordering(sem, scope, ("acquire", "relaxed"))
    op = ir.tt.AtomicLoadOp(address, checked_mask(mask, shape), *ordering)
    return cast(emit(op, stored_dtype(element)), element)


@method
def atomic_store(
    pointer: Any, val: Any, mask: Any = None, sem: Any = None, scope: Any = None
) -> None:
    pointer = checked_pointer(pointer, writes=True)
    value = storable(val, _element(pointer), pointer.shape).handle
    mask, ordering = (
        checked_mask(mask, pointer.shape),
        _ordering(sem, scope, ("release", "relaxed")),
    )
    builder().insert(ir.tt.AtomicStoreOp(addressable(pointer).handle, value, mask, *ordering))


@method
def atomic_poll(
    pointer: Any, expected_value: Any, sem: Any = None, scope: Any = None, timeout_ns: Any = None
) -> tensor:
    """Waits until each element has its expected value, and tells which did before the timeout."""
    element = _element(pointer := checked_pointer(pointer), _HALF_WORDS + _WORDS)
    expected = converted(expected_value, element, pointer.shape).handle
    if timeout_ns is not None:
        number = known(operand(timeout_ns))
        if not dtype_of(number).is_int() or (isinstance(number, int) and number < 0):
            raise needs("a `timeout_ns` of zero or more nanoseconds", f"got {describe(number)}")
        timeout_ns = item(cast(timeout_ns, dtypes.uint64)).handle
    ordering = _ordering(sem, scope, ("acquire", "relaxed"))
    return emit(ir.tt.AtomicPollOp(pointer.handle, expected, timeout_ns, *ordering), dtypes.int1)
