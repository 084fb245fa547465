"""Pointers that come as an integer, or as an object with only `data_ptr()` and `dtype`."""

from types import SimpleNamespace

import numpy as np
import pytest
import xdsl_xpu as xpu
from launch_kit import copy
from xdsl_xpu import ops

VALUES = np.arange(32, dtype=np.int32)


class Pointer:
    __slots__ = ("base", "dtype", "offset")

    def __init__(self, base, offset):
        self.base, self.dtype, self.offset = base, base.dtype, offset

    def data_ptr(self):
        start = self.base.ctypes.data if hasattr(self.base, "ctypes") else self.base.data_ptr()
        return start + 4 * self.offset


@pytest.mark.parametrize("place", [np.array, xpu.to_device])
def test_a_pointer_reaches_all_of_the_array_that_it_holds(device, place):
    x, out = place(VALUES), place(np.zeros(20, np.int32))
    copy[1,](Pointer(x, 20), Pointer(out, 2), 16, -1, 1)
    assert np.asarray(out).tolist() == [0, 0, *range(20, 4, -1), 0, 0]


def test_a_compiled_kernel_takes_addresses(device):
    x, out = xpu.to_device(VALUES), xpu.zeros(16, np.int32)
    compiled = copy.warmup(x, out, 16, 1, 1)
    for start in (0, 3, 16):
        compiled[1, 1, 1](x[start:].data_ptr(), Pointer(out, 0), 16, 1, 1)
        assert out.numpy().tolist() == list(range(start, start + 16))
    for wrong, complaint in [(-4, "no address"), (x.data_ptr() + 1, "aligned"), (True, "array")]:
        with pytest.raises(xpu.LaunchError, match=f"'x' .*{complaint}"):
            compiled[1, 1, 1](wrong, out, 16, 1, 1)


def test_host_memory_of_no_known_extent(device):
    out = np.zeros(16, np.int32)
    bare = SimpleNamespace(data_ptr=lambda: VALUES.ctypes.data, dtype=np.int32)
    if device == "cpu":
        copy[1,](bare, out, 16, 2, 1)
        assert out.tolist() == VALUES[::2].tolist()
    else:
        with pytest.raises(xpu.LaunchError, match="in no array that is known"):
            copy[1,](bare, out, 16, 2, 1)


@pytest.mark.devices("cpu")
def test_an_address_on_another_device(device):
    there, out = xpu.to_device(VALUES, "emulate:pvc"), np.zeros(16, np.int32)
    with pytest.raises(xpu.LaunchError, match="'x' is on emulate:pvc"):
        copy.warmup(out, out, 16, 1, 1)[1, 1, 1](there.data_ptr(), out, 16, 1, 1)


@pytest.mark.devices("interpret")
def test_an_operator_needs_a_shape(device):
    with pytest.raises(xpu.LaunchError, match="'x' must be an array"):
        ops.relu(Pointer(np.ones(4, np.float32), 1))
