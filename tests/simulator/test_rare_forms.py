"""What IGC emits too seldom for a kernel to be sure to show it."""

import numpy as np
import pytest
from xdsl_xpu.simulator.instructions import Fault, Operand
from xdsl_xpu.simulator.memory import PartitionedMemory
from xdsl_xpu.simulator.threads import _immediate


def test_a_load_may_overhang_and_a_store_may_not():
    """IGC fills three spilled registers with a message for four, which may end outside."""
    threads, at = np.arange(2), np.array([64, 64])
    scratch = PartitionedMemory("scratch", 256, threads, overhang=256)
    ((_, _, (first, second)),) = scratch.locate(threads, at, 256, "load")
    assert first + 256 <= second - 64  # what it finds is no other thread's
    with pytest.raises(Fault, match="outside the 256 bytes of scratch"):
        list(scratch.locate(threads, at, 256, "store"))


def test_an_immediate_of_four_floats():
    assert _immediate(Operand("immediate", "vf", 0x48403000), 4).tolist() == [[0, 1, 2, 3]]
    extremes = _immediate(Operand("immediate", "vf", 0xFF7F01B0), 4)
    assert extremes.tolist() == [[-1, 0.125 * 17 / 16, 31, -31]]
