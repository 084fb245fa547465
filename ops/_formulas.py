"""The table of pointwise functions. Each gives any partial derivative up to the third order.

`n` says how often to differentiate by each argument. A derivative that is 1 in some places and 0
in the rest is given as a mask. The compiler drops the entries of a list that are not picked.
"""

from math import pi, sqrt

from ._kit import INFINITY, Value, libdevice, tl

Orders = tuple[int, ...]
MAX_ORDER = 3


def add(n: Orders, a: Value, b: Value) -> Value:
    return [a + b, 1, 0, 0][sum(n)]


def sub(n: Orders, a: Value, b: Value) -> Value:
    return [a - b, n[0] - n[1], 0, 0][sum(n)]


def mul(n: Orders, a: Value, b: Value) -> Value:
    return [a, 1, 0, 0][n[0]] * [b, 1, 0, 0][n[1]] if max(n) < 2 else 0


def remainder(n: Orders, a: Value, b: Value) -> Value:
    """It has the sign of b."""
    rest = libdevice.fmod(a, b)
    rest = tl.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)
    return [rest, 1 if n[0] else libdevice.rint((rest - a) / b), 0, 0][sum(n)]


def clip(n: Orders, x: Value, lo: Value, hi: Value) -> Value:
    """Where lo > hi, hi wins. A bound may be None."""
    if sum(n) == 1:
        lo, hi = -INFINITY if lo is None else lo, INFINITY if hi is None else hi
        return [(lo <= x) & (x <= hi), (x < lo) & (lo < hi), (x > hi) | (hi < lo)][n.index(1)]
    x = x if lo is None else tl.maximum(x, lo, tl.PropagateNan.ALL)
    x = x if hi is None else tl.minimum(x, hi, tl.PropagateNan.ALL)
    return 0 if sum(n) else x


def abs(n: Orders, x: Value) -> Value:
    return [tl.abs(x), (x > 0).to(x.dtype) - (x < 0).to(x.dtype), 0, 0][n[0]]


def sin(n: Orders, x: Value) -> Value:
    return [tl.sin(x), tl.cos(x), -tl.sin(x), -tl.cos(x)][n[0]]


def cos(n: Orders, x: Value) -> Value:
    return [tl.cos(x), -tl.sin(x), -tl.cos(x), tl.sin(x)][n[0]]


def tanh(n: Orders, x: Value) -> Value:
    t = libdevice.tanh(x)
    slope = 1 - t * t
    return [t, slope, -2 * t * slope, (6 * t * t - 2) * slope][n[0]]


def relu(n: Orders, x: Value) -> Value:
    return [tl.where(x < 0, 0, x), ~(x <= 0), 0, 0][n[0]]


def _sigmoids(x: Value) -> list[Value]:
    s = tl.sigmoid(x)
    slope = s * (1 - s)
    return [s, slope, slope * (1 - 2 * s), slope * (1 - 6 * slope)]


def _times_x(order: int, x: Value, f: list[Value]) -> Value:
    """A derivative of x * f(x), from those of f."""
    return x * f[order] + order * f[order - 1] if order else x * f[0]


def softplus(n: Orders, x: Value, beta: Value, threshold: Value) -> Value:
    z = x * beta
    s = _sigmoids(z)
    smooth = [libdevice.log1p(tl.exp(z)) / beta, s[0], beta * s[1], beta * beta * s[2]]
    return tl.where(z > threshold, [x, 1, 0, 0][n[0]], smooth[n[0]])


def gelu(n: Orders, x: Value) -> Value:
    density = tl.exp(-0.5 * x * x) * (1 / sqrt(2 * pi))
    cumulative = 0.5 + 0.5 * tl.erf(x * sqrt(0.5))
    return _times_x(n[0], x, [cumulative, density, -x * density, (x * x - 1) * density])


def gelu_tanh(n: Orders, x: Value) -> Value:
    """(1 + tanh(u / 2)) / 2 is sigmoid(u)."""
    linear, cubic = sqrt(8 / pi), sqrt(8 / pi) * 0.044715
    s = _sigmoids(x * (linear + cubic * x * x))
    u1, u2, u3 = linear + 3 * cubic * x * x, 6 * cubic * x, 6 * cubic
    third = s[3] * u1 * u1 * u1 + 3 * s[2] * u1 * u2 + s[1] * u3
    return _times_x(n[0], x, [s[0], s[1] * u1, s[2] * u1 * u1 + s[1] * u2, third])


def swiglu(n: Orders, a: Value, b: Value) -> Value:
    return [a, 1, 0, 0][n[0]] * _times_x(n[1], b, _sigmoids(b)) if n[0] < 2 else 0


def masked_fill(n: Orders, x: Value, mask: Value, value: Value) -> Value:
    return [tl.where(mask, value, x), ~mask if n[0] else mask, 0, 0][sum(n)]
