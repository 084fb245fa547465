"""A predicated load whose address is the same in all lanes: see docs/igc-faults.md."""

import numpy as np
import pytest
import xdsl_xpu
import xdsl_xpu.language as tl
from lanes import Kernel
from xdsl_xpu.core.errors import InternalError
from xdsl_xpu.dialects import xe
from xdsl_xpu.dialects.types import f16, i32
from xdsl_xpu.passes import spirv

UNIFORM = {
    "constant": lambda b, lane, n: b.constant(8),
    "shifted out": lambda b, lane, n: b.shr(lane, 4),
    "divided out": lambda b, lane, n: b.binary("divsi", b.add(lane, 32), 16),
    "cancelled": lambda b, lane, n: b.sub(b.add(lane, n), lane),
    "clamped": lambda b, lane, n: b.binary("maxsi", lane, 20),
    "chosen": lambda b, lane, n: b.select(b.compare("slt", lane, 16), n, lane),
}
VARYING = {
    "lane": lambda b, lane, n: lane,
    "rows": lambda b, lane, n: b.mul(b.shr(lane, 3), n),
    "wrapped": lambda b, lane, n: b.binary("remsi", lane, n),
    "clamped": lambda b, lane, n: b.binary("minsi", lane, n),
}


def kernel_with(offset_of):
    def body(b, x, y, n):
        lane = b.value(xe.LaneIdOp())
        offset, mask = b.shl(offset_of(b, lane, n), 2), b.compare("sgt", lane, n)
        b.write(y, b.value(xe.LoadOp(x, offset, f16, 2, mask, b.read(y, f16))))

    return Kernel(body, [None, None, i32], "pvc")


@pytest.mark.parametrize("name", UNIFORM)
def test_the_check_fails_until_the_address_is_tied(name, monkeypatch):
    kernel = kernel_with(UNIFORM[name])
    spirv.check_igc_rules(kernel.module())
    monkeypatch.setattr(spirv.TieAddressesToMasks, "apply", lambda *_: None)
    with pytest.raises(InternalError, match="first one's mask"):
        spirv.check_igc_rules(kernel.module())


@pytest.mark.parametrize("name", VARYING)
def test_an_address_that_differs_costs_nothing(name, monkeypatch):
    monkeypatch.setattr(spirv.TieAddressesToMasks, "apply", lambda *_: None)
    spirv.check_igc_rules(kernel_with(VARYING[name]).module())


@xdsl_xpu.jit
def one_address(x, out, n):
    i = tl.arange(0, 16)
    tl.store(out + i, tl.load(x + i * 0, mask=i > n, other=-1.0, cache_modifier=".cg"))
    tl.store(out + 16 + i, tl.load(x + i * 0, mask=n > 99, other=i.to(tl.float32)))
    if n > 0:
        tl.store(out + 32 + i * 0, i.to(tl.float32), mask=i == n)


@pytest.mark.devices("simulate:pvc", "gpu")
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_each_lane_has_its_own_mask_and_default(device, dtype):
    out, i = np.zeros(33, dtype), np.arange(16)
    one_address[(1,)](np.full(1, 7, dtype), out, 5, num_warps=1)
    np.testing.assert_array_equal(out, [*np.where(i > 5, 7, -1), *i, 5])
