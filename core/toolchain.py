"""Finds and runs Intel's offline compiler (ocloc), its disassembler (iga64) and spirv-val."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from pathlib import Path

from .errors import DeviceError, TritonError
from .system import default_cache_folder

_UNPACK = shlex.join([sys.executable, "-m", "xdsl_xpu.tools.toolchain"])


def toolchain_folder() -> Path:
    """Where `xpu-toolchain` unpacks them."""
    return default_cache_folder().with_name("xe-toolchain")


def find_tool(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path=toolchain_folder() / "bin")


def require_tool(name: str) -> str:
    if found := find_tool(name):
        return os.path.abspath(found)
    raise DeviceError(f"{name} is not on PATH", notes=[f"to get it, run: {_UNPACK}"])


@contextmanager
def scratch_folder(files: Mapping[str, bytes]) -> Generator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        yield Path(folder)


def run_tool(command: list[str], folder: Path, error: type[TritonError] = DeviceError) -> str:
    """Gives what it wrote to its standard output."""
    name, *arguments = command
    path = require_tool(name)
    done = subprocess.run([path, *arguments], cwd=folder, capture_output=True, errors="replace")
    if done.returncode:
        log = (done.stdout + done.stderr).strip()
        own = toolchain_folder() / "bin"
        advice = f"{path} may be too old: run {_UNPACK}, and put {own} first on PATH"
        problem = f"{name} refused the kernel (exit status {done.returncode}):\n{log}"
        raise error(problem, notes=[] if Path(path).parent == own else [advice])
    return done.stdout
