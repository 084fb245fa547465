import copy
import json
import re
import shutil
import sys
import tracemalloc
from pathlib import Path
from pickle import dumps, loads
from types import SimpleNamespace

import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from xdsl_xpu.runtime.autotuner import Autotuner
from xdsl_xpu.runtime.tuning import trials
from xdsl_xpu.runtime.tuning.search import AutotunerError

on_cpu = pytest.mark.devices("cpu")
on_interpreter = pytest.mark.devices("interpret")
BLOCKS = [xpu.Config({"B": 16}), xpu.Config({"B": 32}, num_warps=2)]


@xpu.jit
def bump(x, total, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    value = tl.load(x + i, mask=i < n)
    tl.store(x + i, value + 1, mask=i < n)
    tl.atomic_add(total, tl.sum(value))


def blocks(meta):
    return (xpu.cdiv(meta["n"], meta["B"]),)


def arrays():
    return np.ones(40, np.int32), np.full(1, 777, np.int32)


def test_restore_value_and_reset_to_zero_hold_on_every_run(device):
    kernel = xpu.autotune(BLOCKS, ["n"], reset_to_zero=["total"], restore_value=["x"])(bump)
    x, total = map(xpu.to_device, arrays()) if device.startswith("emulate") else arrays()
    for calls in (1, 2):
        kernel[blocks](x, total, 40)
        assert np.asarray(x).tolist() == [calls + 1] * 40 and np.asarray(total)[0] == 40 * calls
    assert kernel.cache == {(40, "int32", "int32"): kernel.best_config}
    assert set(kernel.configs_timings) == set(BLOCKS)


@on_cpu
def test_candidates_compile_in_the_workers_and_run_unseen(device, cold_cache, compiles):
    with xpu.profile() as recorded, xpu.dump_launches(cold_cache / "dumps"):
        xpu.autotune(BLOCKS, [])(xpu.jit(bump.fn))[blocks](*arrays(), 40)
    assert not compiles
    assert len(recorded.launches) == len(list((cold_cache / "dumps").iterdir())) == 1


@xpu.jit
def troubled(out, rounds, HOW: tl.constexpr):
    tl.static_assert(HOW != "refuse", "no such way")
    if HOW == "hang":
        while tl.load(out, volatile=True) >= 0:
            tl.store(out, 0.0)
    if HOW == "crash":
        tl.store(out + (1 << 45), 1.0)
    value = tl.load(out)
    for _ in range(rounds if HOW == "slow" else 1):
        value = value * 0.5 + 1
    tl.store(out, value)


def search(*ways, **settings):
    out = np.zeros(1, np.float32)
    return xpu.exhaustive_search(ways, lambda how: troubled[(1,)](out, 2_000_000, how), **settings)


@on_cpu
def test_a_hang_a_crash_or_an_error_costs_only_that_candidate(device, monkeypatch):
    monkeypatch.setattr(trials, "LEAST_SECONDS", 1.0)  # which the timeout adapts to from 60 s
    found = search("fast", "slow", "hang", "crash", "refuse")
    assert [success.config for success in found.successes] == ["fast", "slow"]
    assert found.best.config == "fast" and found.successes[1].runs <= 3
    causes = {failure.config: failure.cause for failure in found.failures}
    assert "timed out" in causes["hang"] and "after 60 s" not in causes["hang"]
    assert "ended its process" in causes["crash"] and "no such way" in causes["refuse"]


@on_cpu
def test_a_timeout_can_be_set(device):
    with pytest.raises(AutotunerError, match=r"timed out after 0.2 s"):
        _ = search("hang", timeout=0.2).best


@xpu.jit
def look_up(table, index, out, B: tl.constexpr):
    while tl.load(table + tl.load(index), volatile=True) != 7:  # on other data, it never ends
        pass
    tl.store(out + tl.arange(0, B), 1)


def workers_peak():
    """The most memory that any worker has held, in bytes."""
    texts = [Path(f"/proc/{each._process.pid}/status").read_text() for each in trials._idle]
    return max(int(re.search(r"VmHWM:\s*(\d+)", text)[1]) << 10 for text in texts)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@on_cpu
def test_a_search_copies_no_array_that_is_only_read(device):
    def peaks_with(size):
        table, out = np.zeros(size, np.int8), np.zeros(32, np.int8)

        def launch(block):
            table[-block], table[-48 + block] = 7, 0  # each candidate has data of its own
            look_up[(1,)](table, np.array([size - block], np.int32), out, block)

        tracemalloc.start()
        found = xpu.exhaustive_search([16, 32], launch, timeout=20)
        here = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(found.successes) == 2
        return here, workers_peak()

    _, usual = peaks_with(64)
    here, there = peaks_with(size := 1 << 28)
    assert here < size // 8 and there - usual < size // 8


@on_interpreter
def test_a_timeout_that_cannot_be_kept_is_named(device, monkeypatch, tmp_path):
    monkeypatch.setattr(trials, "large_temporary_folder", lambda: tmp_path / "absent")
    with pytest.warns(UserWarning, match="no timeout.*arguments cannot be saved"):
        assert search("fast", timeout=9).best.config == "fast"


@on_interpreter
def test_progress_shows_on_a_terminal_alone(device, capsys, monkeypatch):
    search("fast")
    assert not capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    search("fast")
    assert "] 1/1" in capsys.readouterr().err


@on_interpreter
def test_a_mistake_in_every_candidate_is_shown_as_it_is(device):
    kernel = xpu.autotune([xpu.Config({"B": 3}), xpu.Config({"B": 5})], [])(bump)
    with pytest.raises(xpu.CompilationError, match=r"tl.arange\(0, B\)"):
        kernel[blocks](*arrays(), 40)
    with pytest.raises(ValueError, match="'m', which is no parameter"):
        xpu.autotune(BLOCKS, [], restore_value=["m"])(bump)


@on_interpreter
def test_a_key_that_names_no_parameter_is_ignored(device, monkeypatch):
    monkeypatch.setenv("XPU_AUTOTUNE", "first")
    with pytest.warns(UserWarning, match="'m', which is no parameter"):
        kernel = xpu.autotune(BLOCKS, ["m", "n"])(bump)
    kernel[blocks](*arrays(), 40)
    assert list(kernel.cache) == [(40, "int32", "int32")]


@xpu.heuristics({"B": lambda named: 2})
@xpu.autotune([xpu.Config({"A": 3, "T": tl.int8})], [], reset_to_zero=["out"])
@xpu.jit
def decorated(out, A: tl.constexpr, B: tl.constexpr, T: tl.constexpr):
    tl.store(out, tl.load(out) + tl.full((), A * B, T) * (T is tl.int8))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda k: loads(dumps(k))])
def test_copies_and_pickles_launch(device, duplicate):
    out = np.ones(1, np.int32)
    for _ in range(2):  # before and after the original has run
        duplicate(decorated)[1,](out)
        assert out[0] == 6
        duplicate(decorated.fn)[1,](out, B=5)
        assert out[0] == 15
        decorated[1,](out)
    x, total = arrays()
    duplicate(xpu.autotune(BLOCKS[:1], ["n"], reset_to_zero=["total"])(bump))[blocks](x, total, 40)
    assert total[0] == 40


@on_interpreter
def test_a_deep_copy_has_settings_of_its_own(device):
    """PyTorch edits the configs of a copy like this, and builds a tuner from its pruning."""
    twin, out = copy.deepcopy(decorated), np.ones(1, np.int32)
    twin.fn.configs[0].__dict__["kwargs"]["A"] = 4
    twin.fn.configs[0].__dict__.update(num_warps=2, num_consumer_groups=0)
    assert twin[1,](out).metadata.name == "decorated" and out[0] == 8
    assert twin.fn.best_config.all_kwargs()["num_warps"] == 2
    decorated[1,](out)
    assert out[0] == 6
    pruning = {"perf_model": lambda B, **_: -B, "early_config_prune": None, "configs_top_k": 1}
    assert xpu.autotune(BLOCKS, [], pruning)(bump).prune_configs({}) == BLOCKS[1:]


@on_interpreter
def test_tuning_anything_that_has_run_and_fn(device, cold_cache):
    def run(x, total, n, **settings):
        return bump.run(x, total, n, **settings)

    wrapper = SimpleNamespace(fn=run, run=run)
    kernel = Autotuner(wrapper, bump.arg_names, BLOCKS, ["n"], ["total"], ["x"], cache_results=True)
    x, total = arrays()
    kernel[blocks](x, total, 40)
    assert total[0] == 40 and set(kernel.configs_timings) == set(BLOCKS)


@on_interpreter
def test_pruning_hooks_heuristics_and_a_clock_of_ones_own(device):
    seen = []

    def clock(call, quantiles):
        call()
        return [1 / seen[-1]] * len(quantiles)

    def model(B, **rest):
        return B

    kernel = xpu.autotune(
        [
            xpu.Config({"B": size}, pre_hook=lambda named: seen.append(named["B"]))
            for size in (2, 4, 8, 16)
        ],
        ["n"],
        {
            "early_config_prune": lambda configs, named, **_: configs[1:],
            "perf_model": model,
            "top_k": 2,
        },
        post_hook=lambda named, exception: named["total"].fill(0),
        do_bench=clock,
    )(xpu.heuristics({"n": lambda named: named["x"].size})(bump))
    x, total = arrays()
    kernel[blocks](x, total)
    assert set(seen) == {4, 8} and kernel.best_config.kwargs == {"B": 8}
    assert total[0] == (x - 1).sum()


@on_interpreter
def test_a_subclass_can_fill_the_cache(device):
    class Preset(Autotuner):
        def run(self, *args, **kwargs):
            self.cache[(*(kwargs[name] for name in self.keys), "int32", "int32")] = BLOCKS[1]
            return super().run(*args, **kwargs)

    kernel = Preset(bump, bump.arg_names, BLOCKS, ["n"], None, None)
    x, total = arrays()
    kernel[blocks](x, total, n=40)
    assert kernel.best_config is BLOCKS[1] and (x == 2).all()


@on_interpreter
def test_a_switch_takes_the_first_config(device, monkeypatch):
    monkeypatch.setenv("XPU_AUTOTUNE", "first")
    (kernel := xpu.autotune(BLOCKS, ["n"])(bump))[blocks](*(given := arrays()), 40)
    assert kernel.best_config is BLOCKS[0] and (given[0] == 2).all()


@on_interpreter
def test_an_array_as_key_and_a_bad_timeout_are_named(device, monkeypatch):
    with pytest.raises(xpu.LaunchError, match=r"key \(x\) has a value of an unhashable type"):
        xpu.autotune(BLOCKS, ["x"])(bump)[blocks](*arrays(), 40)
    monkeypatch.setenv("XPU_AUTOTUNE_TIMEOUT", "5s")
    with pytest.raises(AutotunerError, match="XPU_AUTOTUNE_TIMEOUT is '5s'"):
        xpu.autotune(BLOCKS, ["n"])(bump)[blocks](*arrays(), 40)


@xpu.jit
def stored(runs, B: tl.constexpr):
    tl.store(runs, tl.load(runs) + 1)


def launch_stored():
    kernel = xpu.autotune(BLOCKS, [], cache_results=True)(stored)
    kernel[(1,)](runs := np.zeros(1, np.int32))
    return kernel.best_config, runs[0]


@on_interpreter
def test_results_are_kept_on_disk(device, cold_cache):
    best, runs = launch_stored()
    assert runs > 1 and launch_stored() == (best, 1)
    (path,) = (cold_cache / "tuning").iterdir()
    path.write_text(path.read_text()[:40])
    assert launch_stored()[1] > 1 and json.loads(path.read_text())["version"] == 1


@on_interpreter
def test_results_of_version_1_are_read(device, cold_cache):
    shutil.copytree(Path(__file__).parent / "fixtures" / "tuning-v1", cold_cache / "tuning")
    assert launch_stored() == (BLOCKS[1], 1)


@on_cpu
def test_do_bench_and_assert_close(device):
    x, total = map(xpu.to_device, arrays())
    times = xpu.testing.do_bench(lambda: bump[(1,)](x, total, 16, 16), 0, 2, return_mode="all")
    xpu.testing.assert_close(x.reshape(5, 8).numpy()[:2], np.full((2, 8), len(times) + 3))
    low, high = xpu.testing.do_bench(lambda: None, 0, 1, quantiles=[0.2, 0.8])
    assert 0 < low <= high
    with pytest.raises(AssertionError):
        xpu.testing.assert_close(x, np.zeros(40))


def test_perf_report(tmp_path, capsys, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setenv("MPLBACKEND", "agg")
    bench = xpu.testing.Benchmark(
        ["m", "n"], [2, (3, 4)], "way", [1, 10], ["a", "b"], "x&y", {"c": 0.5}
    )

    @xpu.testing.perf_report(bench)
    def measure(m, n, way, c):
        return (m * n + c, 0, 20) if way == 1 else way

    measure.run(print_data=True, save_path=tmp_path, save_precision=1)
    assert (tmp_path / "x&y.csv").read_text().split() == [
        "m,n,a,b",
        "2,2,4.5,10.0",
        "3,4,12.5,10.0",
    ]
    assert "12.5" in capsys.readouterr().out
    assert (tmp_path / "x&y.png").read_bytes()[1:4] == b"PNG"
    assert "x&amp;y.png" in (tmp_path / "results.html").read_text()
