"""Builds and first runs in other processes, so that a hang or a crash costs one candidate."""

import atexit
import contextlib
import functools
import pickle
import queue
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, cast

from ...compiler import cache
from ...compiler.source import IRSource
from ...core.errors import DeviceError, TritonError
from ...core.system import child_python, large_temporary_folder, usable_cores
from ..arguments.snapshots import FileSnapshot
from ..arguments.views import View, blocks_of, views_among
from ..devices.observers import Launch
from .worker import RUNNING, Job, Step, serve

MOST_WORKERS = 8
COMPILE_SECONDS = 600.0
FIRST_SECONDS = 60.0  # until some candidate has ended
LEAST_SECONDS, PATIENCE = 5.0, 100  # from then on: so many times the fastest first run
_IDLE_SECONDS = 20.0  # for which a worker is kept for the next search

Events = queue.SimpleQueue[tuple["_Worker", Any]]
Capture = Callable[[], Sequence[Launch]]  # gives one candidate's launches
Outcomes = Iterator[tuple[int, Exception | None]]  # each candidate's position and error, as it ends


class CandidateTimeout(DeviceError, TimeoutError):
    """A candidate's first run did not end in time."""


class CandidateCrash(DeviceError):
    """A candidate's first run ended its process."""


class NotIsolated(TritonError):
    """A candidate cannot have its first run in another process."""


def compile_all(captures: Iterable[Capture]) -> Outcomes:
    """Several at once, since that needs no arguments."""

    def job(capture: Capture) -> Job:
        return _job(capture())

    jobs = [functools.partial(job, each) for each in captures]
    return _in_workers(jobs, None, min(usable_cores(), MOST_WORKERS))


def first_runs(captures: Iterable[Capture], timeout: float | None) -> Outcomes:
    """One at a time, so that there is never more than one extra copy of what they write."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def file() -> Path:
            parent = large_temporary_folder()
            folder = TemporaryDirectory(prefix="xdsl-xpu-", dir=parent, ignore_cleanup_errors=True)
            return Path(stack.enter_context(folder), "arguments")

        def job(capture: Capture) -> Job:
            _check_isolation(launches := capture())
            arguments = [value for launch in launches for value in launch.arguments]
            staged = launches[0].launcher.device.target.is_gpu
            try:
                return _job(launches, FileSnapshot.take(file(), arguments, staged))
            except OSError as error:
                raise NotIsolated(f"its arguments cannot be saved ({error.strerror})") from None

        yield from _in_workers([functools.partial(job, each) for each in captures], timeout, 1)


def _check_isolation(launches: Sequence[Launch]) -> None:
    read: list[View] = []
    written: list[View] = []
    for launch in launches:
        if "tt.int_to_ptr" in (launcher := launch.launcher).ir_text:
            raise NotIsolated("it makes pointers from integers, which mean nothing there")
        for position, view in views_among(launch.arguments):
            if launcher.device.is_gpu and view.queue is not None and view.nbytes:
                chosen = launcher.for_launch(launch.grid, launch.arguments)
                (written if position in chosen.written else read).append(view)
    copied = blocks_of(enumerate(written))
    for start, stop in (view.span for view in read):
        if not any(block.start <= start and stop <= block.stop for block in copied):
            raise NotIsolated("it reads arrays in the GPU's memory, which would have to be copied")


def _job(launches: Sequence[Launch], snapshot: FileSnapshot | None = None) -> Job:
    """The worker compiles under the key of the kernel function, so that we find its binary."""
    steps: list[Step] = []
    for launch in launches:
        launcher = launch.launcher
        of = launcher.compilation
        key = None if launcher.device.interprets else of.source_hash()  # it makes no binary
        source = IRSource(launcher.ir_text, key=key)
        facts = launch.facts() if launcher.specializes and of.target.is_gpu else None
        steps.append(
            Step(launcher.device.name, source, of.options, launch.grid, launcher.names, facts)
        )
    return Job(steps, snapshot, str(cache.folder().absolute()))


class _Worker:
    def __init__(self) -> None:
        command, environment = child_python(serve)
        environment.pop("XPU_DUMP_DIR", None)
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


def _in_workers(jobs: Iterable[Callable[[], Job]], timeout: float | None, most: int) -> Outcomes:
    """A job is made when it is due."""
    waiting = list(enumerate(jobs))[::-1]
    busy: list[_Worker] = []
    events: Events = queue.SimpleQueue()
    durations: list[float] = []
    try:
        while waiting or busy:
            if waiting and len(busy) < most:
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
