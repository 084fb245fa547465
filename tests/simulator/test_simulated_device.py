"""The errors and the report of `simulate:TARGET`. The `device` fixture has its values checked."""

import _thread
import gc
import os
import shlex
import subprocess
import threading

import numpy as np
import plain_kernels
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from opencl_kit import build, launch, runner
from xdsl_xpu.core.toolchain import require_tool, run_tool
from xdsl_xpu.runtime.devices import registry
from xdsl_xpu.simulator import Kernel, data_port, kernel, zebin
from xdsl_xpu.tools import run

SOURCE = r"""
#define KERNEL __attribute__((intel_reqd_sub_group_size(16))) kernel void
KERNEL block(global uint *x, int skip, int width, int height, int pitch, int column) {
    ushort values[8];
    int2 at = (int2)(column, 0);
    intel_sub_group_2d_block_read_16b_8r16x1c(x + skip, width, height, pitch, at, values);
    x[get_local_id(0)] = values[7];
}
KERNEL lonely(global int *x) { if (x[get_sub_group_id()]) barrier(CLK_LOCAL_MEM_FENCE); x[9] = 1; }
KERNEL past_local_memory(global int *x) { volatile local int own[16]; own[x[0]] = 1; }
"""


@pytest.fixture(autouse=True)
def on_the_simulator(ocloc):
    with xpu.use_device("simulate:pvc"):
        yield


@xpu.jit
def fetch(x, at):
    return tl.load(x + at)


@xpu.jit(do_not_specialize=["shift"])
def shifted(x, out, shift):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(out + i, fetch(x, i + shift))


@pytest.mark.parametrize("place", [np.asarray, xpu.to_device], ids=["host", "device"])
@pytest.mark.parametrize(("shift", "byte", "program"), [(1, 512, 1), (-1, -4, 0)])
def test_an_access_outside_every_array(place, shift, byte, program):
    x, out = place(np.zeros(128, np.float32)), np.zeros(128, np.float32)
    with pytest.raises(xpu.SimulationError) as caught:
        shifted[2,](x, out, shift)
    where = f"outside every array: at byte {byte} of 'x', which has 512 bytes"
    assert caught.value.message == f"shifted on pvc: a load of 4 bytes is {where}"
    assert f"of program ({program}, 0, 0)" in caught.value.notes[0]
    load, call = (span.excerpt()[0] for span in caught.value.spans)
    assert "tl.load" in load and "fetch(x" in call


def test_an_access_outside_local_memory():
    with pytest.raises(xpu.SimulationError, match="byte 64 is outside the 64 bytes of local"):
        runner(SOURCE)("past_local_memory", 1, 16, np.int32([16]))


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"skip": 4}, "offset from a multiple of 64 must be 0, but is 16"),
        ({"width": 32}, "width must be from 64"),
        ({"width": 66}, "width must be a multiple of 4"),
        ({"height": 0}, "height must be from 1"),
        ({"width": 144}, "pitch must be at least its width"),
        ({"pitch": 136}, "pitch must be a multiple of 16"),
        ({"column": 1}, "first column must start on a multiple of 4"),
    ],
)
def test_a_broken_rule_of_2d_block_io(change, rule):
    good = {"skip": 0, "width": 64, "height": 8, "pitch": 128, "column": 24}
    x = np.arange(1024, dtype=np.uint16)
    runner(SOURCE)("block", 1, 16, x, *map(np.int32, good.values()))
    assert x.view(np.uint32)[:16].tolist() == [*range(7 * 64 + 24, 7 * 64 + 32), *[0] * 8]
    with pytest.raises(xpu.SimulationError, match=f"block on pvc: a 2D block load .*{rule}"):
        runner(SOURCE)("block", 1, 16, x, *map(np.int32, (good | change).values()))


def test_an_unknown_instruction_is_never_skipped():
    binary = build(SOURCE, "pvc")
    text = zebin.Zebin(binary, "lonely")._sections[".text.lonely"]["sh_offset"]
    damaged = Kernel(binary[:text] + bytes(16) + binary[text + 16 :], "pvc", "lonely")
    with pytest.raises(
        xpu.SimulationError, match=r"(?s)lonely.* not know this instruction.*illegal"
    ):
        launch(damaged, 1, 16, np.zeros(10, np.int32))


def test_a_barrier_that_a_thread_never_reaches():
    with pytest.raises(xpu.SimulationError, match="lonely on pvc: a deadlock: a thread waits at"):
        runner(SOURCE)("lonely", 1, 32, np.int32([1, *[0] * 9]))


@xpu.jit
def wait_for_all(arrived, count):
    tl.atomic_add(arrived, 1)
    while tl.atomic_load(arrived) < count:
        pass


def test_programs_can_wait_only_for_those_that_are_resident(monkeypatch):
    monkeypatch.setattr(kernel, "RESIDENT_THREADS", 16)
    wait_for_all[4,](arrived := np.zeros(1, np.int32), 4, num_warps=4)
    assert arrived[0] == 4
    with pytest.raises(xpu.SimulationError, match="wait_for_all on pvc: a deadlock") as caught:
        wait_for_all[5,](np.zeros(1, np.int32), 5, num_warps=4)
    assert "only 4 of the 5 programs run at a time" in caught.value.notes
    assert "while" in caught.value.spans[0].excerpt()[0]


def test_a_grid_of_more_programs_than_are_resident(monkeypatch):
    @xpu.jit
    def number(out):
        x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
        tl.atomic_add(
            out + (z * tl.num_programs(1) + y) * tl.num_programs(0) + x, x + 10 * y + 100 * z
        )

    monkeypatch.setattr(kernel, "RESIDENT_THREADS", 16)
    number[5, 3, 2](out := np.zeros((2, 3, 5), np.int32))
    np.testing.assert_array_equal(out, np.tensordot([100, 10, 1], np.indices(out.shape), 1))


def test_ctrl_c_stops_a_kernel_that_runs_on(request):
    @xpu.jit
    def count(x, limit):
        while tl.atomic_add(x, 1) != limit:
            pass

    count[1,](x := np.zeros(1, np.int32), 3)
    gc.disable()  # Python drops an interrupt that lands in a finalizer or a collector's callback
    request.addfinalizer(gc.enable)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        count[1,](x, -1)
    count[1,](x := np.zeros(1, np.int32), 3)
    assert x[0] == 4


@xpu.jit
def chatter(B: tl.constexpr):
    tl.device_print("n", *(tl.arange(0, B).to(tl.int64),) * 12)


def test_prints_beyond_the_buffer_are_lost_with_a_warning(capsys):
    with pytest.warns(UserWarning, match="filled the 4 MiB"):
        chatter[400,](64)
    lines = capsys.readouterr().out.splitlines()
    assert len(set(lines)) == len(lines) == (4 << 20) // (8 + 4 * 8 + 12 * 12)


@pytest.mark.parametrize("stores", [0, 1])
def test_ctrl_c_in_the_middle_of_a_print(stores, monkeypatch, capsys):
    allowed = [data_port.DataPort.store] * stores

    def store(*arguments):
        if not allowed:
            raise KeyboardInterrupt
        allowed.pop()(*arguments)

    monkeypatch.setattr(data_port.DataPort, "store", store)
    with pytest.raises(KeyboardInterrupt):
        chatter[1,](64)
    assert not capsys.readouterr().out


def test_a_kernel_named_like_the_one_that_igc_adds():
    @xpu.jit
    def Intel_Symbol(x):
        tl.store(x, 7)

    Intel_Symbol[1,](x := np.zeros(1, np.int32))
    assert x[0] == 7


def test_arrays_of_the_simulator_stay_there():
    x = xpu.zeros(128)
    with xpu.use_device("simulate:bmg"), pytest.raises(xpu.LaunchError, match="on simulate:pvc"):
        shifted[2,](x, x, 0)


def test_without_the_tools_the_error_gives_the_command(monkeypatch, tmp_path):
    tools = os.path.dirname(require_tool("iga64"))
    with monkeypatch.context() as patch:
        patch.setattr(registry, "_opened", {})
        patch.setenv("PATH", "")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        assert "simulate:pvc" not in xpu.list_devices()
        with pytest.raises(xpu.DeviceError, match="ocloc is not on PATH") as caught:
            xpu.get_device("simulate:pvc")
    (tmp_path / "xe-toolchain").mkdir()
    (tmp_path / "xe-toolchain" / "bin").symlink_to(tools)  # which saves it the download
    command = shlex.split(caught.value.notes[0].partition("run: ")[2])
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    monkeypatch.setenv("PATH", "")
    assert require_tool("iga64") == f"{done.stdout.strip()}/iga64"


def test_a_refusal_names_a_tool_from_elsewhere(monkeypatch, tmp_path):
    (tool := tmp_path / "ocloc").write_text("#!/bin/sh\necho unknown extension; exit 1")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(xpu.DeviceError, match="unknown extension") as caught:
        run_tool(["ocloc"], tmp_path)
    assert caught.value.notes[0].startswith(f"{tool} may be too old: run ")


def gemm_report(pitch):
    a, b, c = (np.ones(shape, np.float16) for shape in [(32, 64), (64, pitch), (32, pitch)])
    with xpu.profile() as recorded:
        plain_kernels.gemm_pointers[1, 1](a, b, c, 32, pitch, 64, BM=32, BN=32, BK=32, num_warps=2)
    assert (c[:, :32] == 64).all()
    return recorded.launches[0].report


def test_the_report_says_which_path_ran():
    quick, slow = gemm_report(40), gemm_report(33)
    for report in (quick, slow):
        assert report.threads == 2 and report.spill_bytes == 0
        assert report.instructions["dpas"] == 32 * 32 * 64 // (8 * 16 * 16)
        assert [each.kind for each in report.guarded_accesses] == ["load", "load", "store"]
    assert quick.bytes["2D block store"] == slow.bytes["global store"] == 32 * 32 * 2
    assert str(quick).count("always took its quick path (2D block IO)") == 3
    assert str(slow).count("never took its quick path") == 2
    assert slow.guarded_accesses[0].fallback_messages == 0  # the pitch of A is as it was


def test_the_report_counts_spills():
    @xpu.jit
    def centre(x, B: tl.constexpr):
        values = tl.load(x + tl.arange(0, B))
        tl.store(x + tl.arange(0, B), values - tl.max(values))

    x = np.arange(4096, dtype=np.int32)
    with xpu.profile() as recorded:
        centre[1,](x, x.size, num_warps=1, grf_mode="128")
    np.testing.assert_array_equal(x, np.arange(-4095, 1))
    assert recorded.launches[0].report.spill_bytes >= 2 * (x.nbytes - 128 * 64)


def test_the_report_of_a_dump(tmp_path, capsys):
    x = np.ones(2500, np.float32)
    with xpu.dump_launches(tmp_path):
        plain_kernels.add[3,](x, x, np.empty_like(x), x.size, B=1024)
    assert run.main([str(tmp_path), "--report"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "global load 20,000 global store 10,000" in shown and "plain_kernels.py" in shown
    assert shown.count("sometimes took its quick path (no mask)") == 3
    assert run.main([str(tmp_path), "--report", "--device", "interpret"]) == 1
    assert "--report needs --device simulate:" in capsys.readouterr().err


def test_a_product_that_inductor_launches_is_compiled_for_its_launch():
    tile = {"BM": 32, "BN": 32, "BK": 32}
    build = plain_kernels.Build(plain_kernels.gemm_pointers, "*fp16 " * 3 + "i32 " * 3, tile)
    kernel = xpu.compile(build.source(), options={"num_warps": 2})
    a, b, c, d = np.ones((4, 32, 32), np.float16)
    with xpu.profile() as recorded:
        kernel.run(1, 1, 1, *[None] * 6, a, b, c, 32, 32, 32)
        xpu.compile(build.source(), options={"num_warps": 2})[1,](a, b, d, 32, 32, 32)
    special, whole = (each.report.work for each in recorded.launches)
    assert (c == 32).all() and (d == 32).all() and special < 0.8 * whole
