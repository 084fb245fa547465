"""Calls that wait for a queue.

A thread that waits for the CPU device runs its programs, whichever thread launched them. Their
tiles lie on the stack, which the driver takes to have 8 MiB. A thread with less stack hands the
wait to one that has 16 MiB.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cached_property
from typing import Any

from ...core.system import stack_bytes

_ENOUGH = (8 << 20) - (256 << 10)  # the environment takes a little of the main thread's
_ROOMY = 16 << 20
_starting = threading.Lock()


class _Stack(threading.local):
    @cached_property
    def is_small(self) -> bool:
        return stack_bytes() < _ENOUGH


STACK = _Stack()


def start_roomy_thread(target: Callable[[], None], **settings: Any) -> None:
    with _starting:
        usual = threading.stack_size(_ROOMY)
        try:
            threading.Thread(target=target, **settings).start()
        finally:
            threading.stack_size(usual)


def blocking(queue: Any, call: Callable[..., Any], *arguments: Any) -> Any:
    """Makes a call that waits for work on this queue."""
    if not (STACK.is_small and queue.sycl_device.is_cpu):
        return call(*arguments)
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(call(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    start_roomy_thread(run)
    try:
        return outcome.result()
    finally:
        wait([outcome])  # after Ctrl-C too: the kernel still uses the caller's arrays
