import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    "name", ["vector_add", "softmax", "dropout", "layer_norm", "flash_attention", "matmul"]
)
def test_example(device, name, capsys):
    """Each example checks its own results."""
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert f" on {device}" in capsys.readouterr().out
