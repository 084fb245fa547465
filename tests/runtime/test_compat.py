"""What libraries need of Triton's surface, tried without any of them."""

import time

import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from launch_kit import python
from xdsl_xpu.compat import gluon
from xdsl_xpu.compat.ragged import (
    atomic_add_ragged,
    create_ragged_descriptor,
    load_ragged,
    store_ragged,
)
from xdsl_xpu.language import target_info
from xdsl_xpu.runtime.driver import GPUTarget, active


def test_imports_as_libraries_spell_them(tmp_path):
    script = """
        import pytest, xdsl_xpu
        xdsl_xpu.as_triton()
        import triton.language as tl
        from triton.experimental import gluon
        from triton.experimental.gluon import language as gl
        from triton.experimental.gluon.language.nvidia.hopper import tma
        from triton.experimental.gluon.nvidia.hopper import TensorDescriptor
        from triton.backends.intel.compiler import min_dot_size
        from triton.testing import _summarize_statistics
        from triton.tools.ragged_tma import load_ragged

        assert min_dot_size({"sub_group_sizes": [16, 32]})(tl.float16, tl.float16) == (8, 16, 16)
        assert min_dot_size({"sub_group_sizes": [8, 16]})(tl.int8, tl.int8) == (8, 8, 32)
        assert _summarize_statistics([1, 9, 2], None, "median") == 2

        assert gl.constexpr is tl.constexpr and gl.float16 is tl.float16
        LAYOUT = gl.constexpr(gl.BlockedLayout([1], [32], [4], [0]))

        @gluon.jit
        def fetch(descriptor: tma.tensor_descriptor | None, N: gl.constexpr):
            gl.arange(0, N, layout=LAYOUT)

        with pytest.raises(xdsl_xpu.UnsupportedError, match=r"py:\\d+.*`fetch` is a Gluon kernel"):
            fetch[(1,)](TensorDescriptor.from_tensor(None, [8], LAYOUT), 8)

        for statement, name in [
            ("import triton.backends.absent.compiler", "triton.backends.absent"),
            ("from triton import absent", "triton.absent"),
            ("from triton.tools import absent", "triton.tools.absent"),
            ("from triton.language.extra import absent", "triton.language.extra.absent"),
            ("import triton.experimental.absent", "triton.experimental.absent"),
        ]:
            with pytest.raises(ModuleNotFoundError, match=f"No module named '{name}'") as failure:
                exec(statement)
            assert failure.value.name == name
    """
    python(tmp_path, script)


@gluon.jit
def in_gluon(x):
    return x


gl_arange = gluon.MODULES["experimental.gluon.language"]["__getattr__"]("arange")


@triton.jit
def may_use_gluon(out, HOW: tl.constexpr):
    if HOW == "kernel":
        in_gluon(1)
    elif HOW == "builtin":
        gl_arange(0, 8)
    tl.store(out, 1)


@pytest.mark.devices("interpret")
def test_gluon_is_refused_only_where_it_is_compiled(device):
    may_use_gluon[(1,)](out := np.zeros(1, "i4"), "not")
    assert out[0] == 1
    with pytest.raises(triton.UnsupportedError, match=r"(?s)`in_gluon` is a Gluon.*in_gluon\(1\)"):
        may_use_gluon[(1,)](out, "kernel")
    with pytest.raises(triton.UnsupportedError, match=r"gl_arange is not supported.*Gluon"):
        may_use_gluon[(1,)](out, "builtin")


@triton.jit
def slices(source, copied, summed, loaded, bounds):
    p = tl.program_id(0)
    start, size = tl.load(bounds + 2 * p), tl.load(bounds + 2 * p + 1)
    block = load_ragged(source, start, size, [1, 1, 0], ragged_dim=1)
    tl.store(loaded + 32 * p + tl.arange(0, 32), tl.ravel(block))
    store_ragged(copied, start, size, [1, 0], block.reshape(4, 8) + 1)
    atomic_add_ragged(summed, start, size, [1, 0], block.reshape(4, 8) + 1)


def test_ragged_descriptors_stop_at_the_end_of_a_slice(device):
    source = np.arange(2 * 16 * 8, dtype="f4").reshape(2, 16, 8)
    bounds = np.array([(0, 0), (0, 3), (3, 7), (10, 1), (11, 0), (13, 9)], "i4")
    copied, summed = np.zeros((16, 8), "f4"), np.ones((16, 8), "f4")
    loaded = np.ones((len(bounds), 4, 8), "f4")
    outputs = (create_ragged_descriptor(each, [4, 8]) for each in (copied, summed))
    descriptor = create_ragged_descriptor(source, [1, 4, 8], -2)
    slices[(len(bounds),)](descriptor, *outputs, loaded, bounds)

    expected = np.zeros_like(copied)
    for block, (start, size) in zip(loaded, bounds, strict=True):
        rows = source[1, start : start + size][1:5]
        np.testing.assert_array_equal(block, np.pad(rows, [(0, 4 - len(rows)), (0, 0)]))
        expected[start + 1 : start + 1 + len(rows)] = rows + 1
    np.testing.assert_array_equal(copied, expected)
    np.testing.assert_array_equal(summed, expected + 1)


def test_the_last_axis_cannot_be_ragged():
    with pytest.raises(triton.LaunchError, match="ragged_dim is -1"):
        create_ragged_descriptor(np.zeros((4, 8), "f4"), [4, 8], -1)


@triton.jit
def asks(out):
    tl.extra.cuda.gdc_wait()
    tl.extra.cuda.gdc_launch_dependents()
    tl.extra.intel.thread_pause()
    tl.store(out + tl.arange(0, tl.extra.intel.num_warps()), tl.extra.cuda.num_threads())
    tl.store(out + 8, tl.target_info.is_xpu() + tl.extra.intel.thread_pause_duration_ns())


@pytest.mark.devices("interpret", "cpu")
def test_the_vendors_names(device, monkeypatch):
    asks[(1,)](out := np.full(9, -1, "i4"), num_warps=2)
    assert out.tolist() == [64] * 2 + [-1] * 6 + [0]
    target = GPUTarget("xpu", {"arch": "cri"}, 16)
    monkeypatch.setattr(target_info, "device_target", lambda: target)
    asks[(1,)](out, num_warps=2)
    assert out[8] == 1 and target_info.is_xpu_cri()
    asks[(1,)](out, num_warps=8)
    assert out.tolist() == [256] * 8 + [1]


@pytest.mark.devices("cpu")
def test_a_tuner_can_time_through_the_driver(device, monkeypatch):
    pytest.importorskip("torch")
    cache = active.get_empty_cache_for_benchmark().fill_(1)
    active.clear_cache(cache)
    assert cache.count_nonzero() == 0

    now = [0.0]  # on a clock that only waiting for the device moves, by a second
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(triton.get_device(), "synchronize", lambda: now.append(now.pop() + 1))
    interface = active.get_device_interface()
    start, end = interface.Event(enable_timing=True), interface.Event(enable_timing=True)
    start.record()
    with pytest.raises(ValueError, match="must be recorded"):
        start.elapsed_time(end)
    interface.synchronize()
    end.record()
    assert start.elapsed_time(end) == 2000 and interface.device_count() == 1


def test_a_tuners_subclass_can_be_held_to_the_first_config(monkeypatch):
    configs = [triton.Config({"HOW": how}) for how in "ab"]
    tuner = triton.autotune(configs, [])(may_use_gluon)
    assert tuner.prune_configs({}) == configs
    monkeypatch.setenv("XPU_AUTOTUNE", "first")
    assert tuner.prune_configs({}) == configs[:1]
