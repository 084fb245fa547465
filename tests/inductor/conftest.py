"""`torch.compile(backend="xdsl_xpu")`, with no C++ compiler within reach."""

import os
import re
from pathlib import Path

import pytest
import torch
import torch._inductor.compile_fx  # as in most programs, Inductor has looked for Triton already
import xdsl_xpu

pytest.register_assert_rewrite("compiling")


@pytest.fixture(scope="session", autouse=True)
def without_compilers(tmp_path_factory):
    """PATH has a link to every other command."""
    commands = tmp_path_factory.mktemp("bin")
    found = [path for folder in os.get_exec_path()[::-1] for path in Path(folder).glob("*")]
    for name, path in {path.name: path for path in found}.items():
        if not re.search(r"\+\+|\b(g?cc|clang|icp?x)\b", name):
            (commands / name).symlink_to(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(commands))
        patch.delenv("CXX", raising=False)
        yield


def pytest_configure(config):
    caches = config.rootpath / ".pytest_cache"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(caches / f"inductor-{torch.__version__}")
    os.environ.setdefault(
        "XPU_CACHE_DIR", str(caches / "unverified")
    )  # if tests/conftest.py did not
    torch._inductor.config.compile_threads = 1


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)
    with xdsl_xpu.use_device("cpu"):
        yield
