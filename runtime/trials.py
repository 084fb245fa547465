"""First runs in other processes, several at once, so that a hang or a crash costs one candidate."""

import atexit
import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any, cast

from ..compiler import cache
from ..compiler.source import IRSource
from ..core.errors import DeviceError
from ..core.system import usable_cores
from .device import Launch
from .snapshots import Snapshot
from .worker import RUNNING, Job, Step

MOST_WORKERS = 8
COMPILE_SECONDS = 600.0
FIRST_SECONDS = 60.0  # until some candidate has ended
LEAST_SECONDS, PATIENCE = 5.0, 100  # from then on: so many times the fastest first run
_IDLE_SECONDS = 20.0  # for which a worker is kept for the next search

Events = queue.SimpleQueue[tuple["_Worker", Any]]


class CandidateTimeout(DeviceError, TimeoutError):
    """A candidate's first run did not end in time."""


class CandidateCrash(DeviceError):
    """A candidate's first run ended its process."""


def job_for(launches: Sequence[Launch]) -> Job:
    """The worker compiles under the key of the kernel function, so that we find its binary."""
    steps: list[Step] = []
    for launch in launches:
        launcher = launch.launcher
        of = launcher.compilation
        source = IRSource(launcher.ir_text, key=of.source.hash())
        steps.append(Step(launcher.device.name, source, of.options, launch.grid, launcher.names))
    # Addresses that a kernel reads from memory mean nothing in another process.
    portable = not any("tt.int_to_ptr" in step.source.text for step in steps)
    arguments = [value for launch in launches for value in launch.arguments]
    staged = launches[0].launcher.device.target.is_gpu
    snapshot = Snapshot.take(arguments, staged) if portable else None
    return Job(steps, snapshot, str(cache.folder().absolute()))


class _Worker:
    """A fresh interpreter: a fork can hang in the driver, and multiprocessing reruns the script."""

    def __init__(self) -> None:
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        environment.pop("XPU_DUMP_DIR", None)
        command = [sys.executable, "-P", "-c", f"from {Job.__module__} import serve; serve()"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment)
        self._jobs = cast(IO[bytes], self._process.stdin)
        self._events: Events = queue.SimpleQueue()
        self.candidate, self.running, self.since = 0, False, 0.0
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with cast(IO[bytes], self._process.stdout) as answers, contextlib.suppress(Exception):
            while True:
                message = pickle.load(answers)
                self._events.put((self, message))
        status = self._process.wait()
        cause = f"signal {-status}" if status < 0 else f"exit status {status}"
        self._events.put((self, CandidateCrash(f"it ended its process, with {cause}")))

    def start(self, candidate: int, job: Job, events: Events) -> None:
        self._events = events
        self.candidate, self.running, self.since = candidate, False, time.monotonic()
        with contextlib.suppress(OSError):  # the listener reports a dead process
            pickle.dump(job, self._jobs, protocol=5)
            self._jobs.flush()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(OSError):
            self._jobs.close()


_idle: list[_Worker] = []


def _take_worker() -> _Worker:
    with contextlib.suppress(IndexError):
        while not (worker := _idle.pop()).alive:
            worker.stop()
        return worker
    return _Worker()


@atexit.register
def _dismiss(older_than: float = 0.0) -> None:
    for worker in list(_idle):
        if time.monotonic() - worker.since >= older_than:
            with contextlib.suppress(ValueError):  # another thread took it
                _idle.remove(worker)
                worker.stop()


def first_runs(
    jobs: Iterable[Callable[[], Job]], timeout: float | None
) -> Iterator[tuple[int, Exception | None]]:
    """Gives each job's position and its error, if any, as it ends. A job is made when it is due."""
    waiting = list(enumerate(jobs))[::-1]
    busy: list[_Worker] = []
    events: Events = queue.SimpleQueue()
    durations: list[float] = []
    try:
        while waiting or busy:
            if waiting and len(busy) < min(usable_cores(), MOST_WORKERS):
                position, make_job = waiting.pop()
                try:
                    job = make_job()
                except Exception as error:
                    yield position, error
                    continue
                busy.append(_take_worker())
                busy[-1].start(position, job, events)
                continue
            adapted = max(LEAST_SECONDS, PATIENCE * min(durations)) if durations else FIRST_SECONDS
            worker, message = _next_event(busy, events, timeout or adapted)
            worker.since = time.monotonic()
            if message == RUNNING:
                worker.running = True
                continue
            busy.remove(worker)
            position = worker.candidate
            if isinstance(message, DeviceError):
                worker.stop()
            else:
                _idle.append(worker)
            if isinstance(message, float):
                durations.append(message)
            yield position, None if isinstance(message, float) else message
    finally:
        for worker in busy:
            worker.stop()
        timer = threading.Timer(_IDLE_SECONDS, _dismiss, [_IDLE_SECONDS])
        timer.daemon = True
        timer.start()


def _next_event(busy: Sequence[_Worker], events: Events, limit: float) -> tuple[_Worker, Any]:
    def allowed(worker: _Worker) -> float:
        return limit if worker.running else COMPILE_SECONDS

    while True:
        due = min(busy, key=lambda worker: worker.since + allowed(worker))
        try:
            left = due.since + allowed(due) - time.monotonic()
            worker, message = events.get(timeout=min(max(left, 0), threading.TIMEOUT_MAX))
        except queue.Empty:
            what = "first run" if due.running else "compilation"
            return due, CandidateTimeout(f"its {what} timed out after {allowed(due):.3g} s")
        if worker in busy:  # and not one that we stopped
            return worker, message
