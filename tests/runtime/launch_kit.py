"""Small kernels and helpers that the runtime's tests share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import xdsl_xpu as xpu
import xdsl_xpu.language as tl

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


@xpu.jit
def add(x, y, out, n, B: tl.constexpr = 16):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


@xpu.jit(do_not_specialize=["n", "step", "out_step"], do_not_specialize_on_alignment=["x", "out"])
def copy(x, out, n, step, out_step):
    i = tl.arange(0, 16)
    tl.store(out + i * out_step, tl.load(x + i * step, mask=i < n), mask=i < n)


@xpu.jit
def put(out, value):
    tl.store(out, value)


def fresh(kernel):
    """The same kernel, with nothing compiled in memory."""
    return xpu.jit(kernel.fn)


def start_python(folder, source, *arguments, **variables):
    """Starts a script, which may import this module."""
    script = folder / f"script{len(list(folder.glob('script*.py')))}.py"
    script.write_text(textwrap.dedent(source))
    return start([*arguments, script], folder, **variables)


def start(arguments, folder, **variables):
    paths = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths} | {k: str(v) for k, v in variables.items()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, **pipes)


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, out + err
    return out, err


def python(folder, source, *arguments, status=0, **variables):
    return finish(start_python(folder, source, *arguments, **variables), status)
