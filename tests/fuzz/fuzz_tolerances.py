"""Interprets a kernel, and gives with each float how far a device's may be from it.

Each op adds its own bound from docs/numbers.md to what its operands' errors can do to the result.
Where nothing may differ, as with whole numbers and correctly rounded ops, the tolerance is zero.
"""

import itertools
from typing import NamedTuple
from unittest import mock

import numpy as np
from fuzz_arguments import GRID, NAMES, OUTPUTS, SIZE, fresh_arguments
from xdsl_xpu.core.formats import F32, F64
from xdsl_xpu.dialects import arith, tt
from xdsl_xpu.dialects.types import bytes_of, format_of, shape_of
from xdsl_xpu.interpreter import launch
from xdsl_xpu.interpreter.accesses import Strided
from xdsl_xpu.interpreter.elementwise import operation
from xdsl_xpu.interpreter.machine import Machine
from xdsl_xpu.interpreter.values import narrow, widen

#: Each of these is monotonic in each operand, or is handled by name. The others round correctly.
ULPS = {"divf": 2.5, "approx_divf": 2.5, "rsqrt": 2, "log1p": 2, "sin": 4, "cos": 4, "erf": 16}
ULPS |= dict.fromkeys(["exp", "exp2", "expm1", "log", "log2", "sqrt"], 3) | {"tanh": 5, "atan": 5}
#: An addition may be merged into the sum or the dot that feeds it, of at most so many terms.
MERGED_TERMS = 128
FLUSHED = 2.0**-125


class Near(NamedTuple):
    value: np.ndarray
    error: np.ndarray  # of a comparison, 1 where it may go either way


def real(x, value):
    return widen(x, format_of(value)).astype(np.float64)


def ulp(magnitude, fmt):
    """Never less than the spacing there."""
    return np.maximum(magnitude, 2.0 ** (1 - fmt.bias)) * 2.0**-fmt.mantissa_bits


def is_whole(*xs):
    return np.logical_and.reduce([x == np.floor(x) for x in xs])


def summed(magnitudes, whole, terms, fmt):
    """What the order of a sum can change."""
    exact = whole & (magnitudes <= 2 ** (fmt.mantissa_bits + 1))
    return np.where(exact, 0, terms * ulp(magnitudes, fmt))


def carried(name, xs, errors):
    """What the operands' errors can do to the exact result: its extremes are at the corners."""
    if not any(error.any() for error in errors):
        return errors[0]
    if name in ("sin", "cos"):
        return errors[0]
    function = operation(name, F64, np.dtype(np.float64))
    corners = itertools.product(*[(x - e, x + e) for x, e in zip(xs, errors, strict=True)])
    found = np.abs([function(*corner) for corner in corners] - function(*xs)).max(0) * 1.01
    found = np.where(np.abs(xs[1]) > errors[1], found, np.inf) if "div" in name else found
    return np.where(sum(errors) == 0, 0, found + ulp(np.abs(function(*xs)), F64))


def arithmetic_error(op, result, xs, errors):
    name, fmt = op.name.partition(".")[2], format_of(op.result)
    xs = [real(x, op.result) for x in xs]
    error = carried(name, xs, errors)
    size, wide = np.abs(result) + error, fmt if fmt is F64 else F32
    if name in ULPS:
        ulps = ULPS[name] + 1 + (1.5 * np.abs(xs[0]) if name == "exp" else 0)
        return error + ulps * ulp(size, wide) + ulp(size, fmt) + FLUSHED * (fmt is not F64)
    rounds = error > 0
    if name in ("addf", "subf"):
        magnitudes = np.abs(xs[0]) + np.abs(xs[1]) + error
        error = error + summed(magnitudes, is_whole(*xs) & ~rounds, MERGED_TERMS, wide)
        rounds |= xs[0] + (xs[1] if name == "addf" else -xs[1]) != result
    elif name == "mulf":  # it may be fused into its user, unrounded
        rounds |= (xs[0] * xs[1] != result) | (fmt is F64 and ~is_whole(*xs))
    return error + np.where(rounds, ulp(size, fmt), 0)


def dot_error(op, xs, errors):
    (a, b, c), (da, db, dc) = map(real, xs, op.operands), errors
    x, y = np.abs(a) + da, np.abs(b) + db
    error = x @ db + da @ y + dc
    is_cut = format_of(op.a) is F32 and op.precision != "ieee"
    whole = is_whole(a).all() & is_whole(b).all() & is_whole(c) & (error == 0)
    whole &= not is_cut or max(x.max(), y.max()) <= 2048
    error = error + summed(x @ y + np.abs(c) + dc, whole, a.shape[-1] + 1, format_of(op.result))
    return error + np.where(whole, 0, is_cut * 2.0**-9 * (x @ y))


def combination_error(op, x, error):
    def over(function, array):
        if isinstance(op, tt.ReduceOp):
            return function.reduce(array, op.axis)
        flipped = (op.axis,) * op.reverse
        return np.flip(function.accumulate(np.flip(array, flipped), op.axis), flipped)

    if op.regions[0].block.first_op.name != "arith.addf":  # a minimum or a maximum
        return over(np.maximum, error)
    x = real(x, op.operands[0])
    whole = over(np.logical_and, is_whole(x) & (error == 0))
    terms, fmt = x.shape[op.axis], format_of(op.results[0])
    return over(np.add, error) + summed(over(np.add, np.abs(x) + error), whole, terms, fmt)


def error_of(op, function, result, xs, errors):
    """Of an op that has one result."""
    match op:
        case arith.CmpFOp():
            distance = np.abs(np.subtract(*map(real, xs, op.operands)))
            return (sum(errors) > 0) & ~(distance > sum(errors))
        case arith.SelectOp():
            either = np.abs(real(xs[1], op.result) - real(xs[2], op.result)) + errors[1] + errors[2]
            return np.where(errors[0] > 0, either, np.where(xs[0], errors[1], errors[2]))
        case arith.BinaryOp() | arith.MathOp():
            return arithmetic_error(op, real(result, op.result), xs, errors)
        case arith.CastOp() | tt.FpToFpOp():
            size = np.abs(real(xs[0], op.source)) + errors[0]
            return np.where(errors[0] > 0, errors[0] + ulp(size, format_of(op.result)), 0)
        case tt.DotOp():
            return dot_error(op, xs, errors)
        case tt.CombiningOp():
            return combination_error(op, xs[0], errors[0])
        case tt.GatherOp():
            return function(errors[0], xs[1])
        case _:  # it moves elements
            return function(*errors)


def near(result, error, value):
    if not np.any(error):
        return result
    if fmt := format_of(value):  # once an overflow or a NaN may occur, anything may
        fits = np.abs(real(result, value)) + error < fmt.largest
        error = np.where(fits | (error == 0), error, np.inf)
    return Near(result, np.asarray(error, np.float64))


def may_round(op):
    rounding = arith.BinaryOp | arith.MathOp | tt.DotOp | tt.CombiningOp
    return isinstance(op, rounding) and len(op.results) == 1 and format_of(op.results[0])


def beyond(place, value):
    """The same place in the second half of an output, which holds the first half's tolerances."""
    if isinstance(place, Strided):
        return place._replace(base=beyond(place.base, value))
    return place._replace(addresses=place.addresses + SIZE * bytes_of(value))


class Tolerant(Machine):
    def _meaning(self, op):
        function = super()._meaning(op)
        if op.name.startswith("scf.") or isinstance(op.parent_op(), tt.CombiningOp):
            return function
        rounds = may_round(op)

        def run(*operands):
            if not rounds and not any(isinstance(x, Near) for x in operands):
                return function(*operands)
            xs = [x.value if isinstance(x, Near) else x for x in operands]
            found = function(*xs)
            errors = [
                x.error if isinstance(x, Near) else np.zeros(shape_of(value))
                for x, value in zip(operands, op.operands, strict=True)
            ]
            if not op.results:
                fmt = format_of(op.operands[1])
                error = np.where(errors[1] > 0, errors[1] + ulp(errors[1], fmt), 0)
                return function(beyond(xs[0], op.operands[1]), narrow(error, fmt), *xs[2:])
            if isinstance(op, tt.SplitOp):
                return list(map(near, found, function(*errors), op.results))
            result = found[0] if op.regions else found
            result = near(result, error_of(op, function, result, xs, errors), op.results[0])
            return [result] if op.regions else result

        return run


def expected_of(module):
    """The interpreter's outputs, each with its tolerances."""
    arguments = fresh_arguments()
    both = [np.concatenate([x, np.zeros_like(x)]) for x in arguments[OUTPUTS]]
    arguments[OUTPUTS] = both
    with mock.patch.object(launch, "Machine", Tolerant):
        launch.execute(module, GRID, arguments, NAMES)
    return [np.split(x, 2) for x in both]
