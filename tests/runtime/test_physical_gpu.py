"""The GPU's launcher, given the CPU device: like an old driver, it refuses Xe extensions."""

import sys
import warnings
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from launch_kit import ROOT
from xdsl_xpu.core.targets import Feature, find_target
from xdsl_xpu.dialects.spirv_grammar import CAPABILITIES
from xdsl_xpu.runtime import sycl
from xdsl_xpu.runtime.devices import physical
from xdsl_xpu.runtime.sycl import building, extensions
from xdsl_xpu.runtime.sycl.extensions import EXTENSIONS
from xdsl_xpu.runtime.sycl.level_zero import Properties
from xdsl_xpu.runtime.sycl.payload_trial import trial_binary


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
    gpu = physical.Gpu("gpu:0", hardware, find_target("pvc"))
    with xpu.use_device(gpu), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kernel = check_dot(32)
        check_dot(16)
    (warning,) = caught
    assert hardware.driver_version in str(warning.message) and "dpas" in str(warning.message)
    assert "no_dpas" in kernel.metadata.target and not kernel.metadata.status_buffer
    assert gpu.target.has(Feature.BF16_CONVERSION)


@pytest.mark.wide
@pytest.mark.devices("cpu")
def test_a_driver_without_the_payload_builtins_keeps_block_io(device, monkeypatch):
    def build(binary, *_):
        if b"__builtin_IB" in binary.spirv:
            raise physical.BuildFailure("unresolved symbol")

    monkeypatch.setattr(physical, "build_kernel", build)
    gpu = physical.Gpu("gpu:0", xpu.get_device().hardware, find_target("pvc"))
    monkeypatch.setattr(gpu, "needs_more_registers", lambda _: False)
    with xpu.use_device(gpu), pytest.warns(UserWarning, match="lacks block_payloads"):
        kernel = dot.warmup(np.float16, np.float16, np.float32, 32)
    assert kernel.metadata.target == "pvc:no_block_payloads"
    assert b"SPV_INTEL_2d_block_io" in kernel.kernel


@pytest.mark.devices("cpu")
def test_what_the_device_does_not_report_is_never_tried(device, monkeypatch):
    monkeypatch.setattr(sycl, "pci_id", lambda _: 0x0BD5)
    monkeypatch.setattr(physical, "properties_of", lambda _: Properties({}))
    monkeypatch.setattr(physical, "refused_by", lambda *_: [])
    gpu = physical.Gpu.open("gpu:0", xpu.get_device().hardware)
    assert gpu.target.spec.startswith("pvc:no_block_io:no_dpas:no_dpas_tf32")
    with xpu.use_device(gpu):
        assert xpu.runtime.driver.active.get_current_target().backend == "xpu"


@pytest.mark.devices("cpu")
def test_a_driver_whose_code_was_never_checked_gets_no_payloads(device, monkeypatch):
    has = dict.fromkeys([Feature.DPAS, Feature.BLOCK_IO], True)
    monkeypatch.setattr(sycl, "pci_id", lambda _: 0x0BD5)
    monkeypatch.setattr(physical, "properties_of", lambda _: Properties(has))
    monkeypatch.setattr(physical, "refused_by", lambda *_: [])
    with pytest.warns(UserWarning, match="lacks block_payloads, which driver 26.27"):
        gpu = physical.Gpu.open("gpu:0", xpu.get_device().hardware)
    assert gpu.target.has(Feature.BLOCK_IO) and not gpu.target.has(Feature.BLOCK_PAYLOADS)


def test_no_payload_builtin_reaches_a_driver_that_failed_their_trial(monkeypatch):
    binary, payloads = trial_binary(), extensions.PAYLOADS.name
    kinds = "BlockX BlockY read_ap_u16 ap_transform ap_transpose ap_prefetch write_ap"
    assert all(name.encode() in binary.spirv for name in kinds.split())
    monkeypatch.setattr(building, "refused_by", lambda _, names: {payloads} & {*names})
    monkeypatch.setattr(building, "_level_zero_module", lambda *_: pytest.fail("it was built"))
    backend = SimpleNamespace(name="level_zero")
    gpu = SimpleNamespace(backend=backend, name="some GPU", driver_version="1", is_gpu=True)
    queue = SimpleNamespace(sycl_device=gpu)
    assert building.driver_zebin(binary, queue) is None
    with pytest.raises(building.BuildFailure, match=payloads):
        building.build_kernel(binary, queue)


def described(sizes=(16, 32), **changes):
    usual = {"has_aspect_fp64": True, "local_mem_size": 1 << 20, "max_work_group_size": 1024}
    return SimpleNamespace(sub_group_sizes=sizes, **usual | changes)


def test_pci_ids_are_the_last_resort():
    known = {0x0BD5: "pvc", 0xE20B: "bmg", 0x64A0: "lnl", 0xB080: "ptl", 0xD750: "ptl"}
    known |= {0x0BD4: "pvc:no_dpas:no_dpas_tf32", 0x1234: "bmg:no_block_io:no_dpas:no_dpas_tf32"}
    for pci_id, spec in known.items():
        assert physical.hardware_target(described(), pci_id, Properties({})).spec == spec
    meteor_lake = physical.hardware_target(described([8, 16]), 0x7D55, Properties({}))
    assert meteor_lake.spec == "dg2:no_bf16_conversion:no_dpas:with_f64"
    assert find_target(meteor_lake.spec) == meteor_lake


def test_what_a_device_reports_overrides_its_id():
    small = described(has_aspect_fp64=False, local_mem_size=65536, max_work_group_size=512)
    target = physical.hardware_target(small, 0xE20B, Properties({Feature.BLOCK_IO: False}, (20, 4)))
    assert target.spec == "lnl:no_block_io:no_f64:local_memory65536:max_work_group512"
    future = Properties({Feature.DPAS: True, Feature.BLOCK_IO: True}, (40, 0))
    assert physical.hardware_target(described(), 0x1234, future).spec == "bmg"


def test_every_extension_that_a_kernel_may_declare_is_probed_and_in_the_manual():
    declared = {name for _, names in CAPABILITIES.values() for name in names.split()}
    always = {extensions.FLOAT_ATOMICS, extensions.SUBGROUPS}
    declared.remove("SPV_INTEL_function_pointers")  # only the CPU's kernels do
    assert declared == {*always, *(name for name, _ in EXTENSIONS.values())}
    rows = (ROOT / "docs" / "targets.md").read_text().splitlines()
    for feature, (name, since) in EXTENSIONS.items():
        assert any(f"`{feature}`" in row and name in row and str(since) in row for row in rows)


@pytest.mark.parametrize(
    ("version", "lacking"),
    [("1.6.33578+15", 2), ("1.6.35096", 1), ("26.01.036711", 0), ("unknown", 2)],
)
def test_where_no_child_can_probe_the_drivers_version_decides(
    monkeypatch, cold_cache, version, lacking
):
    monkeypatch.setattr(sys, "executable", str(cold_cache / "absent"))
    backend = SimpleNamespace(name="level_zero")
    gpu = SimpleNamespace(backend=backend, name="some GPU", driver_version=version)
    names = ["SPV_INTEL_predicated_io", "SPV_INTEL_2d_block_io", extensions.FLOAT_ATOMICS]
    assert extensions.refused_by(gpu, names) == names[:lacking]
    assert not cold_cache.exists()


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
