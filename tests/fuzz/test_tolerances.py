"""The tolerances of generated kernels are tight enough to show a wrong result."""

import random

import numpy as np
import pytest
from fuzz_arguments import DTYPES, FRACTIONS, GRID, REALS
from fuzz_checks import assert_agree
from fuzz_kernels import Generator
from fuzz_tolerances import expected_of
from xdsl.dialects.builtin import ModuleOp
from xdsl_xpu.dialects import tt
from xdsl_xpu.dialects.types import f32

SIZE, F32 = 64, list(DTYPES).index(f32)
X = FRACTIONS[REALS.index(f32)][:SIZE].astype(np.float64)


def outputs_of(compute):
    made = Generator(random.Random(0), doubles=True)
    b, one = made.b, made.b.constant(1)
    x = b.value(tt.LoadOp(made.grid_of((made.named["real_f32"], [one]), (SIZE,))))
    start = b.value(tt.AddPtrOp(made.named["out_f32"], b.mul(made.pid, SIZE)))
    b.insert(tt.StoreOp(made.grid_of((start, [one]), (SIZE,)), compute(made, x)))
    b.insert(tt.ReturnOp())
    return expected_of(ModuleOp([tt.FuncOp("kernel", made.block)]))


def softmax(made, x):
    powers = made.b.math("exp", x)
    return made.b.binary("divf", powers, made.spread(made.combined("addf", powers, 0), (SIZE,)))


@pytest.mark.parametrize(
    ("compute", "exact", "too_far"),
    [
        (softmax, np.exp(X) / np.exp(X).sum(), 1e-4),
        (lambda made, x: made.b.math("tanh", made.b.mul(x, x)), np.tanh(X * X), 1e-5),
        (lambda made, x: made.b.binary("precise_divf", 3.0, x), 3 / X, 2e-7),
    ],
)
def test_the_exact_result_passes_and_a_near_one_fails(compute, exact, too_far):
    expected = outputs_of(compute)
    found = [values.copy() for values, _ in expected]
    found[F32][: SIZE * GRID[0]] = np.tile(exact, GRID[0])
    assert_agree(found, expected, "from NumPy")
    found[F32][5] *= 1 + too_far
    with pytest.raises(AssertionError, match=r"out_f32\[5\]"):
        assert_agree(found, expected, "when off")
