"""Calls the code that the CPU's driver has built for a kernel, without a command on a queue.

The driver's scheduler alone takes longer than a small kernel. `core/frames.py` says what a call is
given.
"""

import struct
import weakref
from collections.abc import Iterable
from contextlib import suppress
from ctypes import CFUNCTYPE, addressof, byref, c_size_t, c_uint64, c_void_p
from typing import Any

from ...core import frames
from .building import UNAVAILABLE, check, driver, program_of
from .native_handles import handle_of, new_handle

status_in = struct.Struct(f"<{frames.STATUS}x4i").unpack_from


def frame_layout(codes: Iterable[str]) -> struct.Struct:
    """It packs the grid, the team as bytes, and an argument for each of these codes of `struct`.

    A frame is written to, so each call needs a new one.
    """
    slots = [f"{code}{frames.SLOT_BYTES - struct.calcsize('<' + code)}x" for code in codes]
    return struct.Struct(f"<{frames.GRID}x3q{frames.ARGUMENTS - frames.TEAM}s{''.join(slots)}")


class ThreadFunction:
    """Any number of threads call it with one frame. When all return, each program has run."""

    def __init__(self, kernel: Any, queue: Any, name: str) -> None:
        cl, symbol = driver("opencl"), (name + frames.ENTRY_SUFFIX).encode()
        entry = new_handle(cl.clCreateKernel, program_of(kernel), symbol, None)
        weakref.finalize(self, cl.clReleaseKernel, entry).atexit = False  # it holds the code
        answer, native, one = (c_uint64 * 2)(), handle_of(queue), byref(c_size_t(1))
        check(cl.clSetKernelArg(entry, 0, c_size_t(8), byref(c_void_p(addressof(answer)))))
        try:
            check(cl.clEnqueueNDRangeKernel(native, entry, 1, None, one, one, 0, None, None))
        finally:
            check(cl.clFinish(native))
        self.address, self.stack = answer
        self.pointer, self.call = c_void_p(self.address), CFUNCTYPE(None)(self.address)


def thread_function(kernel: Any, queue: Any, name: str) -> ThreadFunction | None:
    """None if the kernel has none, or its handles are out of reach. It waits for the queue."""
    with suppress(*UNAVAILABLE):
        return ThreadFunction(kernel, queue, name)
    return None
