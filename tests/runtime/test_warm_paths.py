"""A call that has been made twice gets a generated function, which must refuse any other call."""

import numpy as np
import pytest
import torch
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from launch_kit import add, fresh, put
from xdsl_xpu.runtime.arguments.binder import Binder
from xdsl_xpu.runtime.devices.base import Launcher

pytestmark = [pytest.mark.devices("cpu", "interpret"), pytest.mark.usefixtures("device")]
on_cpu = pytest.mark.devices("cpu", exact=True)
OFFSET = tl.constexpr(1)


def warmed(launch):
    return [launch() for _ in range(3)][-1]


@xpu.jit
def put_constant(out, VALUE: tl.constexpr):
    tl.store(out, VALUE)


@pytest.mark.parametrize("make", [np.asarray, torch.from_numpy, xpu.to_device])
def test_a_warm_launch_binds_nothing_and_takes_other_arrays(make, monkeypatch):
    kernel, x = fresh(add), np.arange(48, dtype=np.float32)
    first = warmed(lambda: kernel[3,](make(x), make(x), make(np.zeros_like(x)), 35))
    monkeypatch.setattr(kernel._binder, "keys_of", None)
    out = make(np.zeros_like(x))
    assert kernel[3,](make(x), make(x + 1), out, 41) is first
    np.testing.assert_array_equal(out, np.where(x < 41, 2 * x + 1, 0))


@on_cpu
def test_host_arrays_need_no_launcher(monkeypatch):
    kernel, out = fresh(put), np.zeros(1, np.int32)
    compiled = warmed(lambda: kernel[1,](out, 5))
    warmed(lambda: compiled[1,](out, 5))
    monkeypatch.setattr(Launcher, "launch", None)
    monkeypatch.setattr(Binder, "guard", None)
    kernel[1,](out, 6)
    assert out[0] == 6
    compiled[1,](out, 7)
    assert out[0] == 7


def test_each_kind_of_number_keeps_its_own_kernel():
    kernel, out = fresh(put), np.zeros(1, np.float64)
    numbers = [3, 1, 32, -5, 1 << 31, -(1 << 40), 1 << 63, True, 2.5, np.int8(-3), np.float16(1.5)]
    expected = [kernel[1,](out, number) for number in numbers]
    for _ in range(3):
        for number, compiled in zip(numbers, expected, strict=True):
            assert warmed(lambda: kernel[1,](out, number)) is compiled  # noqa: B023
            assert out[0] == number


def test_a_float_beyond_f32_is_infinite():
    kernel, out = fresh(put), np.zeros(1, np.float32)
    warmed(lambda: kernel[1,](out, 2.5))
    kernel[1,](out, -1e300)
    assert out[0] == -np.inf


def test_constants_that_are_equal_are_told_apart():
    kernel, out = fresh(put_constant), np.zeros(1, np.float32)
    values = [0.0, -0.0, 0, False, 1, 1.0, True]
    found = [warmed(lambda: kernel[1,](out, value)) for value in values]  # noqa: B023
    assert len(set(found)) == len(values)
    kernel[1,](out, -0.0)
    assert np.signbit(out[0])


@pytest.mark.parametrize("make", [np.asarray, torch.from_numpy])
def test_other_types_and_alignments_get_their_own_kernels(make):
    kernel, memory = fresh(put), np.zeros(16, np.int32)
    arrays = [memory, memory[1:], memory.view(np.float32), memory.view(np.int16)[1:]]
    found = set()
    for array in map(make, arrays):
        found.add(warmed(lambda: kernel[1,](array, 9)))  # noqa: B023
        assert array[0] == 9
    assert len(found) == len(arrays)


def test_what_the_general_path_refuses_stays_refused():
    kernel, out, tensor = fresh(put), np.zeros(4, np.float32), torch.zeros(4)
    odd = np.zeros(17, np.uint8)[1:].view(np.float32)
    warmed(lambda: (kernel[1,](out, 2.0), kernel[1,](out[1:], 2.0), kernel[1,](tensor, 2.0)))
    out.flags.writeable = False
    freed = torch.zeros(4)
    freed.untyped_storage().resize_(0)
    cases = [(out, "read-only"), (odd, "no multiple"), (freed, "no memory")]
    for array, words in [*cases, (tensor._neg_view(), "negated"), (tensor.to("meta"), "meta")]:
        with pytest.raises(xpu.LaunchError, match=words):
            kernel[1,](array, 3.0)
    assert out[0] == tensor[0] == 2


def test_a_changed_global_option_or_device_is_noticed(monkeypatch):
    @xpu.jit
    def shifted(out, value):
        tl.device_assert(value > 0, "positive")
        tl.store(out, value + OFFSET)

    out = np.zeros(1, np.int32)
    warmed(lambda: shifted[1,](out, 5))
    monkeypatch.setitem(globals(), "OFFSET", tl.constexpr(2))
    warmed(lambda: shifted[1,](out, 5))
    assert out[0] == 7
    warmed(lambda: shifted[1,](out, 5, debug=True))
    with pytest.raises(xpu.KernelAssertionError, match="positive"):
        shifted[1,](out, -5, debug=True)
    with xpu.use_device("interpret"), pytest.raises(xpu.KernelAssertionError, match="positive"):
        shifted[1,](out, -5)


def test_a_cleared_cache_is_noticed():
    kernel, out = fresh(put), np.zeros(1, np.int32)
    first = warmed(lambda: kernel[1,](out, 5))
    next(iter(kernel.device_caches.values()))[0].clear()
    assert kernel[1,](out, 5) is not first


def test_profiles_and_hooks_see_warm_launches():
    kernel, out, seen = fresh(put), np.zeros(1, np.int32), []
    warmed(lambda: kernel[1,](out, 5))
    with xpu.profile() as recorded:
        kernel[1,](out, 5)
    with xpu.knobs.runtime.scope():
        xpu.knobs.runtime.launch_enter_hook = seen.append
        kernel[1,](out, 5)
    assert len(recorded.launches) == len(seen) == 1
