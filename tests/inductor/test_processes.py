"""Whole programs: what they must import, their caches, their workers, and several ranks."""

import json

import pytest
from compiling import HAS_REAL_TRITON, run_script

PROGRAM = """
    import json, torch
    from torch._dynamo.utils import counters

    def function(x):
        return (x.sin() * 2).softmax(-1)

    fast = torch.compile(function, {backend})
    {before}
    import xdsl_xpu
    x = torch.randn(4, 40, requires_grad=True)
    with xdsl_xpu.profile() as seen:
        found, expected = (torch.autograd.grad(f(x).square().sum(), x) for f in (fast, function))
    torch.testing.assert_close(found, expected)
    compiled_here = "xdsl_xpu.compiler.pipelines" in __import__("sys").modules
    hits = counters["aot_autograd"]["autograd_cache_hit"]
    print(json.dumps([len(seen.launches), seen.launches[0].device, compiled_here, hits]))
"""
WORKERS = """
    from torch._inductor.async_compile import AsyncCompile
    AsyncCompile.wait_pool_ready(600)
"""


def run(folder, *command, backend="backend='xdsl_xpu'", before="", first="", **variables):
    source = f"    {first}\n" + PROGRAM.format(backend=backend, before=before)
    variables = {"TORCHINDUCTOR_COMPILE_THREADS": 2 if before else 1} | variables
    return json.loads(run_script(folder, source, *command, **variables))


def test_a_second_process_compiles_nothing(tmp_path):
    assert run(tmp_path, XPU_DEVICE="cpu") == [2, "cpu", True, 0]
    assert run(tmp_path, XPU_DEVICE="cpu") == [2, "cpu", False, 1]


@pytest.mark.wide
def test_workers_compile(tmp_path):
    assert run(tmp_path, before=WORKERS, XPU_DEVICE="cpu") == [2, "cpu", False, 0]


@pytest.mark.wide
def test_a_device_that_the_workers_do_not_know_of(tmp_path):
    before = WORKERS + "    import xdsl_xpu; xdsl_xpu.set_device('emulate:pvc')"
    assert run(tmp_path, before=before, XPU_DEVICE="cpu") == [2, "emulate:pvc", True, 0]


@pytest.mark.wide
@pytest.mark.parametrize("how", ["as_triton", "-m"])
def test_inductors_own_path(tmp_path, how):
    command = ["-m", "xdsl_xpu"] if how == "-m" else []
    first = "" if command else "import xdsl_xpu; xdsl_xpu.as_triton()"
    backend = "options={'cpu_backend': 'triton'}"
    count, *rest = run(
        tmp_path, *command, backend=backend, before=WORKERS, first=first, XPU_DEVICE="cpu"
    )
    assert count >= 2 and rest == ["cpu", False, 0]


@pytest.mark.wide
def test_a_users_kernel_in_a_cached_graph(tmp_path):
    script = """
        import os, xdsl_xpu; xdsl_xpu.as_triton()
        import torch, triton, triton.language as tl
        from torch._dynamo.utils import counters
        from torch._inductor.async_compile import AsyncCompile

        STEP = tl.constexpr(int(os.environ["STEP"]))

        @triton.jit
        def bump(x):
            tl.store(x, tl.load(x) + STEP)

        def function(x):
            bump[1,](y := x * 2)
            return y

        AsyncCompile.wait_pool_ready(600)
        result = torch.compile(function, backend="xdsl_xpu", fullgraph=True)(torch.ones(1))
        print(result.item(), counters["aot_autograd"]["autograd_cache_hit"])
    """
    variables = {"TORCHINDUCTOR_COMPILE_THREADS": 2, "XPU_DEVICE": "cpu"}
    found = [run_script(tmp_path, script, STEP=step, **variables) for step in (1, 1, 5)]
    assert found == ["3.0 0\n", "3.0 1\n", "7.0 0\n"]


@pytest.mark.skipif(not HAS_REAL_TRITON, reason="`make test-external` runs this beside one")
def test_a_real_triton_keeps_working(tmp_path):
    script = """
        import torch, triton, triton.language as tl
        from torch._inductor.codegen.triton import TritonKernel
        from torch._inductor.runtime import triton_helpers, triton_heuristics
        from triton.backends.compiler import GPUTarget

        assert torch.compile(lambda x: x.max(), backend="xdsl_xpu")(torch.arange(50.0)) == 49

        @triton.jit
        def kernel(x):
            tl.store(x, triton_helpers.maximum(tl.load(x), 1.0))

        source = triton.compiler.ASTSource(kernel, {"x": "*fp32"})
        assert ".entry kernel" in triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]
        assert __import__("triton") is triton is triton_heuristics.triton
        assert "cpu" not in triton.backends.backends
        assert "xdsl_xpu" not in TritonKernel.gen_common_triton_imports()
        print(triton.__name__)
    """
    assert run_script(tmp_path, script, TRITON_CACHE_DIR=tmp_path / "triton") == "triton\n"
