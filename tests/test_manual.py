"""Runs the manual's code and commands, and follows its links."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xdsl_xpu
import xdsl_xpu.language as tl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
on_cpu = pytest.mark.devices("cpu")


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text(encoding="utf-8"))


def commands(page):
    """Each of our commands, with what the page shows it printing."""
    for block in blocks(page, "sh"):
        yield from ((line, "") for line in re.findall(r"(?m)^xpu-(?:.*\\\n)*.*", block))
    for block in blocks(page, "console"):
        yield from re.findall(r"(?m)^\$ (xpu-.*)\n((?:[^$\n].*\n)*)", block)


def each(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: page.stem)


@xdsl_xpu.jit
def kernel(x, y, BLOCK: tl.constexpr = 64):
    i = tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i) + 1)


def taken_for_granted():
    """The names that short examples use without defining them."""
    heads = np.ones((1, 2, 16, 16), np.float32)
    names = {"xdsl_xpu": xdsl_xpu, "triton": xdsl_xpu, "tl": tl, "np": np, "cdiv": xdsl_xpu.cdiv}
    names |= {"kernel": kernel, "grid": (1,), "n": 256, "weights": np.ones((64, 8), np.float32)}
    return names | dict.fromkeys("qkv", heads)


def programs(page):
    """tests/inductor runs those that use the back end for torch.compile."""
    return [block for block in blocks(page, "python") if 'backend="xdsl_xpu"' not in block]


@on_cpu
@each(page for page in PAGES if programs(page))
def test_the_code_runs(device, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "example.py"
    script.write_text("\n".join(programs(page)), encoding="utf-8")
    runpy.run_path(str(script), taken_for_granted())


@on_cpu
@each(page for page in PAGES if any(commands(page)))
def test_the_commands_run(device, ocloc, page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    ttir = shutil.copy(ROOT / "tests/tools/kernel.ttir", tmp_path)
    (tmp_path / "kernel.ttgir").write_text(xdsl_xpu.compile(ttir, "pvc").asm["ttgir"])
    with xdsl_xpu.dump_launches(tmp_path / "dumps"):
        kernel[1,](np.zeros(64, np.float32), None)
    next((tmp_path / "dumps").iterdir()).rename(tmp_path / "DUMP")
    for command, shown in commands(page):
        if "gpu:0" not in xdsl_xpu.list_devices():
            command = command.replace("--device gpu", "--device interpret")
        done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        assert not shown or done.stdout.split() == shown.split()


@each(PAGES)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"docs/[\w-]+\.md", PAGES[0].read_text(encoding="utf-8")))
    assert listed == {f"docs/{page.name}" for page in PAGES[1:]}


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="its pdb stops one line earlier")
def test_the_debugger_session_is_as_shown(tmp_path):
    page = ROOT / "docs/debugging.md"
    (tmp_path / "center.py").write_text(blocks(page, "python")[-1])
    command, _, shown = blocks(page, "console")[0].removeprefix("$ ").partition("\n")
    command = command.replace("python", shlex.quote(sys.executable))
    typed = "".join(re.findall(prompt := r"(?<=\(Pdb\) ).*\n", shown))
    done = subprocess.run(
        command, shell=True, cwd=tmp_path, input=typed, capture_output=True, text=True
    )
    assert done.stdout.replace(f"{tmp_path}/", "") == re.sub(prompt, "", shown), done.stderr
