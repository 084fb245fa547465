"""IGC fills three spilled registers with a message for four, which may end beyond the scratch."""

import numpy as np
import pytest
from xdsl_xpu.simulator.instructions import Fault
from xdsl_xpu.simulator.memory import PartitionedMemory


def test_a_load_may_overhang_and_a_store_may_not():
    threads, at = np.arange(2), np.array([64, 64])
    scratch = PartitionedMemory("scratch", 256, threads, overhang=256)
    ((_, _, (first, second)),) = scratch.locate(threads, at, 256, "load")
    assert first + 256 <= second - 64  # what it finds is no other thread's
    with pytest.raises(Fault, match="outside the 256 bytes of scratch"):
        list(scratch.locate(threads, at, 256, "store"))
