"""A kernel's binary, ready to be launched."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import TextIO

import numpy as np

from ..core.errors import SimulationError, Span
from .data_port import DataPort
from .execution import Execution
from .instructions import Fault, Program
from .memory import Buffer
from .payload import Grid, LocalMemory, Payload
from .printing import take_text
from .scheduler import Deadlock, Scheduler
from .threads import Threads
from .timing.estimate import Estimate, TracedLaunch
from .timing.trace import Trace, sample_of
from .zebin import Zebin

#: Work-groups start in order, as many at a time as have this many threads, much as on a GPU.
RESIDENT_THREADS = 2048


class Kernel:
    def __init__(
        self,
        zebin: bytes,
        target: str,
        name: str | None = None,
        locate: Callable[[int], Sequence[Span]] = lambda address: (),
    ) -> None:
        """`locate` gives the place in the source of the instruction at an address, for errors."""
        self._zebin, self._target = Zebin(zebin, name), target
        self._program = Program(self._zebin.text, target)
        self.name = self._zebin.name
        self._locate = locate

    def lines_from(self, zebin: bytes) -> dict[int, int]:
        """Each address's line, from a build with a line table. Empty if its code is not ours."""
        twin = Kernel(zebin, self._target, self.name)
        ours, theirs = (
            [(i.address, i.text.partition("|")[0]) for i in kernel._program.instructions]
            for kernel in (self, twin)
        )
        table = [(-1, 0), *twin._zebin.line_table()]
        starts = [address for address, _ in table]
        return {at: table[bisect_right(starts, at) - 1][1] for at, _ in ours if ours == theirs}

    def run(
        self,
        grid: Grid,
        work_group: int,
        arguments: Sequence[bytes | LocalMemory],
        buffers: Sequence[Buffer],
        output: TextIO | None = None,
        traced: bool = False,
        only: Sequence[int] | None = None,
    ) -> Execution:
        """Runs a grid of work-groups of so many work-items. A pointer is given as its address.

        What the kernel prints is written to `output`, even if it then fails. If `traced`, the
        result can give an estimate. `only` has the numbers of the groups to run, if not all.
        """
        try:
            payload = Payload(self._zebin, grid, work_group, arguments)
            trace = Trace(grid, payload.threads_per_group) if traced else None
            with np.errstate(all="ignore"):
                execution = self._run(payload, buffers, only or range(prod(grid)), output, trace)
        except Fault as fault:
            raise self._error(fault) from None
        if trace is None:
            return execution
        sizes = (
            prod(grid),
            payload.threads_per_group,
            self._zebin.info["execution_env"]["eu_thread_count"],
        )
        memory = payload.local_bytes, sum(each.data.size for each in buffers if each.name)
        return replace(execution, traced=TracedLaunch(self._target, trace, *sizes, *memory))

    def estimate(
        self,
        grid: Grid,
        work_group: int,
        arguments: Sequence[bytes | LocalMemory],
        buffers: Sequence[Buffer],
    ) -> Estimate:
        """From a run of a few work-groups, in which each buffer should be `copy_on_write`."""

        def run(only: Sequence[int] | None) -> Estimate:
            fresh = [replace(each) for each in buffers]
            traced = self.run(grid, work_group, arguments, fresh, None, True, only).traced
            assert traced is not None
            return traced.estimate()

        try:
            return run(sample_of(grid))
        except SimulationError:  # they may have needed what the others write
            return run(None)

    def _run(
        self,
        payload: Payload,
        buffers: Sequence[Buffer],
        numbers: Sequence[int],
        output: TextIO | None,
        trace: Trace | None,
    ) -> Execution:
        per_group, program, groups = payload.threads_per_group, self._program, len(numbers)
        resident = min(groups, RESIDENT_THREADS // per_group)
        registers = self._zebin.info["execution_env"]["grf_count"]
        threads = Threads(resident, per_group, registers, program.register_bytes)
        port = DataPort(threads, payload, buffers, trace)
        scheduler, printed = Scheduler(program, threads, port), ""
        for first in range(0, groups, resident):
            payload.dispatch(threads, batch := numbers[first : first + resident])
            if trace:
                trace.dispatch(batch)
            try:
                scheduler.run()
            except Fault as fault:
                if fault.thread is not None:
                    group, member = divmod(fault.thread, per_group)
                    ids = payload.group_ids(batch[group])
                    fault.notes.append(f"in thread {member} of program {ids}")
                if isinstance(fault, Deadlock) and first + resident < groups:
                    fault.notes.append(f"only {resident} of the {groups} programs run at a time")
                raise
            finally:
                if payload.printed:
                    printed += (text := take_text(payload.printed.data, self._zebin.data))
                    if output:
                        print(text, end="", file=output, flush=True)
        visits = {i: n for at, n in scheduler.visits.items() for i in program.block_at(at)[0]}
        traffic = dict(sorted((+port.traffic).items()))
        return Execution(groups * per_group, visits, traffic, printed)

    def _error(self, fault: Fault) -> SimulationError:
        notes = list(fault.notes)
        places = [self._locate(i.address) for i, _ in fault.culprits]
        for (i, action), spans in zip(fault.culprits, places, strict=True):
            where = f" at {spans[0]}" if action and spans else ""
            what = f"{action}{where}, " if action else ""
            notes.append(f"{what}in the instruction at {i.address:#x}: {i}")
        message = f"{self.name} on {self._target}: {fault.message}"
        return SimulationError(message, places[0] if places else (), notes)
