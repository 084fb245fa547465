"""Ctrl-C and crashes while a kernel runs on the CPU device, and so within this process.

Python handles a signal only once the driver's call has returned, and nothing can stop a kernel.
A thread that hears of the signal can still end the process, at no cost to a launch.
"""

import faulthandler
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from types import CodeType, FrameType, FunctionType
from typing import Any

from . import submit
from .waiting import blocking

_GRACE = 2.5  # seconds; a kernel that ends within them gets the usual KeyboardInterrupt
_STDERR = 2
_waiting: set[CodeType] = set()
_ADVICE = "if a kernel crashed, run it with XPU_DEVICE=interpret to find the access out of bounds"


@cache
def watch_signals(*waiting: Callable[..., Any]) -> None:
    """A thread is in one of the functions `waiting` while a kernel runs."""
    _waiting.update(function.__code__ for function in (submit, blocking, *waiting))
    if not faulthandler.is_enabled():
        with suppress(OSError, RuntimeError):  # a process may have no standard error
            faulthandler.enable(_STDERR)
    listener, speaker = socket.socketpair()
    listener.setblocking(True)  # whatever timeout the program has set for new sockets
    speaker.setblocking(False)
    with suppress(ValueError):  # only the main thread may ask
        _replace_wakeup(-1, speaker.fileno())
    # A child's signals are not ours, and it may close the socket and open a file in its place.
    os.register_at_fork(after_in_child=partial(_replace_wakeup, speaker.fileno(), -1))
    # After a crash no Python can run safely, but faulthandler prints where each thread stands.
    listen = FunctionType(_listen.__code__.replace(co_name=_ADVICE), globals())
    threading.Thread(target=listen, args=(listener, speaker), name="Ctrl-C", daemon=True).start()


def _replace_wakeup(old: int, new: int) -> None:
    if (taken := signal.set_wakeup_fd(new, warn_on_full_buffer=False)) != old:
        with suppress(OSError, ValueError):  # it has been closed
            signal.set_wakeup_fd(taken)  # an event loop's


def _listen(listener: socket.socket, speaker: socket.socket) -> None:
    with listener, speaker:
        while True:
            if signal.SIGINT in listener.recv(64):
                _end_if_stuck(listener)


def _waiting_frame() -> FrameType | None:
    """The main thread's call of the driver, if it is in one."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)  # pyright: ignore[reportPrivateUsage]
    return frame if frame and frame.f_code in _waiting else None


def _end_if_stuck(listener: socket.socket) -> None:
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return  # the program has its own plans
    waiting = _waiting_frame()
    time.sleep(_GRACE)
    is_exiting = not threading.main_thread().is_alive()  # and waits for its last launches
    if not (frame := _waiting_frame()) or not (frame is waiting or is_exiting):
        return
    if hasattr(sys, "ps1") or sys.flags.inspect:  # a session's variables would be lost
        os.write(_STDERR, b"a kernel cannot be interrupted; Ctrl-C again ends the process\n")
        if signal.SIGINT not in listener.recv(64) or _waiting_frame() is not frame:
            return
    os.write(_STDERR, b"KeyboardInterrupt: a kernel cannot be interrupted, so the process ends\n")
    with suppress(OSError, ValueError, AttributeError):
        sys.stdout.flush()
    os._exit(128 + signal.SIGINT)
