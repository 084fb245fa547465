import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from launch_kit import finish, fresh, put, python, start_python
from xdsl_xpu.compiler import cache
from xdsl_xpu.runtime import sycl

pytestmark = [pytest.mark.usefixtures("cold_cache"), pytest.mark.devices("cpu")]
PUT = """
    import sys, numpy as np, launch_kit
    launch_kit.put[(1,)](out := np.zeros(1, np.float32), 2.0)
    print(out[0], any(name.startswith(("xdsl_xpu.passes", "xdsl.")) for name in sys.modules))
"""
SCALE = tl.constexpr(2)


def launch(kernel, *arguments):
    kernel[(1,)](out := np.zeros(1, np.float32), *arguments)
    return out[0]


def test_a_hit_needs_neither_our_compiler_nor_the_drivers(device, compiles, monkeypatch):
    assert launch(fresh(put), 2.0) == 2
    monkeypatch.setattr(sycl.dpctl().program, "create_program_from_spirv", None)
    assert launch(fresh(put), 3.0) == 3
    assert len(compiles) == 1


def test_options_targets_and_the_compilers_source_are_in_the_key(compiles, monkeypatch):
    source = xpu.ASTSource(put, {"out": "*fp32", "value": "fp32"})
    for target, warps in [("pvc", 4), ("pvc", 8), ("pvc:no_dpas", 4), ("pvc", 4)]:
        xpu.compile(source, target, {"num_warps": warps})
    assert len(compiles) == 3
    monkeypatch.setattr(cache, "compiler_digest", lambda: "edited")
    xpu.compile(source, "pvc")
    assert len(compiles) == 4


@xpu.jit
def double(x):
    return x * SCALE


@xpu.jit
def negate(x):
    return -x


callee = double


@xpu.jit
def through_global(out, x):
    tl.store(out, callee(x))


@xpu.jit
def through_argument(out, x, FUNCTION: tl.constexpr):
    tl.store(out, FUNCTION(x))


def test_a_changed_global_or_callee_is_compiled_again(device, monkeypatch):
    def both():
        return launch(through_global, 5.0), launch(through_argument, 5.0, callee)

    assert both() == (10, 10)
    monkeypatch.setitem(globals(), "SCALE", tl.constexpr(3))
    assert both() == (15, 15)
    monkeypatch.setitem(globals(), "callee", negate)
    assert both() == (-5, -5)


@pytest.mark.devices("cpu")
def test_a_compiled_kernel_never_takes_on_a_later_global(device, monkeypatch, tmp_path):
    kernel = through_global[(1,)](out := np.zeros(1, np.float32), 5.0)
    monkeypatch.setitem(globals(), "SCALE", tl.constexpr(3))
    kernel[(1,)](out, 6.0)
    assert out[0] == 12

    def launch_within(context):
        with context:
            kernel[(1,)](out, 6.0)

    for late in (
        lambda: kernel.asm["planned"],
        kernel.report,
        lambda: launch_within(xpu.use_device("interpret")),
        lambda: launch_within(xpu.use_device("emulate:pvc")),
        lambda: launch_within(xpu.dump_launches(tmp_path)),
    ):
        with pytest.raises(xpu.CompilationError, match="has changed since"):
            late()
    assert not [*tmp_path.glob("through_global*")]


def test_eight_threads_compile_once(device, compiles):
    kernel, together = fresh(put), threading.Barrier(8)

    def work(value):
        with xpu.use_device(device):
            together.wait()
            return launch(kernel, float(value))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == list(range(8))
    assert len(compiles) == 1


def test_eight_processes_share_a_cold_cache_and_the_next_loads_no_pass(device, tmp_path):
    for process in [start_python(tmp_path, PUT, XPU_DEVICE=device) for _ in range(8)]:
        assert finish(process)[0].startswith("2.0")
    assert len(cache.entries()) == 3  # the front end's reads, the SPIR-V and the driver's binary
    assert python(tmp_path, PUT, XPU_DEVICE=device) == ("2.0 False\n", "")


def test_a_writer_killed_midway_leaves_the_old_entry(tmp_path):
    cache.store(key := cache.digest("key"), b"old")
    script = f"""
        import os, pathlib
        from xdsl_xpu.compiler import cache

        def write_half(path, data):
            with open(path, "wb") as file:
                file.write(data[: len(data) // 2])
            os._exit(9)

        pathlib.Path.write_bytes = write_half
        cache.store({key!r}, b"new" * 100)
    """
    python(tmp_path, script, status=9)
    assert cache.load(key) == b"old"


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data[: len(data) // 2],
    ],
    ids=["flipped", "truncated"],
)
def test_a_damaged_entry_is_rebuilt(device, cold_cache, compiles, damage):
    launch(fresh(put), 2.0)
    for entry in (cold_cache / "kernels").iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert [launch(fresh(put), 2.0), launch(fresh(put), 2.0)] == [2, 2]
    assert len(compiles) == 2


def test_a_cache_that_cannot_be_written_costs_one_warning(device, cold_cache):
    cold_cache.write_text("a file in the way")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [launch(fresh(put), 2.0), launch(fresh(put), 3)] == [2, 3]
    assert ["XPU_CACHE_DIR" in str(warning.message) for warning in caught] == [True]


def test_the_size_is_bounded_and_what_is_used_stays(cold_cache, monkeypatch):
    monkeypatch.setenv("XPU_CACHE_MB", "1")
    cache.store(favourite := cache.digest("favourite"), b"used")
    (foreign := cold_cache / "kernels" / "notes.txt").write_text("not ours")
    for number in range(60):
        cache.store(cache.digest(str(number)), bytes(50_000))
        assert cache.load(favourite) == b"used"
        assert sum(size for _, size, _ in cache.entries()) <= 1 << 20
    assert foreign.exists() and cache.load(cache.digest("59")) and not cache.load(cache.digest("0"))
