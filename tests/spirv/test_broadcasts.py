"""Shuffles from a constant lane: see docs/igc-faults.md."""

import numpy as np
import pytest
from lanes import Kernel
from xdsl_xpu import simulator
from xdsl_xpu.core.errors import InternalError
from xdsl_xpu.dialects import xe
from xdsl_xpu.dialects.types import i32, i64
from xdsl_xpu.passes import spirv


def kernel_with(element, lane_of, target="dg2"):
    def body(b, x, y):
        shuffled = b.value(xe.ShuffleOp(b.read(x, element), lane_of(b)))
        b.write(y, b.sub(b.resize(shuffled, i64), b.read(y, i64)))

    return Kernel(body, [None, None], target)


@pytest.mark.parametrize("element", [i32, i64], ids=str)
def test_the_check_fails_until_the_broadcast_is_hidden(element, monkeypatch):
    kernel = kernel_with(element, lambda b: b.constant(3))
    spirv.check_igc_rules(kernel.module())
    monkeypatch.setattr(spirv.HideBroadcasts, "apply", lambda *_: None)
    with pytest.raises(InternalError, match="forget the lane"):
        spirv.check_igc_rules(kernel.module())
    spirv.check_igc_rules(kernel_with(element, lambda b: b.constant(3), "pvc").module())
    spirv.check_igc_rules(kernel_with(element, lambda b: b.xor(b.item(), 1)).module())


def halved_sums(b, x, y, out):
    row, own = b.read(x, i32), b.read(y, i32)
    broadcasts = [b.value(xe.ShuffleOp(row, b.constant(lane))) for lane in range(4)]
    b.write(out, b.concat([b.shr(b.add(each, own), 1) for each in broadcasts]))


def test_no_shift_is_distributed_over_a_sum_with_a_broadcast(ocloc, monkeypatch):
    x, y = np.random.default_rng(0).integers(0, 99, (2, 16), np.int32) | 1
    out, kernel = np.zeros((16, 4), np.int32), Kernel(halved_sums, [None] * 3, "pvc")
    arrays = [simulator.Buffer(n << 20, a.ravel().view("u1")) for n, a in enumerate((x, y, out), 1)]
    addresses = [array.address.to_bytes(8, "little") for array in arrays]
    simulator.Kernel(kernel.build().zebin, "pvc").run((1, 1, 1), 16, addresses, arrays)
    np.testing.assert_array_equal(out, (x[:4] + y[:, None]) // 2)
    spirv.check_igc_rules(kernel.module())
    monkeypatch.setattr(spirv.HideBroadcasts, "apply", lambda *_: None)
    with pytest.raises(InternalError, match="distribute a constant"):
        spirv.check_igc_rules(kernel.module())
