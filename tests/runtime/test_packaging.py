import ast
import os
import re
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import xdsl_xpu
from launch_kit import ROOT, finish, python, start
from xdsl_xpu.runtime import sycl

FOLDERS = (
    *("core", "dialects", "interpreter", "simulator", "passes", "language"),
    *("compiler", "runtime", "ops", "compat", "tools"),
)
SOURCES = [path.relative_to(ROOT) for name in FOLDERS for path in (ROOT / name).rglob("*.py")]
MATMUL = str(ROOT / "examples" / "matmul.py")
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
on_cpu = pytest.mark.devices("cpu")


def test_every_package_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    present = {".".join(["xdsl_xpu", *path.parent.parts]) for path in SOURCES}
    assert set(listed) == {"xdsl_xpu", *present}


@on_cpu
def test_the_newest_dpctl_allowed_is_the_one_tested(device):
    """Before raising the bound, see that these private names still mean the same."""
    (bound,) = re.findall(r'"dpctl>=[\d.]+,<0\.(\d+);', (ROOT / "pyproject.toml").read_text())
    dpctl = sycl.dpctl()
    minor = int(dpctl.__version__.split(".")[1])
    assert minor == int(bound) - 1 if os.environ.get("CI") else minor < int(bound)
    memory = sycl.allocate(xdsl_xpu.get_device().queue, 1)
    assert memory._pointer == memory.__sycl_usm_array_interface__["data"][0]
    assert "SyclKernel_Make" in dpctl.program._program.__pyx_capi__


def test_dpctls_new_names_are_preferred(monkeypatch):
    def build(queue, spirv, flags):
        return {b"good": "a bundle"}[spirv]

    names = {"create_kernel_bundle_from_spirv": build, "SyclKernelBundleCompilationError": KeyError}
    monkeypatch.setattr(sycl, "dpctl", lambda: SimpleNamespace(program=SimpleNamespace(**names)))
    assert [sycl.build_program(None, each, "") for each in (b"good", b"bad")] == ["a bundle", None]


def test_a_folder_imports_only_from_those_before_it():
    wrong = []
    for path in SOURCES:
        for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            names, level = [alias.name for alias in node.names], getattr(node, "level", 0)
            tops = {
                name.split(".")[0]
                for name in ([node.module] if getattr(node, "module", None) else names)
            }
            allowed = {*FOLDERS[: FOLDERS.index(path.parts[0]) + 1], "__version__"}
            if path.parts[0] == "simulator":  # so that it shares no mistake with the passes
                allowed = {"core", "simulator"}
            if "xdsl_xpu" in tops or (level == len(path.parts) and not tops <= allowed):
                wrong.append(f"{path}:{node.lineno}")
    assert not wrong


def test_a_stage_takes_only_what_another_exports():
    stages = "tile|gpu|cpu|lane|emulate|spirv"
    paths = [path for path in SOURCES if re.match(f"passes/({stages})/", path.as_posix())]
    private = re.compile(rf"from \.\.+({stages})\.")
    assert paths and not [path for path in paths if private.search((ROOT / path).read_text())]


def test_the_public_names_exist_and_are_typed():
    imports = re.search(r"(?s)if TYPE_CHECKING:(.*?)\n\n", (ROOT / "__init__.py").read_text())[0]
    typed = {node.name for node in ast.walk(ast.parse(imports)) if isinstance(node, ast.alias)}
    assert typed == set(xdsl_xpu.__all__)
    assert all(getattr(xdsl_xpu, name) for name in xdsl_xpu.__all__)


@on_cpu
def test_the_example_finds_a_device_by_itself(device, tmp_path):
    out, err = finish(start([MATMUL], tmp_path, OCL_ICD_FILENAMES=""))
    assert re.search(r"matches NumPy.*\nran on (cpu|gpu)", out) and not err


def test_without_dpctl_all_but_the_devices_works(tmp_path):
    script = f"""
        import runpy, sys
        sys.modules["dpctl"] = None
        import launch_kit, xdsl_xpu
        from xdsl_xpu.tools import info, opt

        for _ in range(2):
            runpy.run_path({MATMUL!r}, run_name="__main__")
        source = xdsl_xpu.ASTSource(launch_kit.put, {{"out": "*i32", "value": "i32"}})
        open("put.ttir", "w").write(xdsl_xpu.compile(source, "pvc").asm["ttir"])
        assert opt.main(["put.ttir"]) == info.main([]) == 0
        assert info.main(["--device", "cpu"]) == 1
    """
    out, err = python(tmp_path, script)
    assert out.count("ran on interpret") == 2 and "tt.store" in out
    assert err.count("slow interpreter") == 1 and "error: dpctl cannot be imported" in err


TRITON_PROGRAM = """
    import subprocess, sys
    import numpy as np
    import triton
    import triton.language as tl
    import triton.language.extra.libdevice
    import triton.runtime.errors, triton.testing
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, CompiledKernel
    from triton.compiler.compiler import compile
    from triton.compiler.errors import CompilationError
    from triton.language.extra import libdevice
    from triton.runtime import Autotuner, OutOfResources, driver
    from triton.runtime.autotuner import Config, Heuristics
    from triton.runtime.driver import driver as same_driver
    from triton.runtime.jit import JITFunction, KernelInterface
    from triton.testing import do_bench
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.jit
    def kernel(out, N: tl.constexpr):
        tl.store(out, libdevice.pow(2.0, tl.load(out)) + triton.cdiv(N, 4))

    triton.set_allocator(lambda size, alignment, stream: None)
    kernel[(1,)](out := np.full(1, 3, np.float32), triton.next_power_of_2(5))
    built = compile(ASTSource(kernel, {"out": "*fp32"}, {"N": 4}), GPUTarget("xpu", "bmg", 16))
    assert isinstance(built, CompiledKernel) and isinstance(kernel, JITFunction)
    assert driver is same_driver is triton.runtime.driver and tl is sys.modules["xdsl_xpu.language"]
    assert driver.active.utils.get_device_properties(0)["max_shared_mem"] > 0
    child = "import triton.language; assert triton.__name__ == 'xdsl_xpu'"
    assert sys.argv[1:] or subprocess.run([sys.executable, "-c", child]).returncode == 0
    print(out[0], triton.__version__, driver.active.get_current_target().backend, sys.argv[1:])
"""


def test_an_unchanged_triton_program_runs_as_a_script_and_as_a_module(tmp_path):
    out, _ = python(tmp_path, TRITON_PROGRAM, "-m", "xdsl_xpu", XPU_DEVICE="interpret")
    assert out == "10.0 3.9.0 cpu []\n"
    command = ["-m", "xdsl_xpu", "-m", "script0", "--flag"]
    assert finish(start(command, tmp_path, TRITON_INTERPRET=1))[0].endswith("['--flag']\n")
    assert "no file" in finish(start(["-m", "xdsl_xpu", "absent.py"], tmp_path), status=2)[1]


def test_a_private_module_is_not_one_of_tritons(tmp_path):
    script = """
        import importlib, pytest, xdsl_xpu
        xdsl_xpu.as_triton()
        for path in xdsl_xpu.compat.paths.SHARED:
            assert importlib.import_module(f"triton.{path}").__name__.startswith("xdsl_xpu.")
        for path in ("passes", "passes.tile", "compiler.cache", "language.tensors", "absent"):
            with pytest.raises(ModuleNotFoundError, match="No module named 'triton."):
                importlib.import_module(f"triton.{path}")
    """
    python(tmp_path, script)


@pytest.fixture
def other_triton(tmp_path):
    (tmp_path / "triton" / "profiler").mkdir(parents=True)
    (tmp_path / "triton" / "__init__.py").write_text("")
    (tmp_path / "triton" / "profiler" / "__init__.py").write_text("")


def test_a_real_triton_that_is_already_imported_is_named(tmp_path, other_triton):
    _, err = python(tmp_path, "import triton, xdsl_xpu; xdsl_xpu.as_triton()", status=1)
    assert f"already imported, from {tmp_path / 'triton'}" in err


@needs_torch
def test_pytorch_works_beside_us(tmp_path, other_triton):
    script = """
        import importlib.util, xdsl_xpu
        from launch_kit import add
        xdsl_xpu.as_triton()
        xdsl_xpu.as_triton()
        import torch, torch._dynamo, torch._inductor.runtime.triton_compat, triton

        assert triton is xdsl_xpu and importlib.util.find_spec("triton")
        assert not importlib.util.find_spec("triton.profiler")
        weight = torch.ones(2, requires_grad=True)
        optimizer = torch.optim.AdamW([weight], lr=0.5, weight_decay=0)
        torch.compile(lambda w: (w * w).sum(), backend="eager")(weight).backward()
        optimizer.step()

        def doubled(x):
            add[lambda meta: (1,)](x, x * 1, out := torch.empty(16), 16)
            return out + 1

        assert torch.compile(doubled, backend="aot_eager")(torch.ones(16)).tolist() == [3] * 16
        print(round(weight[0].item(), 3), triton.runtime.driver.active.get_active_torch_device())
    """
    assert python(tmp_path, script, XPU_DEVICE="interpret")[0] == "0.5 cpu\n"


@needs_torch
@on_cpu
def test_two_ranks_under_torchrun(device, tmp_path):
    example = str(ROOT / "examples" / "tensor_parallel.py")
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    out, _ = finish(start([*launcher, "--nproc-per-node=2", example], tmp_path))
    assert out.count("matches NumPy") == 2


@pytest.mark.wide
@pytest.mark.parametrize("how", ["wheel", "git"])
def test_the_example_runs_from_an_install(tmp_path, how):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=clean, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    clean = {name: value for name, value in os.environ.items() if name != "OCL_ICD_FILENAMES"}
    run(sys.executable, "-m", "venv", "venv")
    pip, package = ["venv/bin/python", "-m", "pip"], f"git+{ROOT.as_uri()}"
    if how == "wheel":
        run("git", "clone", ROOT, "clone")
        run(*pip, "wheel", "--no-deps", "./clone")
        (package,) = tmp_path.glob("*.whl")
    run(*pip, "install", package)
    assert "matches NumPy" in run("venv/bin/python", MATMUL)
    assert "Devices" in run("venv/bin/xpu-info")
