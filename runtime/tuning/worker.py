"""The process in which the autotuner's candidates are compiled and run for the first time.

It reads pickled jobs from its parent on standard input, and answers each with RUNNING once the
kernels are built, and then with the seconds that they took or with the error that they raised.
"""

import faulthandler
import gc
import os
import pickle
import queue
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...compiler.source import IRSource
from ...core.conditions import LaunchFacts
from ...core.errors import InternalError, TritonError
from ...core.options import Options
from ..arguments.snapshots import FileSnapshot
from ..arguments.views import views_among
from ..devices.base import Grid
from ..devices.observers import Launch
from ..devices.registry import get_device

RUNNING = "running"


class Step(NamedTuple):
    device: str
    source: IRSource
    options: Options
    grid: Grid
    names: Sequence[str]
    facts: LaunchFacts | None = None  # of the launch, if it gets a binary of its own


class Job(NamedTuple):
    steps: Sequence[Step]
    snapshot: FileSnapshot | None  # of all steps' arguments in a row; None to compile only
    cache_folder: str


def try_out(job: Job, answer: Callable[[Any], None]) -> float:
    os.environ["XPU_CACHE_DIR"] = job.cache_folder
    launchers = [
        (device := get_device(step.device)).launcher(
            device.compile(step.source, step.options).for_launch(step.facts), step.names
        )
        for step in job.steps
    ]
    for launcher in launchers:
        launcher.prepare()
    if job.snapshot is None:
        return 0.0
    arguments = iter(job.snapshot.restore())
    answer(RUNNING)
    start = time.perf_counter()
    for launcher, step in zip(launchers, job.steps, strict=True):
        values, device = [next(arguments) for _ in step.names], launcher.device
        if device.emulated:  # its memory is the host's, so nothing need be staged
            for _, view in views_among(values):
                view.queue = device.queue
        if device.estimates and len(launchers) == 1:
            Launch(launcher, step.grid, values).estimated_seconds()
        else:
            launcher.launch(step.grid, values)
        device.synchronize()
    return time.perf_counter() - start


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
    warnings.simplefilter("ignore")  # the parent gives the same ones
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # kernels print there
    faulthandler.enable(1)  # and so does a crash, which the parent reports
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # the parent is gone, and a kernel may never end

    def answer(message: Any) -> None:
        pickle.dump(message, answers)
        answers.flush()

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            answer(try_out(jobs.get(), answer))
            continue
        except TritonError as error:
            answer(error)
        except Exception as error:
            answer(InternalError(f"{type(error).__name__}: {error}"))
        gc.collect()  # a traceback's frames hold the arguments
