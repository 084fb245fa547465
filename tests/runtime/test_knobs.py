"""`triton.knobs`, and what else libraries do around a launch."""

import functools
import inspect
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from launch_kit import add, fresh, put
from xdsl_xpu import knobs, ops
from xdsl_xpu.runtime.jit import compute_cache_key

pytestmark = [pytest.mark.devices("cpu"), pytest.mark.usefixtures("device")]


def test_launch_hooks_see_each_launch_with_the_kernels_own_metadata():
    def describe(grid, metadata, args):
        return {"bytes": grid[0] * args["B"] * args["x"].itemsize, "warps": metadata.num_warps}

    kernel, x, seen = xpu.jit(add.fn, launch_metadata=describe), np.ones(32, np.float32), []
    with knobs.runtime.scope():
        knobs.runtime.launch_enter_hook = knobs.HookChain()
        knobs.runtime.launch_enter_hook.add(lambda launch: seen.append((launch.get(), x[0])))
        knobs.runtime.launch_exit_hook = lambda launch: seen.append((launch.get()["name"], x[0]))
        kernel[2,](x, x, x, 32)[2,](x, x, x, 32)
        ops.sin(x)
    kernel[2,](x, x, x, 32)
    assert [seen[0][0][key] for key in ("name", "bytes", "warps")] == ["add", 128, 1]
    assert [seen[0][1], seen[1], seen[3], len(seen)] == [1, ("add", 2), ("add", 4), 6]


def test_compile_hooks_see_each_new_specialization(compiles, cold_cache, monkeypatch):
    before, after, kernel = [], [], fresh(put)
    monkeypatch.setattr(knobs.runtime, "jit_cache_hook", lambda **about: before.append(about))
    monkeypatch.setattr(knobs.runtime, "jit_post_compile_hook", lambda **about: after.append(about))
    for n in (3, 5, 32):
        kernel[1,](np.zeros(1, np.int32), n)
    assert [about["fn"].name for about in before + after] == ["put"] * 4
    assert after[0]["compile"]["signature"] == {"out": "*i32", "value": "i32"}
    data = after[1]["compile"]["specialization_data"]
    assert fresh(put).preload(data).hash == kernel[1,](np.zeros(1, np.int32), 32).hash
    assert len(compiles) == 2
    with pytest.raises(xpu.LaunchError, match="not of add"):
        add.preload(data)

    monkeypatch.setattr(knobs.runtime, "jit_cache_hook", lambda **about: True)
    assert kernel.warmup(np.float32, 2.0) is None


def test_a_knob_is_its_variable_and_reaches_warm_kernels():
    @xpu.jit
    def kernel(n):
        tl.device_assert(n > 9, "too small")

    kernel[1,](3)
    with knobs.runtime.scope():
        knobs.runtime.debug = True
        assert os.environ["TRITON_DEBUG"] == "1"
        with pytest.raises(xpu.KernelAssertionError):
            kernel[1,](3)
            xpu.synchronize()
    assert "TRITON_DEBUG" not in os.environ
    kernel[1,](3)
    xpu.synchronize()


def test_warmup_compiles_on_an_executor(compiles, cold_cache):
    kernel = fresh(put)
    with xpu.use_device("emulate:pvc"), ThreadPoolExecutor(2) as pool:
        with xpu.AsyncCompileMode(pool):
            pending = [kernel.warmup(np.float16, 2.0, grid=(1,)) for _ in range(3)]
        assert pending[0].result() is kernel[1,](np.zeros(1, np.float16), 2.0)
        assert [pending[1].name, *(target.name for target in compiles)] == ["put", "pvc"]
        with pytest.raises(xpu.LaunchError), xpu.AsyncCompileMode(pool):
            kernel.warmup(np.float16, object())
        with xpu.AsyncCompileMode(pool, ignore_errors=True):
            kernel.warmup(np.float16, object())


def test_device_caches_are_the_launchs_own(compiles, cold_cache):
    kernel, out = fresh(put), np.zeros(1, np.float32)
    compiled, keys, target, backend, bind = kernel.device_caches[0]
    bound, specialization, options = bind(out, 2.0, num_warps=2)
    options, *rest = kernel._pack_args(backend, {}, bound, specialization, given := options)
    kernel.compile(kernel.ASTSource(kernel, *rest), target=target, options=vars(options))
    launched = kernel[1,](out, 2.0, num_warps=2)
    assert compiled == {compute_cache_key(keys, specialization, given): launched}
    assert len(compiles) == 1
    kernel.device_caches.clear()
    assert kernel[1,](out, 2.0, num_warps=2) is not launched


def test_a_kernel_has_its_functions_signature():
    wrapper = functools.wraps(add)(lambda *args: None)
    assert inspect.signature(wrapper) == inspect.signature(add) == inspect.signature(add.fn)
    assert "do_not_specialize" in inspect.signature(xpu.JITFunction.__init__).parameters
