"""A quick sample of what `make fuzz` checks at length, and the kernels that it has caught."""

import random
from pathlib import Path

import pytest
from campaign import failure_of
from fuzz_checks import check
from fuzz_kernels import generate, kernels
from fuzz_shrinking import shrink
from hypothesis import HealthCheck, Phase, given, seed, settings
from xdsl_xpu.dialects import arith
from xdsl_xpu.passes.analysis import indices

FOUND = sorted((Path(__file__).parent / "found").glob("*.mlir"))
SHORT = kernels(most_ops=120)


def sample(count):
    return settings(
        max_examples=count,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


@pytest.mark.parametrize("name", ["passes:pvc", "passes:cpu", "dumped:passes:pvc"])
@seed(1)
@sample(6)
@given(kernel=SHORT)
def test_passes_keep_the_meaning_and_analyses_are_right(name, kernel):
    check(kernel, name)


@pytest.mark.devices("cpu", "simulate:pvc", "gpu")
@seed(2)
@sample(4)
@given(kernel=SHORT)
def test_devices_agree_with_the_interpreter(device, kernel):
    check(kernel, device)


@pytest.mark.parametrize("path", FOUND, ids=lambda path: path.stem)
def test_a_kernel_that_once_failed(path, ocloc):
    """Its first line names the check that failed."""
    text = path.read_text()
    check(text, text.split()[1].rstrip(":"))


def failure(text):
    return failure_of(text, "passes:cpu") or ""


def first_failing(words):
    texts = (generate(random.Random(number), most_ops=100) for number in range(40))
    return next(text for text in texts if words in failure(text))


def test_a_wrong_rewrite_is_caught_and_shrunk(monkeypatch):
    monkeypatch.setattr(arith.BINARY["addi"], "identity", 16)
    text = first_failing("wrong numbers after canonicalize")
    small = shrink(text, lambda text: "wrong numbers" in failure(text), tries=10)
    assert "wrong numbers" in failure(small) and len(small) < len(text)


def test_a_false_claim_is_caught(monkeypatch):
    monkeypatch.setitem(indices._STEPS, "arith.addi", lambda x, y: x - y)
    assert first_failing("the form is wrong")
