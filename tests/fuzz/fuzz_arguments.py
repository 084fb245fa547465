"""The one signature that all generated kernels have, so that a kernel is only its text."""

import ml_dtypes
import numpy as np
from xdsl_xpu.dialects.types import bf16, f16, f32, f64, i8, i16, i32, i64

DTYPES = {
    i8: np.int8,
    i16: np.int16,
    i32: np.int32,
    i64: np.int64,
    f16: np.float16,
    bf16: ml_dtypes.bfloat16,
    f32: np.float32,
    f64: np.float64,
}
GRID = (3, 1, 1)
SIZE = 1 << 16  # elements in each array
SMALL = 4  # input floats are whole numbers up to this; input integers are anything
SCALARS = {"one": 1, "three": 3, "odd": 37, "even": 48, "wide": 128, "minus": -5, "huge": 2**31 - 9}
REALS = [f16, bf16, f32]  # each has a second input, of fractions
ARRAYS = {f"{side}_{element}": element for side in ("in", "out") for element in DTYPES}
ARRAYS |= {f"real_{element}": element for element in REALS}
NAMES = [*ARRAYS, *SCALARS]
OUTPUTS = slice(len(DTYPES), 2 * len(DTYPES))


def _aligned(values):
    """On a multiple of 16 bytes, as the kernels' hints say."""
    raw = np.empty(values.nbytes + 16, np.uint8)
    array = raw[-raw.ctypes.data % 16 :][: values.nbytes].view(values.dtype)
    array[:] = values
    return array


def _input(dtype, rng):
    if np.dtype(dtype).kind != "i":
        return rng.integers(-SMALL, SMALL + 1, SIZE).astype(dtype)
    limits = np.iinfo(dtype)
    anything = rng.integers(limits.min, limits.max, SIZE, dtype, endpoint=True)
    edges = rng.choice(np.array([0, 1, -1, limits.min, limits.max], dtype), SIZE)
    return np.choose(rng.integers(0, 4, SIZE), [anything, anything, edges, anything % 16])


INPUTS = [_aligned(_input(dtype, np.random.default_rng(0))) for dtype in DTYPES.values()]
FRACTIONS = [_aligned(np.random.default_rng(1).normal(size=SIZE).astype(DTYPES[e])) for e in REALS]


def fresh_arguments():
    outputs = [_aligned(np.full(SIZE, 3, dtype)) for dtype in DTYPES.values()]
    return [*INPUTS, *outputs, *FRACTIONS, *SCALARS.values()]
