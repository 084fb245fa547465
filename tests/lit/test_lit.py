"""Runs the RUN lines of every .mlir file here in this process, which saves a start-up for each.

A line is commands joined by `|`. A command may start with `not` and end with `2>&1`.
"""

import io
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import filecheck.main
import pytest
from xdsl_xpu.passes import all_passes

ROOT = Path(__file__).parent
FILES = sorted(ROOT.rglob("*.mlir"))


def stream(data=b""):
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", "backslashreplace", write_through=True)


def call(words, data):
    """The exit status, the output and the errors of one command."""
    out = stream()
    err = out if words[-1] == "2>&1" else stream()
    name, *arguments = [word for word in words if word != "2>&1"]
    with patch.object(sys, "stdin", stream(data)), redirect_stdout(out), redirect_stderr(err):
        try:
            if name.lower() == "filecheck":
                status = filecheck.main.main([name, *arguments])
            else:
                status = import_module(f"xdsl_xpu.tools.{name.removeprefix('xpu-')}").main(
                    arguments
                )
        except SystemExit as stop:
            status = stop.code
    return status, out.buffer.getvalue(), err.buffer.getvalue()


def run_lines(path):
    lines = "\n".join(re.findall(r"// RUN: *(.*)", path.read_text("utf-8"))).replace("\\\n", " ")
    assert lines, "the file has no RUN line"
    return [shlex.split(line) for line in lines.split("\n")]


def first_failure(line, path, scratch):
    """The command of a RUN line that fails, and what it shows. None if they all succeed."""
    places = {"%s": str(path), "%S": str(path.parent), "%t": str(scratch / "t")}
    commands, data = [[]], b""
    for word in line:
        if word == "|":
            commands.append([])
        else:
            commands[-1].append(re.sub("%[sSt]", lambda found: places[found[0]], word))
    for words in commands:
        must_fail = words[0] == "not"
        status, output, errors = call(words[must_fail:], data)
        if bool(status) != must_fail:
            shown = b"\n".join([errors, output, b"its input:", data]).decode(errors="replace")
            return f"{shlex.join(words)} gave status {status}\n{shown}"
        data = output
    return None


def run_file(path, scratch):
    for line in run_lines(path):
        if failure := first_failure(line, path, scratch):
            pytest.fail(failure, pytrace=False)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_file(path, tmp_path):
    run_file(path, tmp_path)


@pytest.mark.parametrize("name", [kind.name for kind in all_passes()])
def test_some_check_fails_without_the_pass(name, tmp_path):
    for path in sorted(FILES, key=lambda path: path.stat().st_size):
        for line in run_lines(path):
            rest = [word for word in line if word.partition("=")[0] != f"--{name}"]
            failure = rest != line and first_failure(rest, path, tmp_path)
            if failure and (
                failure.startswith(("filecheck", "not ")) or "was not produced" in failure
            ):
                return
    pytest.fail(f"no RUN line has --{name} and a check that needs it")


def test_a_wrong_check_fails(tmp_path):
    path = tmp_path / "wrong.mlir"
    path.write_text("// RUN: xpu-opt %s | filecheck %s\n// CHECK: tt.func\nmodule {}\n")
    with pytest.raises(pytest.fail.Exception, match="filecheck"):
        run_file(path, tmp_path)


def test_lit_itself_runs_a_file():
    lit = [sys.executable, "-c", "from lit.main import main; main()"]
    done = subprocess.run(
        [*lit, "-v", ROOT / "dialects/aliases.mlir"], capture_output=True, text=True
    )
    assert "PASS: " in done.stdout and done.returncode == 0, done.stdout + done.stderr
