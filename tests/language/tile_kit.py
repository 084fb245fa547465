"""Runs a function of tiles in a kernel, and compares what it gives with NumPy arrays."""

import math

import ml_dtypes
import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl

bfloat16, e4m3, e5m2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float16, bfloat16, np.float32, np.float64]
#: Lengths below and above that of a work-group.
SMALL, LARGE = 8, 512


def over_dtypes(quick, every):
    """Parametrizes `dtype`. All but the quick ones are wide."""
    marks = {each: () if each in quick else pytest.mark.wide for each in every}
    cases = [pytest.param(each, id=np.dtype(each).name, marks=marks[each]) for each in every]
    return pytest.mark.parametrize("dtype", cases)


def sample(dtype, *shape, seed=0):
    """Integers over their whole range, or normal floats."""
    random = np.random.default_rng([seed, *shape])
    if dtype is bool:
        return random.random(shape) < 0.5
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return np.asarray(random.standard_normal(shape)).astype(dtype)


@triton.jit
def positions(SHAPE: tl.constexpr):
    return tl.arange(0, math.prod(SHAPE)).reshape(SHAPE)


@triton.jit
def apply(function: tl.constexpr, inputs, outputs, IN: tl.constexpr, OUT: tl.constexpr):
    results = function(*[tl.load(p + positions(shape)) for p, shape in zip(inputs, IN)])  # noqa: B905
    tl.static_assert(len(results) == len(outputs), f"{len(results)} results")
    for n in tl.static_range(len(outputs)):
        found: tl.constexpr = results[n].dtype, results[n].shape
        wanted: tl.constexpr = outputs[n].dtype.element_ty, OUT[n]
        tl.static_assert(found == wanted, f"result {n} is {found}, not {wanted}")
        tl.store(outputs[n] + positions(OUT[n]), results[n])


def run(function, inputs, like):
    inputs = tuple(np.array(each, order="C") for each in inputs)
    outputs = tuple(np.zeros(np.shape(each), np.asarray(each).dtype) for each in like)
    shapes = [tuple(each.shape for each in arrays) for arrays in (inputs, outputs)]
    apply[(1,)](function, inputs, outputs, *shapes)
    return outputs


def check(function, inputs, expected, rtol=0.0, atol=0.0):
    """The results must have the expected dtypes and shapes too."""
    for n, (found, wanted) in enumerate(
        zip(run(function, inputs, expected), expected, strict=True)
    ):
        if found.dtype.kind in "biu":
            np.testing.assert_array_equal(found, wanted, f"result {n}")
        else:
            found, wanted = found.astype(np.float64), np.asarray(wanted).astype(np.float64)
            np.testing.assert_allclose(found, wanted, rtol, atol, err_msg=f"result {n}")


def check_each(function, cases, reference, **tolerances):
    """One kernel runs `function` on each case, which is a tuple of arrays."""
    count = len(cases[0])

    def on_all(*tiles):
        starts = range(0, len(tiles), count)
        return [result for n in starts for result in function(*tiles[n : n + count])]

    with np.errstate(all="ignore"):
        expected = [result for case in cases for result in reference(*case)]
    check(on_all, [array for case in cases for array in case], expected, **tolerances)


def epsilon(dtype):
    return float(ml_dtypes.finfo(dtype).eps)
