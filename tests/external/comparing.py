"""Compares a library's function with a reference that is computed in float64."""

import pytest
import torch

on_devices = [
    pytest.mark.usefixtures("device"),
    pytest.mark.devices("interpret", "cpu", pytest.param("simulate:pvc", marks=pytest.mark.wide)),
]

#: For the libraries that are slow to interpret. Some of their tests add `also_on_bmg`.
on_cpu = [
    pytest.mark.usefixtures("device"),
    pytest.mark.devices("cpu", pytest.param("simulate:bmg", marks=pytest.mark.wide)),
]
also_on_bmg = pytest.mark.devices("cpu", "simulate:bmg")

#: The error that an element may have, as a share of the reference's largest magnitude.
TOLERANCE = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 2e-2}


def assert_near(found, expected, tolerance, what="result"):
    assert found.shape == expected.shape, what
    error = (found.double() - expected).abs().max() / expected.abs().max()
    assert error.item() <= tolerance, what


def assert_rounded(found, exact):
    """Each narrow float is the nearest one. Division may be off in its last bits, deciding ties."""
    near = [(exact * nudge).to(found.dtype).float() for nudge in (1 - 1e-6, 1 + 1e-6)]
    assert ((found.float() == near[0]) | (found.float() == near[1])).all()


def attention(q, k, v, cap=0.0, window=None):
    """Causal, with the queries as the last tokens. Each is [token, head, depth]."""
    k, v = (x.double().repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = torch.einsum("qhd,khd->hqk", q.double(), k) * q.shape[2] ** -0.5
    scores = cap * (scores / cap).tanh() if cap else scores
    seen = torch.ones(len(q), len(k), dtype=torch.bool).tril(len(k) - len(q))
    seen = seen.triu(len(k) - len(q) - window + 1) if window else seen
    return torch.einsum("hqk,khd->qhd", scores.masked_fill(~seen, -torch.inf).softmax(-1), v)


def starts(lengths):
    return torch.tensor([0, *lengths]).cumsum(0).int()


def check(function, reference, *inputs, fixed=(), tolerance=None):
    """Checks the results, and the gradients of all `inputs`. Both functions also get `fixed`."""
    tolerance = tolerance or TOLERANCE[inputs[0].dtype]
    ours = [each.clone().requires_grad_() for each in inputs]
    exact = [each.double().requires_grad_() for each in inputs]
    # Copies, because these libraries overwrite their arguments and the incoming gradients.
    found = _as_tuple(function(*[each.clone() for each in ours], *fixed))
    expected = _as_tuple(reference(*exact, *fixed))
    for number, pair in enumerate(zip(found, expected, strict=True)):
        assert_near(*pair, tolerance, f"result {number}")

    seeds = [torch.randn_like(each) for each in found]
    torch.autograd.backward(expected, [each.double() for each in seeds])
    torch.autograd.backward(found, seeds)
    for number, (one, other) in enumerate(zip(ours, exact, strict=True)):
        assert_near(one.grad, other.grad, tolerance, f"gradient {number}")


def _as_tuple(results):
    return results if isinstance(results, tuple) else (results,)
