"""Bessel functions of order 0 and 1, in any arithmetic: NumPy's, or one that builds ops.

Small arguments take a recurrence or a power series, and large ones Hankel's expansions. Every
coefficient follows from a formula, so there are no fitted tables.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

_EULER = 0.5772156649015329


class _Lengths(NamedTuple):
    far: float  # where the expansions take over
    expansion: int  # their terms
    recurrence: int  # the order that it starts from, which is even
    series: int  # the terms of I's


_LENGTHS = {32: _Lengths(9.0, 10, 24, 17), 64: _Lengths(20.0, 26, 54, 36)}


def _polynomial(x: Any, coefficients: Sequence[Any]) -> Any:
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _hankel(order: int, terms: int) -> list[float]:
    factors = [(4 * order**2 - (2 * k - 1) ** 2) / (8 * k) for k in range(1, terms)]
    return [math.prod(factors[:k]) for k in range(terms)]


def _by_recurrence(m: Any, kind: str, order: int, x: Any, start: int) -> Any:
    """Miller's method. `u[k]` is J_k * k! / (x / 2)^k times a common factor, so none overflows."""
    half = x * 0.5
    q = half * half
    u: dict[int, Any] = {start + 1: 0.0, start: 1.0}
    for k in range(start, 0, -1):
        u[k - 1] = u[k] + q * (-1 / (k * (k + 1))) * u[k + 1]

    def weighted(first: int, weights: Sequence[float]) -> Any:
        """The sum of `weights[k] * J_(first + 2k)`, over (x / 2)^first, times the common factor."""
        orders = range(first, start + 1, 2)
        pairs = zip(orders, weights, strict=False)
        return _polynomial(q, [u[n] * (weight / math.factorial(n)) for n, weight in pairs])

    common = weighted(0, [1.0] + [2.0] * start)  # J_0 + 2 J_2 + 2 J_4 + ... is 1
    if kind == "j":
        return m.divide(u[1], common) * half if order else m.divide(u[0], common)
    # Neumann's series.
    logarithm, ks = m.log(x) + (_EULER - math.log(2)), range(1, start)
    if order == 0:
        rest = weighted(2, [-2 * (-1) ** k / k for k in ks]) * q
        return m.divide(logarithm * u[0] + rest, common) * (2 / math.pi)
    rest = weighted(3, [-((-1) ** k) * (2 * k + 1) / (k * (k + 1)) for k in ks]) * q
    regular = m.divide(((logarithm + -1.0) * u[1] + rest) * half, common) * (2 / math.pi)
    pole = m.divide(m.divide(u[0], common) * (-2 / math.pi), x)
    return m.where(m.equal(x, 0.0), -math.inf, regular + pole)


def _oscillating(m: Any, kind: str, order: int, x: Any, terms: int) -> Any:
    inverse, coefficients = m.divide(1.0, x), _hankel(order, terms)
    step = inverse * inverse * -1.0
    p, q = _polynomial(step, coefficients[::2]), _polynomial(step, coefficients[1::2]) * inverse
    # The phase is x - pi / 4, less a quarter turn for order 1 and another for Y. The sine and the
    # cosine of x itself keep their digits, however large it is.
    sine, cosine = m.sin(x), m.cos(x)
    along, across = sine + cosine, sine + cosine * -1.0
    for _ in range(order + (kind == "y")):
        along, across = across, along * -1.0
    found = m.divide(p * along + q * across * -1.0, m.sqrt(x) * math.sqrt(math.pi))
    return m.where(m.equal(x, math.inf), 0.0, found)


def _growing(m: Any, order: int, x: Any, terms: int) -> Any:
    root = m.exp(x * 0.5)  # the whole exponential overflows before the result does
    series = _polynomial(m.divide(-1.0, x), _hankel(order, terms))
    found = m.divide(root * series, m.sqrt(x) * math.sqrt(2 * math.pi)) * root
    return m.where(m.equal(x, math.inf), x, found)


def bessel(m: Any, name: str, x: Any, bits: int) -> Any:
    """`name` is j, y or i, and the order. `m` has NumPy's functions for `x`, of this many bits."""
    kind, order, lengths = name[-2], int(name[-1]), _LENGTHS[bits]
    size = x if kind == "y" else m.abs(x)
    if kind == "i":
        terms = [math.factorial(k) * math.factorial(k + order) for k in range(lengths.series)]
        near = _polynomial(size * size * 0.25, [1 / each for each in terms])
        near = near * size * 0.5 if order else near
        far = _growing(m, order, size, lengths.expansion)
    else:
        near = _by_recurrence(m, kind, order, size, lengths.recurrence)
        far = _oscillating(m, kind, order, size, lengths.expansion)
    found = m.where(m.less(size, lengths.far), near, far)
    return found * m.copysign(1.0, x) if order and kind != "y" else found
