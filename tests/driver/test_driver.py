"""The whole GPU path: dpctl, SYCL, Intel's driver, and its binary on the simulator."""

import json
import os
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from itertools import accumulate

import pytest
import xe_driver
from xdsl_xpu import TritonError
from xdsl_xpu.core.targets import Feature, find_target

wide = pytest.mark.wide
PRELUDE = """
import numpy as np, pytest, xdsl_xpu as xpu, xdsl_xpu.language as tl
from driver_kernels import *
"""
DPAS = "SPV_INTEL_subgroup_matrix_multiply_accumulate"
BLOCK_IO, PREDICATED_IO = "SPV_INTEL_2d_block_io", "SPV_INTEL_predicated_io"


@pytest.fixture
def under(tmp_path, ocloc):
    """Runs a script under the driver, and gives what it printed."""
    try:
        xe_driver.install()
    except TritonError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))

    def run(device, source, status=0, **variables):
        (script := tmp_path / "script.py").write_text(PRELUDE + textwrap.dedent(source))
        paths = os.pathsep.join(filter(None, [str(xe_driver.HERE), os.environ.get("PYTHONPATH")]))
        usual = {"PYTHONPATH": paths, "XPU_DEVICE": "gpu", "XE_DRIVER_RECORD": tmp_path / "record"}
        done = subprocess.run(
            [sys.executable, xe_driver.__file__, device, script],
            env=os.environ | {name: str(value) for name, value in (usual | variables).items()},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout, done.stderr

    return run


def recorded(folder, field):
    events = map(json.loads, (folder / "record").read_text().splitlines())
    return [event for event in events if field in event]


@pytest.mark.parametrize(
    "gpu",
    ["bmg", *(pytest.param(name, marks=wide) for name in ("pvc", "dg2", "lnl", "ptl", "cri"))],
)
def test_kernels_give_right_values(under, gpu):
    script = """
        from xdsl_xpu.tools import info

        @xpu.jit(debug=True)
        def speak(x):
            tl.device_print("x is", tl.load(x))
            tl.device_assert(tl.load(x) > 0, "not positive")

        assert info.main(["--check"]) == 0
        check_matmul(), check_softmax(), check_add(np.float32)
        with pytest.raises(xpu.KernelAssertionError, match="not positive"):
            speak[(1,)](np.array([-41], np.int32))
    """
    out, err = under(gpu, script)
    assert "level_zero driver" in out and f"target {gpu}\n" in out and "x is: -41" in out
    assert not err


def test_a_launch_that_the_simulator_refuses_fails_even_if_it_is_caught(under):
    script = """
        @xpu.jit
        def stray(x):
            tl.store(x + (1 << 36), 1.0)

        with pytest.raises(xpu.DeviceError, match="refused to launch stray"):
            stray[(1,)](xpu.zeros(1))
        print("caught")
    """
    out, err = under("bmg", script, status=1)
    assert out == "caught\n" and "outside every array" in err


@pytest.mark.parametrize(
    ("unknown", "spec"),
    [
        pytest.param([DPAS], "bmg:no_block_payloads:no_dpas:no_dpas_tf32", marks=wide),
        pytest.param([BLOCK_IO], "bmg:no_block_io", marks=wide),
        pytest.param([PREDICATED_IO], "bmg:no_predicated_io", marks=wide),
        ([DPAS, BLOCK_IO, PREDICATED_IO], "bmg:no_block_io:no_dpas:no_dpas_tf32:no_predicated_io"),
    ],
)
def test_an_unknown_extension_costs_only_its_feature(under, tmp_path, unknown, spec):
    settings = {"XE_DRIVER_UNKNOWN": ",".join(unknown), "XPU_CACHE_DIR": tmp_path / "cache"}
    out, err = under("bmg", "check_softmax(); print(check_matmul().metadata.target)", **settings)
    assert out == f"{spec}\n" and err.count("UserWarning") == 1
    assert ("26.01" in err) == (PREDICATED_IO in unknown)
    assert ("25.35" in err) == (unknown != [PREDICATED_IO])
    script = f"""
        from xdsl_xpu.runtime.sycl import extensions
        from xdsl_xpu.runtime.sycl import building
        from xdsl_xpu.tools import info

        del extensions._probe  # the answers are cached
        info.main([])
        for_another_driver = check_softmax()._compilation.binary._replace(
            spirv=extensions._empty_module({unknown[0]!r})
        )
        with pytest.raises(xpu.DeviceError, match="does not take {unknown[0]}"):
            building.build_kernel(for_another_driver, xpu.get_device().queue)
    """
    assert under("bmg", script, **settings)[0].count("its driver lacks") == len(unknown)


HAS = {
    "arl-h": {Feature.DPAS, Feature.F64},
    "mtl-h": {Feature.F64},
    "nvl-s": {Feature.DPAS, Feature.BLOCK_IO, Feature.F64},
    "nvl-p": {Feature.DPAS, Feature.BLOCK_IO, Feature.F64},
    "pvc-vg": {Feature.BLOCK_IO, Feature.F64},
}
NO_TWIN = {"ONEAPI_DEVICE_SELECTOR": "level_zero:*"}


def features_in(spec):
    return find_target(spec.strip()).features & {Feature.DPAS, Feature.BLOCK_IO, Feature.F64}


@pytest.mark.parametrize("gpu", ["arl-h", *(pytest.param(gpu, marks=wide) for gpu in [*HAS][1:])])
def test_a_device_runs_what_it_has(under, gpu):
    script = "check_add(np.float64); print(check_matmul().metadata.target)"
    out, err = under(gpu, script, **NO_TWIN)
    assert features_in(out) == HAS[gpu] and not err


@pytest.mark.parametrize("gpu", HAS)
@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(NO_TWIN, id="no twin"),
        pytest.param({}, id="twin", marks=wide),
        pytest.param({"ZE_ENABLE_ALT_DRIVERS": "absent"}, id="only the twin", marks=wide),
        pytest.param(NO_TWIN | {"XE_DRIVER_NO_QUERIES": 1}, id="only the id", marks=wide),
    ],
)
def test_a_device_gets_the_features_that_it_has(under, gpu, settings):
    out, err = under(gpu, "print(xpu.get_device().target.spec)", **settings)
    assert features_in(out) == HAS[gpu] and not err


def test_messages_name_the_device_and_its_limit(under):
    script = """
        name = xpu.get_device().description
        with pytest.raises(xpu.UnsupportedError) as caught:
            check_add(np.float64)
        assert caught.value.message == f"{name} has no float64"
        with pytest.raises(xpu.DeviceError, match="at most 4,294,.* bytes in one allocation"):
            xpu.empty(1 << 32, np.int8)
    """
    under("dg2", script)


def test_a_gpu_that_does_not_open_is_a_device_error(under):
    script = """
        print(xpu.get_device())
        with pytest.raises(xpu.DeviceError, match="the driver refused to open Intel"):
            xpu.get_device("gpu")
    """
    out, err = under("bmg", script, XE_DRIVER_NO_CONTEXT=1, XPU_DEVICE="")
    assert out == "cpu\n" and "will run on the CPU, because the driver refused" in err


def test_launches_go_to_the_gpu_of_the_rank_or_of_the_arrays(under, tmp_path):
    script = """
        check_add(np.float32)
        x = xpu.to_device(np.ones(16, np.float32), "gpu:0")
        add[(1,)](x, x, x, num_warps=1)
        assert (x.numpy() == 2).all() and xpu.get_device().name == "gpu:1"
        with pytest.raises(xpu.LaunchError, match="two devices"):
            add[(1,)](x, x, xpu.zeros(16))
    """
    under("bmg", script, CreateMultipleRootDevices=2, LOCAL_RANK=3)
    assert [launch["device"] for launch in recorded(tmp_path, "kernel")] == [1, 0]


def test_an_integrated_gpu_takes_no_rank_beside_discrete_ones(under, tmp_path):
    script = """
        import os
        for os.environ["LOCAL_RANK"] in "012":
            with xpu.use_device("gpu"):
                check_add(np.float32)
        with xpu.use_device("gpu:2"):
            check_add(np.float32)
    """
    under("bmg", script, CreateMultipleRootDevices=3, XE_DRIVER_INTEGRATED=0)
    assert [launch["device"] for launch in recorded(tmp_path, "kernel")] == [1, 2, 1, 0]


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
def test_launches_hold_no_tensor_but_all_other_memory(under):
    script = """
        import types, weakref, torch
        from xdsl_xpu.runtime import sycl

        queue = sycl.dpctl().SyclQueue(xpu.get_device().hardware, property="in_order")
        stream = types.SimpleNamespace(sycl_queue=queue.addressof_ref())
        torch.xpu.current_stream = lambda device: stream
        memory = sycl.allocate(queue, 64)
        memory.copy_from_host(np.ones(16, np.float32).view(np.uint8))

        class OnXpu(torch.Tensor):  # PyTorch for the CPU has no such tensors
            is_cpu, device = False, torch.device("xpu:0")
            data_ptr = lambda self: sycl.address_of(memory)

        class Foreign:
            __sycl_usm_array_interface__ = memory.__sycl_usm_array_interface__ | {
                "typestr": "<f4", "shape": (16,), "data": (sycl.address_of(memory), False)
            }

        def held(make, wrap=lambda array: array):
            arrays = weakref.WeakValueDictionary()
            for step in range(10):
                arrays[step] = array = make()
                add[(1,)](*[wrap(array)] * 3, num_warps=1)
            del array
            count = len(arrays)
            xpu.synchronize()
            assert not arrays
            return count

        tensor = lambda: torch.empty(16).as_subclass(OnXpu)
        assert held(tensor) == held(tensor, lambda x: xpu.reinterpret(x, tl.float32)) == 0
        assert held(Foreign) == 10
        assert held(lambda: torch.from_dlpack(np.empty(16, np.float32)).as_subclass(OnXpu)) == 10
        assert (memory.copy_to_host().view(np.float32)[:16] == 2.0**40).all()
    """
    under("bmg", script, XE_DRIVER_BUSY=1)


@wide
def test_a_compiled_graph_joins_pytorchs_stream(under, tmp_path):
    script = """
        import torch
        from xdsl_xpu.runtime.devices import hardware
        from xpu_tensors import compiled, gpu, queue, sycl, to_xpu

        def function(x, index):
            return (torch.ops.aten.index(x, [index]).mul(2).softmax(-1),)

        x, index = torch.randn(8, 100), torch.tensor([7, 0, 3])
        fast, inputs = compiled(function, x, index), (to_xpu(x), to_xpu(index))
        used, submit = [], sycl.submit
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sycl, "submit", lambda *a, **k: used.append(a[0]) or submit(*a, **k))
            patch.delattr(hardware, "blocking")  # so any wait would raise
            (found,) = fast(*inputs)
        assert used == [queue] != [gpu.queue]
        torch.testing.assert_close(found.cpu(), function(x, index)[0])

        fast(inputs[0], to_xpu(index + 1))
        queue.wait()
        with pytest.raises(xpu.KernelAssertionError, match="out of bounds"):
            for _ in range(8):
                fast(*inputs)
    """
    caches = {"TORCHINDUCTOR_CACHE_DIR": tmp_path, "TORCHINDUCTOR_COMPILE_THREADS": 1}
    under("bmg", script, XE_DRIVER_BUSY=1, **caches)
    assert not list(tmp_path.rglob("*.zebin"))  # which PyTorch would launch by Intel's convention


@wide
def test_flex_attention_as_inductor_writes_it_for_a_gpu(under, tmp_path):
    script = """
        import torch
        from xpu_tensors import compiled, to_xpu
        from torch.nn.attention.flex_attention import _apply_kernel_options, create_block_mask

        mask = create_block_mask(lambda b, h, i, j: j <= i, None, None, 256, 256, "cpu").as_tuple()
        tables = {n: x for n, x in enumerate(mask) if torch.is_tensor(x)}

        def attention(q, k, v, *given):
            filled = tuple((dict(enumerate(mask)) | dict(zip(tables, given))).values())
            options = _apply_kernel_options(q, k, v, False, {"BACKEND": "TRITON"})
            flex = torch.ops.higher_order.flex_attention
            return flex(q, k, v, lambda score, *_: score, filled, 0.125, options)[:1]

        qkv = [torch.randn(1, 1, 256, 64).half() for _ in "qkv"]
        inputs = [*qkv, *tables.values()]
        (found,) = compiled(attention, *inputs)(*map(to_xpu, inputs))
        expected = torch.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True)
        torch.testing.assert_close(found.cpu(), expected, atol=3e-3, rtol=3e-3)
    """
    under("bmg", script, TORCHINDUCTOR_CACHE_DIR=tmp_path, TORCHINDUCTOR_COMPILE_THREADS=1)
    assert any("make_tensor_descriptor" in path.read_text() for path in tmp_path.glob("*/*.py"))


UNIT = 8 << 20  # SYCL rounds smaller allocations up


@pytest.mark.parametrize(
    ("table", "out", "most", "isolated"),
    [
        ("xpu.to_device", "xpu.to_device", 3, 0),
        ("np.array", "xpu.to_device", 3 + 1, 3),
        pytest.param("np.array", "np.array", 3, 3, marks=wide),
    ],
)
def test_a_search_needs_one_copy_of_what_is_written_and_none_of_the_rest(
    under, tmp_path, table, out, most, isolated
):
    script = f"""
        table, out = {table}(np.ones(2 * {UNIT}, np.int8)), {out}(np.ones({UNIT}, np.int8))
        launch = lambda block: add[(1,)](table, table, out, block)
        found = xpu.exhaustive_search([16, 32, 64], launch, measure=lambda b: launch(b) and b)
        assert len(found.successes) == 3 and np.asarray(out)[[63, 64]].tolist() == [2, 1]
    """
    under("bmg", script)
    peak = max(accumulate(event["bytes"] for event in recorded(tmp_path, "bytes")))
    assert peak // UNIT == most and len(recorded(tmp_path, "kernel")) == 3 + isolated


@wide
def test_a_candidate_that_hangs_on_the_gpu_is_ended(under):
    script = """
        @xpu.jit
        def count(out, STEP: tl.constexpr):
            while tl.load(out, volatile=True) < 3:
                tl.store(out, tl.load(out) + STEP)

        out = xpu.zeros(1, np.int64)
        found = xpu.exhaustive_search([1, -1], lambda step: count[(1,)](out, step), timeout=5)
        assert found.best.config == 1 and "timed out" in found.failures[0].cause
    """
    under("bmg", script)


@pytest.mark.parametrize(
    "settings", [NO_TWIN, pytest.param({"ZE_ENABLE_ALT_DRIVERS": "absent"}, marks=wide)]
)
def test_registers_are_read_from_the_drivers_own_binary(under, settings):
    script = """
        from xdsl_xpu.runtime import registers

        del registers.zebin_of  # ocloc
        for mode in (128, 256):
            compiled = add.warmup(*[np.float32] * 3, grf_mode=str(mode))
            assert (compiled.n_regs, compiled.n_spills) == (mode, 0)
    """
    assert under("bmg", script, **settings) == ("", "")


@wide
def test_a_binary_that_spills_in_the_driver_is_built_again(under):
    script = """
        @xpu.jit
        def in_order(x):
            at = x + tl.arange(0, 1024)
            first, second = tl.load(at, volatile=True), tl.load(at + 1024, volatile=True)
            tl.store(at, first * tl.load(at + 2048, volatile=True) + second)

        tight = in_order.warmup(np.float32, grid=(1,), num_warps=1, grf_mode="128")
        assert tight.n_spills > 0
        compiled = in_order.warmup(np.float32, grid=(1,), num_warps=1)
        assert (compiled.n_regs, compiled.n_spills) == (256, 0)
    """
    assert under("bmg", script) == ("", "")


@wide
@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
def test_launches_appear_in_torchs_profiler(under):
    script = """
        import torch

        with torch.profiler.profile() as recorded:
            check_add(np.float32)
        print([event.name for event in recorded.events()])
    """
    assert under("bmg", script)[0] == "['add']\n"


@wide
def test_a_saved_kernel_runs_without_xdsl(under, tmp_path):
    path = str(tmp_path / "kernels.json")
    under("bmg", f"xpu.save_kernels(check_softmax(), {path!r}, ['pvc', 'bmg'])", XPU_DEVICE="cpu")
    script = f"""
        import sys

        sys.modules["xdsl"] = None
        x = xpu.to_device(np.zeros((3, 100), np.float32))
        xpu.load_kernels({path!r})["softmax"][3,](x, x, 100, 128)
        np.testing.assert_allclose(x.numpy(), 0.01, rtol=1e-6)
    """
    under("bmg", script)
