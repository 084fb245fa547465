"""The manual's programs and the examples that use the back end."""

import re
import runpy
from pathlib import Path

import pytest
import xdsl_xpu
from compiling import HAS_REAL_TRITON

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/torch-compile.md"])
def test_the_manual(page, tmp_path):
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"))
    programs = [block for block in blocks if 'backend="xdsl_xpu"' in block]
    assert programs
    for number, program in enumerate(programs):
        if "fullgraph" in program and HAS_REAL_TRITON:
            continue
        (script := tmp_path / f"example{number}.py").write_text(program)
        with xdsl_xpu.profile() as seen:
            runpy.run_path(str(script))
        assert any(launch.kernel.startswith("triton_") for launch in seen.launches)


@pytest.mark.wide
@pytest.mark.parametrize("name", ["compiled_model", "flex_attention"])
def test_an_example(name, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out.endswith(" on cpu\n")
