"""The scaled and the inverse error functions, which OpenCL.std lacks."""

import math

from xdsl.ir import SSAValue

from ...dialects.builder import Builder
from ...dialects.types import bits_of
from .functions import call, polynomial

_HALF_ROOT_PI = math.sqrt(math.pi) / 2
#: From here on erfcx takes its asymptotic series, with this many terms for each width.
_FAR, _TERMS = 8.0, {32: 7, 64: 19}

# Least-squares fits of erfinv(x) / x at Chebyshev nodes, to a relative error of 2e-8. With
# w = -log(1 - x * x), it is a polynomial in w - 2 up to w = 4. Beyond, it is sqrt(w) times one in
# 1 / sqrt(w) - 3 / 8, and from 16 to 745, where f64 ends, times one in 1 / sqrt(w) - 1 / 8.
# fmt: off
_CENTRE = (
    1.377215218, 0.2497681592, -0.001968191205, -0.001692457181, 0.0002159896639, 7.868276598e-06,
    -4.88945558e-06, 2.161542976e-07, 6.900174415e-08,
)
_FLANK = (
    0.9376892014, -0.1441127753, 0.4260978508, 1.593890911, 1.824747403, -15.88872036,
    -37.13613251, 273.865066, 284.1917508, -3070.463879,
)
_TAIL = (
    0.9846391993, -0.1837420612, -0.2405698887, 1.299940245, -2.759841042, 7.76564417,
    -29.04129008, 204.9839444, -1470.90447, 4293.080812,
)
# fmt: on


def erfcx(b: Builder, x: SSAValue) -> SSAValue:
    """exp(x * x) * erfc(x). The exponential magnifies the square's rounding, so we undo that."""
    square = b.mul(x, x)
    lost = b.math("fma", x, x, b.math("negf", square))
    # Below -27 the result is infinite in any case.
    lost = b.select(b.compare("olt", x, -27.0), 0.0, lost)
    near = b.mul(b.mul(call(b, "exp", square), b.add(lost, 1.0)), b.math("erfc", x))
    inverse = b.binary("precise_divf", 1.0, x)
    series = [math.prod(0.5 - k for k in range(1, n + 1)) for n in range(_TERMS[bits_of(x)])]
    far = polynomial(b, b.mul(inverse, inverse), [each / math.sqrt(math.pi) for each in series])
    return b.select(b.compare("oge", x, _FAR), b.mul(far, inverse), near)


def erfinv(b: Builder, x: SSAValue) -> SSAValue:
    size = b.math("absf", x)
    return b.math("copysign", _root(b, size, b.sub(1.0, size)), x)


def erfcinv(b: Builder, q: SSAValue) -> SSAValue:
    x = b.sub(1.0, q)
    rest = b.select(b.compare("olt", x, 0.0), b.sub(2.0, q), q)
    return b.math("copysign", _root(b, b.math("absf", x), rest), x)


def _root(b: Builder, x: SSAValue, rest: SSAValue) -> SSAValue:
    """The y for which erf(y) is x and erfc(y) is `rest`. The smaller of the two must be exact."""
    w = b.math("negf", b.math("log", b.mul(rest, b.add(x, 1.0))))
    inverse_root = b.math("rsqrt", w)
    flank = polynomial(b, b.sub(inverse_root, 3 / 8), _FLANK)
    tail = polynomial(b, b.sub(inverse_root, 1 / 8), _TAIL)
    outer = b.mul(b.select(b.compare("olt", w, 16.0), flank, tail), b.mul(w, inverse_root))
    centre = polynomial(b, b.sub(w, 2.0), _CENTRE)
    y = b.mul(b.select(b.compare("olt", w, 4.0), centre, outer), x)
    y = _refined(b, y, x, rest) if bits_of(x) == 64 else y
    return b.select(b.compare("oeq", rest, 0.0), math.inf, y)


def _refined(b: Builder, y: SSAValue, x: SSAValue, rest: SSAValue) -> SSAValue:
    """One step of Halley's method, which triples the number of right digits."""
    half = call(b, "exp", b.mul(b.mul(y, y), 0.5))  # of exp(y * y), which can overflow
    by_erf = b.mul(b.mul(b.sub(b.math("erf", y), x), half), half)
    by_erfc = b.sub(b.mul(b.mul(rest, half), half), erfcx(b, y))
    step = b.mul(b.select(b.compare("olt", x, 0.5), by_erf, by_erfc), _HALF_ROOT_PI)
    return b.sub(y, b.binary("divf", step, b.math("fma", y, step, 1.0)))
