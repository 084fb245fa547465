"""Exact float arithmetic: a result is an f64 and the error that it leaves, and is rounded once."""

from typing import Any, NamedTuple

import numpy as np

from .threads import Array

_UP, _DOWN, _TOWARD_ZERO = 1, 2, 3


class Exact(NamedTuple):
    value: Array
    error: Array | None = None


def add(a: Array, b: Array) -> Exact:
    """Knuth's two-sum."""
    total = a + b
    part = total - a
    return Exact(total, (a - (total - part)) + (b - part))


def multiply(a: Array, b: Array) -> Exact:
    """Dekker's product."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    error = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    return Exact(product, error)


def _halves(x: Array) -> tuple[Array, Array]:
    high = (np.array(x).view(np.int64) + (1 << 26) & -(1 << 27)).view(np.float64)
    return high, x - high


def multiply_add(c: Array, a: Array, b: Array) -> Exact:
    """For f64 operands, after Boldo and Melquiond. A product of narrower ones is exact already."""
    product, low = multiply(a, b)
    total, lost = add(c, product)
    assert low is not None and lost is not None
    value, error = add(total, _to_odd(add(lost, low)))
    return Exact(np.where(np.isfinite(value) & (value != total), value, total), error)


def _to_odd(exact: Exact) -> Array:
    """An f64 that rounds to any narrower type as the exact value would."""
    value, error = exact
    if error is None or not error.any():
        return value
    moves = (np.abs(error) > 0) & (value.view(np.int64) & 1 == 0) & np.isfinite(value)
    return np.where(moves, np.nextafter(value, np.copysign(np.inf, error)), value)


def of_integer(value: Array, unsigned: bool) -> Exact:
    low = value & 0xFFFFFFFF
    return add((value - low).astype("u8" if unsigned else "i8").astype("f8"), low.astype("f8"))


def rounded(exact: Exact, dtype: np.dtype[Any], mode: int = 0) -> Array:
    """In one of the modes of `cr0`."""
    value, error = exact if dtype == np.float64 else Exact(_to_odd(exact))
    nearest = value.astype(dtype)
    if not mode:
        return nearest
    missed = value - nearest.astype("f8") if error is None else error
    up = (missed > 0) & (mode == _UP or (mode == _TOWARD_ZERO and value < 0))
    down = (missed < 0) & (mode == _DOWN or (mode == _TOWARD_ZERO and value > 0))
    neighbour = np.nextafter(nearest, np.where(up, np.inf, -np.inf).astype(dtype))
    return np.where(up | down, neighbour, nearest)


def to_tf32(value: Array) -> Array:
    bits = value.astype("f4").view("u4")
    return np.where(np.isnan(value), bits, bits + 0xFFF + (bits >> 13 & 1) & 0xFFFFE000).view("f4")


def to_integer(value: Array, dtype: np.dtype[Any]) -> Array:
    """Toward zero and saturating. NaN gives zero."""
    limits, wide = np.iinfo(dtype), np.nan_to_num(value.astype("f8"))
    within = np.maximum(wide, limits.min).astype(dtype)
    return np.where(wide >= limits.max, dtype.type(limits.max), within)
