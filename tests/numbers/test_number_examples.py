"""Each example checks its own result against NumPy."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
ENDINGS = {
    "mx_matmul": "is right",
    "split_k": "agree with NumPy",
    "histogram": "of 100000 values",
    "spin_lock": "every column's maximum",
}


def check_example(name, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert ENDINGS[name] in capsys.readouterr().out


@pytest.mark.devices("interpret", "cpu", "gpu")
@pytest.mark.parametrize("name", ENDINGS)
def test_example(device, name, capsys):
    check_example(name, capsys)


@pytest.mark.wide
@pytest.mark.devices("simulate:pvc")
@pytest.mark.parametrize("name", ENDINGS)
def test_example_as_gpu_code(device, name, capsys):
    check_example(name, capsys)
