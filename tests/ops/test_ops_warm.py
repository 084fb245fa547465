"""A call that is repeated takes a generated function, which checks all that the first call did."""

import numpy as np
import pytest
import torch
from xdsl_xpu import LaunchError, ops, to_device
from xdsl_xpu.ops._operator import Operator

pytestmark = [pytest.mark.devices("cpu"), pytest.mark.usefixtures("device")]


def warmed(call):
    return [call() for _ in range(3)][-1]


@pytest.mark.parametrize("make", [np.asarray, torch.from_numpy, to_device])
def test_a_warm_call_plans_nothing_and_makes_a_new_result(make, monkeypatch):
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    first = warmed(lambda: ops.mul(make(x), 2.0))
    monkeypatch.setattr(Operator, "_call", None)
    np.testing.assert_array_equal(ops.mul(make(x + 1), 2.0), 2 * x + 2)
    np.testing.assert_array_equal(first, 2 * x)


@pytest.mark.parametrize("make", [np.asarray, torch.from_numpy])
def test_other_layouts_and_numbers_are_not_taken_for_it(make):
    x = np.arange(1, 37, dtype=np.float32).reshape(6, 6)
    for _ in range(3):
        for array in (x, x.T, x.astype(np.float64), x[:5]):
            for factor in (0.0, -0.0, 3):
                found = np.asarray(ops.mul(make(array), factor))
                assert found.tobytes() == (array * factor).tobytes()


def test_a_result_that_comes_to_overlap_an_input_is_right():
    memory = np.arange(40_000, dtype=np.float32)
    warmed(lambda: ops.add(memory[:16_400], 1.0, out=np.empty(16_400, np.float32)))
    expected = memory[:16_400] + 1
    np.testing.assert_array_equal(ops.add(memory[:16_400], 1.0, out=memory[8:16_408]), expected)


def test_indices_and_read_only_results_are_still_checked():
    x, index, out = np.ones((4, 8), np.float32), np.array([0, 3]), np.empty((2, 8), np.float32)
    warmed(lambda: ops.index_select(x, 0, index, out=out))
    with pytest.raises(LaunchError, match="holds the index -1"):
        ops.index_select(x, 0, index - 1, out=out)
    out.flags.writeable = False
    with pytest.raises(LaunchError, match="read-only"):
        ops.index_select(x, 0, index, out=out)


def test_autograd_still_sees_the_call():
    x, out = torch.ones(8), torch.empty(8)
    warmed(lambda: (ops.mul(x, 3.0), ops.mul(x, 3.0, out=out)))
    version = out._version
    ops.mul(x, 3.0, out=out)
    assert out._version > version
    ops.mul(x.requires_grad_(), 3.0).sum().backward()
    assert x.grad.eq(3).all()


def test_a_transform_refuses_a_warm_call_as_it_does_the_first():
    x = torch.ones(8)
    warmed(lambda: ops.relu(x))
    with pytest.raises(LaunchError, match=r"torch\.func\.grad"):
        torch.func.grad(lambda y: (y * ops.relu(x)).sum())(torch.ones(8))
