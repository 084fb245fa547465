"""The GPU's launcher, given the CPU device: like an old driver, it refuses Xe extensions."""

import warnings
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from xdsl_xpu.core.targets import Feature, find_target
from xdsl_xpu.runtime import live, native


@xpu.jit
def dot(a, b, c, N: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))


def dot_source():
    return xpu.ASTSource(dot, {"a": "*fp16", "b": "*fp16", "c": "*fp32"}, {"N": 16})


def check_dot(size):
    a, b = np.random.default_rng(0).integers(-8, 8, (2, size, size)).astype(np.float16)
    kernel = dot[(1,)](a, xpu.to_device(b), c := np.zeros((size, size), np.float32), size)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    return kernel


@pytest.mark.devices("cpu")
def test_what_the_driver_refuses_is_compiled_in_portable_form(device):
    hardware = xpu.get_device().hardware
    gpu = live.Gpu("gpu:0", hardware, find_target("pvc"))
    with xpu.use_device(gpu), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kernel = check_dot(32)
        check_dot(16)
    (warning,) = caught
    assert hardware.driver_version in str(warning.message) and "dpas" in str(warning.message)
    assert "no_dpas" in kernel.metadata.target and not kernel.metadata.status_buffer
    assert gpu.target.has(Feature.BF16_CONVERSION)


@pytest.mark.devices("cpu")
def test_what_the_device_does_not_report_is_never_tried(device, monkeypatch):
    monkeypatch.setattr(live, "record_for", lambda *_: find_target("pvc"))
    hardware = xpu.get_device().hardware
    assert "cl_intel_subgroups" in native.extensions_of(hardware)
    with pytest.warns(UserWarning, match="lacks .*block_io, dpas"):
        gpu = live.Gpu.open("gpu:0", hardware)
    with xpu.use_device(gpu):
        check_dot(16)
        assert xpu.runtime.driver.active.get_current_target().backend == "xpu"


def test_records_by_pci_id():
    known = {0x56A0: "dg2", 0x0BD5: "pvc", 0xE20B: "bmg", 0x64A0: "lnl", 0xB080: "ptl"}
    assert {pci: live.record_for(pci, [], None).name for pci in known} == known
    meteor_lake = live.record_for(0x7D55, [8, 16, 32], None)
    assert meteor_lake.lanes == 8 and not meteor_lake.has(Feature.DPAS)
    small = SimpleNamespace(has_aspect_fp64=False, local_mem_size=65536, max_work_group_size=512)
    target = live.as_reported(find_target("lnl"), small, None)
    assert target.spec == "lnl:no_f64:local_memory65536:max_work_group512"


@xpu.jit
def every_feature(a, b, bytes8, scales, out, halves, n, N: tl.constexpr):
    rows = tl.arange(0, N)[:, None]
    at = rows * N + tl.arange(0, N)[None, :]
    x, y = tl.load(a + at), tl.load(b + at, mask=at < n, cache_modifier=".cg")
    eight = x.to(tl.float8e4nv)
    scale = tl.load(scales + rows)
    total = tl.dot(x, y) + tl.dot(x.to(tl.float32), y.to(tl.float32)) + tl.dot(eight, eight)
    total += tl.dot_scaled(tl.load(bytes8 + at), scale, "e4m3", eight, scale, "e4m3")
    tl.store(out + at, total + x.to(tl.float32).to(tl.bfloat16))
    tl.atomic_add(halves + tl.arange(0, N), tl.load(a + tl.arange(0, N)))


FEATURES = sorted(find_target("cri").features)
OFF = [f"emulate:cri:no_{feature}" for feature in FEATURES]


@pytest.mark.devices(
    *(pytest.param(name, marks=pytest.mark.wide) for name in OFF),
    pytest.param(":".join(["emulate:cri", *(f"no_{feature}" for feature in FEATURES)]), id="all"),
)
def test_each_feature_switched_off(device):
    a, b = np.random.default_rng(0).integers(-4, 4, (2, 32, 32)).astype(np.float16)
    out, halves = np.zeros((32, 32), np.float32), np.ones(32, np.float16)
    eight, scales = a.astype(ml_dtypes.float8_e4m3fn), np.full(32, 128, np.uint8)
    every_feature[(1,)](a, b, eight, scales, out, halves, 1001, 32)
    x, y = a.astype(np.float64), np.where(np.arange(1024).reshape(32, 32) < 1001, b, 0)
    np.testing.assert_array_equal(out, 2 * x @ y + 5 * x @ x + x)
    np.testing.assert_array_equal(halves, a[0] + 1)
