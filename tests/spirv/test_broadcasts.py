"""One lane's value in a 64-bit subtraction on dg2: see docs/igc-faults.md."""

import pytest
from lanes import Kernel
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
