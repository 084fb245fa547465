import json
import os
import re
import shutil
import subprocess
import sys
from html import unescape
from pathlib import Path

import pytest
import xdsl_xpu
from xdsl_xpu.compiler.ocloc import Build
from xdsl_xpu.tools.compile import main

KERNEL = str(Path(__file__).with_name("kernel.ttir"))
HOSTILE = "</div><script>document.title = 'hacked'</script> &amp;"
SOURCE = f"""import triton
import triton.language as tl

@triton.autotune([triton.Config({{"B": 64}})], key=[])
@triton.jit
def spread(x, n, B: tl.constexpr, T: tl.constexpr = tl.float32):
    at = tl.arange(0, B)
    got = tl.load(x + at * n)  # {HOSTILE}
    tl.store(x + at, got.to(T))

if __name__ == "__main__":
    raise SystemExit("this part must not run")
"""


@pytest.fixture
def script(tmp_path):
    """A Triton program. Loading it makes `triton` ours, which other tests must not see."""
    (path := tmp_path / "k.py").write_text(SOURCE)
    finders = list(sys.meta_path)
    yield str(path)
    sys.meta_path[:] = finders
    for name in [name for name in sys.modules if name.partition(".")[0] == "triton"]:
        del sys.modules[name]


def test_the_binary_is_that_of_compile(tmp_path):
    assert main([KERNEL, "--target", "bmg", "--num-warps", "2", "-o", str(tmp_path / "k")]) == 0
    assert (tmp_path / "k").read_bytes() == xdsl_xpu.compile(KERNEL, "bmg", {"num_warps": 2}).kernel


@pytest.mark.parametrize(("stage", "mark"), [("ttgir", "#ttig.dpas"), ("spirv", "spirv.Function")])
def test_text_of_a_stage(stage, mark, capsys):
    assert main([KERNEL, "--emit", stage]) == 0
    assert mark in capsys.readouterr().out


def test_what_ocloc_gives(ocloc, capsysbinary):
    assert main([KERNEL, "--emit", "zebin"]) == 0
    assert capsysbinary.readouterr().out.startswith(b"\x7fELF")
    assert main([KERNEL, "--emit", "asm", "--grf-mode", "256", "--json"]) == 0
    assembly, report = capsysbinary.readouterr()
    figures = json.loads(report)
    assert (figures["registers"], figures["spills"]) == (256, 0)
    assert figures["counts"]["dpas"] == assembly.count(b"dpas.") > 0


def test_the_report_says_why_not_better(capsys, monkeypatch):
    monkeypatch.delenv("CI", raising=False)  # where a missing tool fails any compile
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    report = xdsl_xpu.compile(KERNEL, "dg2").report()
    remarks = {(remark.line, remark.kind): remark.text for remark in report.remarks}
    assert sorted(remarks) == [(10, "load"), (11, "load"), (12, "dot"), (15, "store")]
    assert "DPAS" in remarks[12, "dot"] and "the target has none" in remarks[10, "load"]
    assert main([KERNEL, "--target", "dg2", "--report"]) == 0
    assert capsys.readouterr().out == f"{report}\n"
    assert report.registers is None and "ocloc is not on PATH" in str(report)


def test_a_python_kernel(script, capsys):
    assert main([f"{script}:spread", "-s", "*fp32:16, i32, T=tl.float16, B=32", "--emit=ttir"]) == 0
    out = capsys.readouterr().out
    assert "{tt.divisibility = 16 : i32}" in out and "tensor<32xf16>" in out


@pytest.mark.parametrize(
    ("name", "signature", "cause"),
    [
        ("other", "", "its @jit functions are: spread"),
        ("spread", "*fp32, i32", "lacks 'B'"),
        ("spread", "*fp32, i32, i32", "B is a constexpr"),
        ("spread", "*fp32, int, 4", "neither a type"),
        ("spread", "*fp32, i32, 48", "k.py:7:10: error:"),
    ],
)
def test_mistakes(script, capsys, name, signature, cause):
    assert main([f"{script}:{name}", "-s", signature]) == 1
    assert cause in capsys.readouterr().err


def test_a_page_shows_no_file_that_a_location_merely_names(tmp_path):
    (secret := tmp_path / "secret.txt").write_text("swordfish\n")
    (path := tmp_path / "k.mlir").write_text(f'tt.func @k() {{ tt.return loc("{secret}":1:1) }}')
    page = xdsl_xpu.compile(path, "cpu").report().to_html()
    assert "secret.txt" in page and "swordfish" not in page


def test_the_page(script, tmp_path):
    page = tmp_path / "k.html"
    assert main([script, "-s", "*fp32, i32, 64", "--target", "cpu", "--html", str(page)]) == 0
    html = page.read_text()
    assert html.count("<script>") == 1 and HOSTILE in unescape(html)
    assert not re.search("src=|href=|url\\(|@import", html)

    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH, so the page's links go unchecked")
    click = """<script>document.querySelector('[data-number="8"]').click()</script></body>"""
    page.write_text(html.replace("</body>", click))
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    shown = subprocess.run(
        [*command, page.as_uri()], capture_output=True, timeout=120
    ).stdout.decode()
    chosen = "\n".join(re.findall(r'class="chosen">(.*)', shown))
    assert "tl.load" in chosen and "tt.load" in chosen and "xe.load" in chosen
    assert "tt.store" not in chosen and "<title>spread for cpu</title>" in shown


def test_the_main_loop_is_not_one_that_holds_the_others():
    quick, fallback = ["dpas", "dpas", "jmpi L2"], ["dpas", "mov", "dpas", "jmpi L3"]
    lines = ["L1:", "L2:", *quick, "L3:", *fallback, "L4:", "mov", "jmpi L4", "jmpi L1"]
    assert Build(b"", "\n".join(lines), 128, 0, 16).main_loop == quick
