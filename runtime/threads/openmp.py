"""PyTorch's OpenMP threads, which CPU kernels share.

They spin for a while after each of PyTorch's operators, and the driver's own threads would have to
compete with them for the cores. A runtime is never loaded here: PyTorch might then get that one.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_void_p
from functools import cache, partial
from typing import Any, NamedTuple

from ...core.system import stack_bytes

_PAUSE_SOFT = 1


class Team(NamedTuple):
    #: Has each thread call a function with one argument. It takes those two, and two zeros.
    parallel: Callable[[Any, Any, int, int], None]
    stack: int  # bytes, of each worker
    numbering: bytes  # what a frame holds at `TEAM`


def find_team() -> Team | None:
    """None until PyTorch has been imported, and if it has no such threads."""
    path = getattr(sys.modules.get("torch._C"), "__file__", None)
    return _team_of(path) if path else None


@cache
def _team_of(path: str) -> Team | None:
    try:
        library = ctypes.CDLL(path)
        parallel, pause = library.GOMP_parallel, library.omp_pause_resource_all
        numbering = bytes(library.omp_get_thread_num) + bytes(library.omp_get_num_threads)
    except (OSError, AttributeError):
        return None
    parallel.restype = None
    # A child would wait forever for the workers that it did not inherit.
    os.register_at_fork(before=partial(pause, _PAUSE_SOFT))
    stacks: dict[int, int] = {}

    @CFUNCTYPE(None, c_void_p)
    def measure(_: int) -> None:
        stacks[threading.get_ident()] = stack_bytes()

    parallel(measure, None, 2, 0)
    own = stacks.pop(threading.get_ident())
    return Team(parallel, min(stacks.values(), default=own), numbering)
