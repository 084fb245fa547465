"""The threads that run a direct call's programs: PyTorch's if it is there, and else our own."""

import sys
import time
from typing import Any

from ..sycl.direct_calls import ThreadFunction
from . import openmp
from .pool import Pool, pool_on

_SPARE_STACK = 256 << 10  # for spilled registers, and the functions that a program calls


class DirectCall:
    def __init__(self, function: ThreadFunction, queue: Any) -> None:
        self._function, self._queue = function, queue
        self._parallel: Any = None
        self.team = b""  # for the frame

    def run(self, frame: bytes, programs: int) -> None:
        """Returns when all have ended. This thread takes part, and needs the usual stack."""
        if programs == 1:
            self._function.call(frame)
        elif parallel := self._parallel or self.find_team():
            parallel(self._function.pointer, frame, 0, 0)
        else:
            pool_on(self._queue).run(self._function, frame)

    def find_team(self) -> Any:
        if (team := openmp.find_team()) and self._function.stack + _SPARE_STACK <= team.stack:
            self._parallel, self.team = team.parallel, team.numbering
        return self._parallel


#: A thread is in one of these while it runs the driver's code.
CALLING = DirectCall.run, Pool.run, Pool.serve


def wait_for_calls() -> None:
    """Of other threads, at exit: the driver then frees its code."""
    codes = {function.__code__ for function in CALLING}
    time.sleep(1e-3)  # so that one which is about to call does
    while any(frame.f_code in codes for frame in sys._current_frames().values()):  # pyright: ignore[reportPrivateUsage]
        time.sleep(1e-3)
