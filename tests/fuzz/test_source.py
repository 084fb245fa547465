"""A quick sample of what `make fuzz` checks of kernels in Python source."""

import itertools

import pytest
from campaign_of_source import cases_of, run
from xdsl_xpu.language.frontend import statements
from xdsl_xpu.language.watch import Watch


@pytest.fixture(autouse=True)
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XPU_CACHE_DIR", str(tmp_path / "cache"))


def sample(check, count, folder, first=0):
    for seed, case in itertools.islice(cases_of(check, first), count):
        run(check, case, folder / str(seed))


def test_programs_give_what_numpy_gives(device, tmp_path):
    count, first = {"interpret": (150, 0), "cpu": (15, 200)}.get(device, (6, 0))
    sample(f"programs:{device}", count, tmp_path, first)


@pytest.mark.devices("interpret", "cpu", pytest.param("simulate:pvc", marks=pytest.mark.wide))
def test_warm_caches_give_what_cold_ones_would(device, tmp_path):
    count, first = {"interpret": (60, 0), "cpu": (30, 100)}.get(device, (5, 0))
    sample(f"edits:{device}", count, tmp_path, first)


@pytest.mark.wide
@pytest.mark.devices("cpu")
def test_so_do_the_caches_of_real_processes(device, tmp_path):
    sample(f"processes:{device}", 5, tmp_path)


def test_a_constant_in_the_place_of_a_variable_is_caught(monkeypatch, tmp_path):
    monkeypatch.setattr(statements, "at_run_time", lambda value: value)
    with pytest.raises(AssertionError, match="wrong numbers"):
        sample("programs:interpret", 150, tmp_path)


def test_a_stale_kernel_is_caught(monkeypatch, tmp_path):
    monkeypatch.setattr(Watch, "changed", lambda self: False)
    with pytest.raises(AssertionError, match="wrong numbers"):
        sample("edits:interpret", 60, tmp_path)
