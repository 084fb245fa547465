"""`arith` on sets of integers: each result holds every value that the op can give, with wrapping.

A set is `(low, high, step)`: low, low + step, ..., high. One value has a step of zero. Values are
signed, so true is -1.
"""

from collections.abc import Callable
from functools import partial
from math import gcd

Range = tuple[int, int, int]
TRUE, FALSE, EITHER = (-1, -1, 0), (0, 0, 0), (-1, 0, 1)


def congruent(bits: int, value: int = 0, step: int = 1) -> Range:
    """All that a type holds of `value` plus multiples of `step`, however these wrap."""
    half, step = 1 << bits - 1, gcd(step, 1 << bits)
    low = (value + half) % step - half
    return (low, low + 2 * half - step, step) if step <= half else (low, low, 0)


def wrapped(bits: int, low: int, high: int, step: int = 1) -> Range:
    """Of `low` plus multiples of `step`, up to `high`."""
    half = 1 << bits - 1
    high -= (high - low) % step if step else 0
    if shift := (low + half) >> bits << bits:
        low, high = low - shift, high - shift
    return (low, high, step if low < high else 0) if high < half else congruent(bits, low, step)


def _unsigned(bits: int, x: Range) -> Range:
    low, high, step = x
    if low >= 0:
        return x
    if high < 0:
        return low + (1 << bits), high + (1 << bits), step
    step = gcd(step, 1 << bits)
    return low % step, (1 << bits) - step + low % step, step


def _add(bits: int, x: Range, y: Range) -> Range:
    return wrapped(bits, x[0] + y[0], x[1] + y[1], gcd(x[2], y[2]))


def _subtract(bits: int, x: Range, y: Range) -> Range:
    return wrapped(bits, x[0] - y[1], x[1] - y[0], gcd(x[2], y[2]))


def _multiply(bits: int, x: Range, y: Range) -> Range:
    ends = x[0] * y[0], x[0] * y[1], x[1] * y[0], x[1] * y[1]
    return wrapped(bits, min(ends), max(ends), gcd(x[0] * y[2], x[2] * y[0], x[2] * y[2]))


def _floor_divide(bits: int, x: Range, y: Range) -> Range:
    """By positive divisors."""
    ends = x[0] // y[0], x[0] // y[1], x[1] // y[0], x[1] // y[1]
    return wrapped(bits, min(ends), max(ends), 1 if y[2] or x[2] % y[0] else x[2] // y[0])


def _divide(bits: int, x: Range, y: Range) -> Range:
    if y[0] <= 0:
        return congruent(bits)
    if x[0] >= 0:
        return _floor_divide(bits, x, y)
    ends = [n // d if n >= 0 else -(-n // d) for n in x[:2] for d in y[:2]]
    return wrapped(bits, min(ends), max(ends))


def _modulo(bits: int, x: Range, y: Range) -> Range:
    """By positive divisors, and never negative."""
    if (quotient := x[0] // y[1]) == x[1] // y[0] and not (quotient and y[2]):
        return wrapped(bits, x[0] - quotient * y[0], x[1] - quotient * y[0], x[2])
    step = gcd(x[2], y[0], y[2])
    return wrapped(bits, x[0] % step, y[1] - 1, step)


def _remainder(bits: int, x: Range, y: Range) -> Range:
    if y[0] <= 0:
        return congruent(bits)
    if x[0] >= 0:
        return _modulo(bits, x, y)
    return _subtract(bits, x, _multiply(bits, _divide(bits, x, y), y))


def _shift(how: Callable[[int, Range, Range], Range], bits: int, x: Range, y: Range) -> Range:
    if y[2] or not 0 <= y[0] < bits:
        return congruent(bits)
    return how(bits, x, (1 << y[0], 1 << y[0], 0))


def _bitwise(how: Callable[[int, int], int], bits: int, x: Range, y: Range) -> Range:
    """The low bits that neither operand varies in are known."""
    step = gcd(x[2], y[2], 1 << bits)
    if x[0] >= 0 and y[0] >= 0:
        return wrapped(bits, how(x[0], y[0]) % step, (1 << max(x[1], y[1]).bit_length()) - 1, step)
    return congruent(bits, how(x[0], y[0]), step)


def _and(bits: int, x: Range, y: Range) -> Range:
    x, y = (y, x) if y[2] else (x, y)
    mask, _, varies = y
    if not varies and mask >= 0 and not mask & mask + 1:
        return _modulo(bits, x, (mask + 1, mask + 1, 0))
    if not varies and mask < 0 and not -mask & -mask - 1:
        power = -mask, -mask, 0
        return _multiply(bits, _floor_divide(bits, x, power), power)
    return _bitwise(int.__and__, bits, x, y)


def _or(bits: int, x: Range, y: Range) -> Range:
    return TRUE if TRUE in (x, y) else _bitwise(int.__or__, bits, x, y)


def _extreme(how: Callable[[int, int], int], bits: int, x: Range, y: Range) -> Range:
    return wrapped(bits, how(x[0], y[0]), how(x[1], y[1]), gcd(x[2], y[2], x[0] - y[0]))


def _less(margin: int, bits: int, x: Range, y: Range) -> Range:
    return TRUE if x[1] + margin <= y[0] else FALSE if x[0] + margin > y[1] else EITHER


def _greater(margin: int, bits: int, x: Range, y: Range) -> Range:
    return _less(margin, bits, y, x)


def _equal(bits: int, x: Range, y: Range) -> Range:
    if x[1] < y[0] or y[1] < x[0]:
        return FALSE
    step = gcd(x[2], y[2])
    return TRUE if not step else FALSE if (x[0] - y[0]) % step else EITHER


def _select(bits: int, condition: Range, x: Range, y: Range) -> Range:
    if condition != EITHER:
        return x if condition == TRUE else y
    return min(x[0], y[0]), max(x[1], y[1]), gcd(x[2], y[2], x[0] - y[0])


def _induction_variable(bits: int, lower: Range, upper: Range, step: Range) -> Range:
    """In a loop that never runs any value will do."""
    if step[0] <= 0:
        return congruent(bits)
    return wrapped(bits, lower[0], max(upper[1] - 1, lower[0]), gcd(lower[2], step[0], step[2]))


def _iteration(bits: int, lower: Range, upper: Range, step: Range) -> Range:
    if step[0] <= 0:
        return congruent(bits)
    return wrapped(bits, 0, max(upper[1] - 1 - lower[0], 0) // step[0])


def _without_signs(how: Callable[..., Range], bits: int, x: Range, y: Range) -> Range:
    return how(bits, _unsigned(bits, x), _unsigned(bits, y))


def _unequal(bits: int, x: Range, y: Range) -> Range:
    return _bitwise(int.__xor__, 1, _equal(bits, x, y), TRUE)


def _truncate(bits: int, x: Range) -> Range:
    return wrapped(bits, *x)


_SIGNED: dict[str, Callable[..., Range]] = {
    "divsi": _divide,
    "remsi": _remainder,
    "shrsi": partial(_shift, _floor_divide),
    "minsi": partial(_extreme, min),
    "maxsi": partial(_extreme, max),
    "slt": partial(_less, 1),
    "sle": partial(_less, 0),
    "sgt": partial(_greater, 1),
    "sge": partial(_greater, 0),
}
#: By mnemonic or predicate. Each takes a width and then the operands. The width is the result's,
#: but the operands' for a comparison and for `extui`.
OPERATIONS: dict[str, Callable[..., Range]] = {
    **_SIGNED,
    **{
        name[:-2] + "ui" if name.endswith("si") else "u" + name[1:]: partial(_without_signs, how)
        for name, how in _SIGNED.items()
    },
    "addi": _add,
    "subi": _subtract,
    "muli": _multiply,
    "shli": partial(_shift, _multiply),
    "andi": _and,
    "ori": _or,
    "xori": partial(_bitwise, int.__xor__),
    "eq": _equal,
    "ne": _unequal,
    "select": _select,
    "trunci": _truncate,
    "extui": _unsigned,
    "induction_variable": _induction_variable,
    "iteration": _iteration,  # how many have ended
}
