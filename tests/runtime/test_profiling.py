"""Launches in `torch.profiler`, and a compiled kernel's registers and spills."""

import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from launch_kit import add
from xdsl_xpu.core import toolchain

torch = pytest.importorskip("torch")


def rows_of(recorded):
    return {row.key: row for row in recorded.key_averages()}


def test_each_launch_is_an_event_and_a_stand_ins_time_is_marked(device):
    x, out = torch.ones(32), torch.zeros(32)
    add[2,](x, x, out, 32)
    with torch.profiler.profile(record_shapes=True) as recorded:
        add[2,](x, x, out, 32)
        add[2,](out, x, out, 32)
    add[2,](out, x, out, 32)
    rows = rows_of(recorded)
    assert rows["add"].count == 2 and (out == 4).all()
    facts = [event.kwinputs for event in recorded.events() if event.name == "add"]
    assert facts == [{"device": xpu.get_device().name, "grid": "(2, 1, 1)"}] * 2
    marked = [row.count for key, row in rows.items() if "not a GPU's" in key]
    assert marked == [2] * device.startswith(("simulate", "emulate"))


@xpu.jit
def count(out, n):
    total = 0.0
    for _ in range(n):
        total = total * 0.5 + 1.0
    tl.store(out, total)


@pytest.mark.devices("cpu")
def test_the_event_of_a_launch_that_would_not_wait_covers_the_device_time(device):
    out = xpu.zeros(1)
    with torch.profiler.profile() as recorded, xpu.profile() as own:
        count[1,](out, 3_000_000)
    assert rows_of(recorded)["count"].cpu_time_total * 1e-6 >= own.seconds["count"] > 0
    with torch.profiler.profile():
        count[1,](out, 3_000_000)
        assert not xpu.get_device()._in_flight


@pytest.mark.devices("cpu")
def test_compiled_kernels_and_operators_appear_and_a_search_does_not(device):
    x = torch.ones(32)
    compiled = add.warmup(x, x, x, 32)
    with torch.profiler.profile() as recorded, xpu.profile() as own:
        compiled[2,](x, x, x, 32)
        compiled[2,](x, x, x, 32)
        xpu.ops.softmax(x)
        with xpu.runtime.devices.observers.unobserved():
            compiled[2,](x, x, x, 32)
    rows = rows_of(recorded)
    assert len(own.seconds) == 2 and [rows[name].count for name in own.seconds] == [2, 1]


@xpu.jit
def crowded(x, n, B: tl.constexpr):
    i = tl.arange(0, B)
    tile = tl.load(x + i)
    for step in range(n):
        tile = tile * tl.load(x + B + step) + 1
    tl.store(x + i, tile)


def built(block, target="bmg", **options):
    source = xpu.ASTSource(crowded, {"x": "*fp32", "n": "i32"}, {"B": block})
    return xpu.compile(source, target, {"num_warps": 1, **options})


def test_registers_and_spills_are_those_of_the_gpu_binary(ocloc):
    roomy, tight = built(64, grf_mode="256"), built(2048, grf_mode="128")
    assert (roomy.n_regs, roomy.n_spills, tight.n_regs) == (256, 0, 128)
    listing = ocloc.build(tight.kernel, "bmg")  # read by Intel's own disassembler
    assert tight.n_spills == listing.spills // (4 * listing.simd) > 0


@pytest.mark.devices("cpu", "interpret")
def test_without_a_gpu_binary_both_are_zero(device):
    x = np.ones(32, np.float32)
    compiled = add[2,](x, x, x, 32)
    assert (compiled.n_regs, compiled.n_spills) == (0, 0)


def test_a_missing_ocloc_is_named(monkeypatch, tmp_path):
    compiled = built(16, "pvc")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(toolchain, "toolchain_folder", lambda: tmp_path)
    with pytest.warns(UserWarning, match="are given as 0.*ocloc"):
        assert (compiled.n_regs, compiled.n_spills) == (0, 0)
