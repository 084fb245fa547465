"""The estimate of a launch's time, and tuning by it. Bounds come from Intel's published peaks."""

import numpy as np
import plain_kernels
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from xdsl_xpu.runtime.devices.observers import capture
from xdsl_xpu.simulator.timing import trace

pytestmark = pytest.mark.usefixtures("on_pvc")
CORES, PEAK_OPERATIONS, PEAK_BYTES = 56, 355.5e12, 1228.8e9  # of a Max 1100, in a second


@pytest.fixture
def on_pvc(ocloc):
    with xpu.use_device("simulate:pvc"):
        yield


def estimate_of(kernel, grid, *arguments, **options):
    with capture() as launches:
        kernel[grid](*arguments, **options)
    (launch,) = launches
    given = launch.grid, launch.arguments
    return launch.launcher.for_launch(*given).estimate(*given)


def gemm(m, n, k=512, tile=64, **options):
    a, b, c = np.zeros((m, k), "f2"), np.zeros((k, n), "f2"), np.zeros((m, n), "f4")
    arguments = a, b, c, m, n, k, tile, tile, 32, False
    options = {"num_warps": 1, "num_stages": 3, "grf_mode": "256"} | options
    return estimate_of(plain_kernels.gemm, (m // tile, n // tile), *arguments, **options)


GOOD = {"tile": 128, "num_warps": 8}


def test_a_good_gemm_is_near_the_peak_and_bad_ones_are_not():
    good = gemm(128 * CORES, 512, **GOOD)
    least = 2 * 128 * CORES * 512 * 512 / PEAK_OPERATIONS
    assert least < good.seconds < 2.5 * least
    assert good.matrix_share == pytest.approx(least / good.seconds, rel=0.01)
    assert (good.programs_per_core, good.waves) == (4, 1)
    assert gemm(128 * CORES, 512, tile=16).seconds > 2 * good.seconds
    spilling = gemm(128 * CORES, 512, **GOOD | {"grf_mode": "128"})
    assert spilling.seconds > 1.2 * good.seconds and spilling.programs_per_core == 8


def test_a_prefetch_hides_latency_where_other_threads_cannot():
    assert gemm(512, 512, **GOOD, num_stages=1).seconds > 1.3 * gemm(512, 512, **GOOD).seconds


def test_the_last_wave_counts():
    one, more, two = (gemm(128 * rows, 512, **GOOD).seconds for rows in (56, 57, 112))
    assert 1.2 * one < more < two == pytest.approx(2 * one, rel=0.1)


def test_a_long_trace_is_extrapolated(monkeypatch):
    whole = gemm(128, 128, 2048, **GOOD)
    monkeypatch.setattr(trace, "_LONGEST", 2000)
    assert 0 < abs(gemm(128, 128, 2048, **GOOD).seconds / whole.seconds - 1) < 0.25


@pytest.mark.parametrize(
    ("target", "bandwidth"),
    [
        ("pvc", PEAK_BYTES),
        *(
            pytest.param(*each, marks=pytest.mark.wide)
            for each in [("dg2", 560e9), ("bmg", 456e9), ("lnl", 136e9), ("ptl", 153e9)]
        ),
    ],
)
def test_a_sum_is_bound_by_memory(target, bandwidth):
    x, y, out = (np.zeros(1 << 24, "f4") for _ in range(3))
    with xpu.use_device(f"simulate:{target}"):
        found = estimate_of(plain_kernels.add, (x.size // 1024,), x, y, out, x.size, 1024)
    assert 0.99 < found.seconds / (3 * x.nbytes / bandwidth) < 1.2 and found.matrix_share == 0


def test_the_report_has_the_same_estimate():
    a, b, c = np.ones((512, 64), "f2"), np.ones((64, 128), "f2"), np.zeros((512, 128), "f4")
    with xpu.profile() as recorded:
        arguments = a, b, c, 512, 128, 64, 128, 128, 32, False
        plain_kernels.gemm[4, 1](*arguments, num_warps=8, num_stages=3, grf_mode="256")
    report = recorded.launches[0].report
    assert report.estimate == gemm(512, 128, 64, **GOOD) and (c == 64).all()
    assert "estimate for Data Center GPU Max 1100" in str(report)
    assert f"the matrix engine works {report.estimate.matrix_share:.0%}" in str(report)


def test_programs_that_wait_for_others():
    @xpu.jit
    def in_turn(turn):
        while tl.atomic_cas(turn, tl.program_id(0), tl.program_id(0) + 1) != tl.program_id(0):
            pass

    turn = np.zeros(1, "i4")
    assert estimate_of(in_turn, (6,), turn, num_warps=1).seconds > 0 and turn == 0


@xpu.jit
def increment(x, B: tl.constexpr):
    at = x + tl.program_id(0) * B + tl.arange(0, B)
    tl.store(at, tl.load(at) + 1)


def test_tuning_changes_no_argument_and_stores_nothing(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("XPU_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_PRINT_AUTOTUNING", "1")
    configs = [xpu.Config({"B": size}) for size in (16, 1024)]
    tuned, x = xpu.autotune(configs, [], cache_results=True)(increment), np.zeros(1 << 18, "i4")
    tuned[lambda meta: (x.size // meta["B"],)](x)
    assert (x == 1).all() and tuned.best_config is configs[1] and tuned.timings_are_estimates
    assert "the best config by estimate" in capsys.readouterr().out
    assert not (tmp_path / "tuning").exists()


@pytest.mark.wide
def test_a_search_over_several_launches():
    x = np.zeros(1024, "i4")

    def launch(count):
        for _ in range(count):
            increment[1,](x, 1024)

    found = xpu.exhaustive_search([3, 1], launch)
    (once, least, _), (_, most, _) = found.successes
    assert found.estimated and once == 1 and most == pytest.approx(3 * least)
