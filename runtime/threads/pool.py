"""A thread for each further core, in a process without PyTorch.

A worker spins in native code (`passes/cpu/pool.py`) for a while after each job, and then sleeps on
a lock. No job waits for a worker to wake.
"""

from __future__ import annotations

import ctypes
import os
import threading
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from ...compiler.compilation import COMPILING, Compilation
from ...core.options import Options
from ...core.system import usable_cores
from ...core.targets import TARGETS
from ..sycl.building import build_kernel
from ..sycl.direct_calls import ThreadFunction, frame_layout
from ..sycl.waiting import start_roomy_thread

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_BYTES_OFFSET = bytes.__basicsize__ - 1  # from the object to its contents
_pack = partial(frame_layout("QQQQ").pack, 1, 1, 1, b"")


class _Source:
    def hash(self, debug: bool = False, num_warps: int = Options.num_warps) -> str:
        return "pool"  # the key of a binary also covers the compiler's source

    def make_module(self, debug: bool = False, num_warps: int = Options.num_warps) -> ModuleOp:
        from ...passes.cpu import pool_module

        return pool_module()


class Pool:
    def __init__(self, queue: Any) -> None:
        binary = Compilation(_Source(), TARGETS["cpu"], Options()).binary
        self._code = ThreadFunction(build_kernel(binary, queue), queue, binary.metadata.name)
        self._memory = (ctypes.c_uint64 * 3)()
        self._state = ctypes.addressof(self._memory)
        self._yield = ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value
        self._leading = threading.Lock()
        self._asleep: list[threading.Lock] = []
        with suppress(RuntimeError):  # the process may start no more threads
            for _ in range(usable_cores() - 1):
                start_roomy_thread(self._work, name="kernels", daemon=True)

    def run(self, function: ThreadFunction, frame: bytes) -> None:
        if self._leading.locked():  # by another thread's launch, which has the workers
            return function.call(frame)
        job = _pack(self._state, function.address, id(frame) + _BYTES_OFFSET, self._yield)
        with self._leading:
            if self._asleep:
                self._wake_two()
            return self._code.call(job)

    def _wake_two(self) -> None:
        """Each of which wakes two more, so that the launch does not pay for all."""
        with suppress(IndexError):
            self._asleep.pop().release()
            self._asleep.pop().release()

    def _work(self) -> None:
        (alarm := threading.Lock()).acquire()
        while True:
            self.serve()
            self._asleep.append(alarm)
            if self._leading.locked():  # a launch began while this thread waited for the GIL
                self._wake_two()
            alarm.acquire()
            if self._leading.locked():
                self._wake_two()

    def serve(self) -> None:
        self._code.call(_pack(self._state, 0, 0, self._yield))


_pools: list[Pool] = []
if hasattr(os, "register_at_fork"):  # a child has none of the threads
    os.register_at_fork(after_in_child=_pools.clear)


def pool_on(queue: Any) -> Pool:
    if not _pools:
        with COMPILING:
            _pools[:] = _pools or [Pool(queue)]
    return _pools[0]
