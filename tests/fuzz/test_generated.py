"""A quick sample of what `make fuzz` checks at length, and the kernels that it has caught."""

from pathlib import Path

import pytest
from fuzz_checks import check
from fuzz_kernels import kernels
from fuzz_shrinking import shrink
from hypothesis import HealthCheck, Phase, given, seed, settings

FOUND = sorted((Path(__file__).parent / "found").glob("*.mlir"))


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
@sample(8)
@given(kernel=kernels)
def test_passes_keep_the_meaning_and_analyses_are_right(name, kernel):
    check(kernel, name)


@pytest.mark.devices("cpu", "emulate:pvc", "gpu")
@seed(2)
@sample(6)
@given(kernel=kernels)
def test_devices_agree_with_the_interpreter(device, kernel):
    check(kernel, device)


@pytest.mark.parametrize("path", FOUND, ids=lambda path: path.stem)
def test_a_kernel_that_once_failed(path):
    """Its first line names the check that failed."""
    text = path.read_text()
    check(text, text.split()[1].rstrip(":"))


@seed(3)
@sample(2)
@given(kernel=kernels)
def test_shrinking_keeps_the_failure_and_little_else(kernel):
    small = shrink(kernel, lambda text: "tt.store" in text or "tt.atomic" in text, tries=12)
    assert "tt.store" in small or "tt.atomic" in small
    assert len(small) < len(kernel)
