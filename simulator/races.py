"""Finds unordered accesses by two threads of one work-group to the same bytes, one writing.

Threads run in lockstep, so a race seldom shows in the values. Accesses are logged instead, and
searched in bulk. The barriers that a thread has passed give its epoch, and only accesses of one
epoch can race. Within it, vector clocks follow the order that a fence, an atomic write, an atomic
read of that address and another fence establish, as in C++.

A load by a thread that writes nothing afterwards can have no effect, and is no race. That is how
the spare warps of a small tile behave when a kernel works in place.
"""

from collections import defaultdict

import numpy as np

from .conflicts import Access, Clocks, Entry, Race, first_race
from .instructions import Fault
from .memory import Buffer, PartitionedMemory
from .threads import ENDED, Array, Threads

_SEARCH_AFTER = 1 << 20  # logged accesses
_REMEMBERED = 1 << 21  # accesses to one buffer, or a long loop with no barrier would fill memory


class RaceDetector:
    def __init__(self, threads: Threads, local: PartitionedMemory) -> None:
        self._threads, self._local = threads, local
        self.start()

    def start(self) -> None:
        zeros = np.zeros(self._threads.count, np.int64)
        known = np.zeros((self._threads.count, self._threads.per_group), np.int32)
        self.clocks = Clocks(zeros, zeros, zeros, zeros, known)
        self._last_write = zeros.copy()  # its epoch
        self._log: dict[Buffer, list[Entry]] = defaultdict(list)
        self._logged, self._limit = 0, _SEARCH_AFTER
        self._releasing = np.zeros(self._threads.count, bool)  # has fenced in this epoch
        self._released: dict[tuple[Buffer, int, int], Array] = {}  # by group and offset
        self._acquired: dict[int, Array] = {}  # by thread, until its next fence

    def arrive(self, arriving: Array) -> None:
        self.clocks = self.clocks._replace(arrivals=self.clocks.arrivals + arriving)

    def depart(self, departing: Array) -> None:
        self.clocks = self.clocks._replace(departures=self.clocks.departures + departing)
        self._releasing &= ~departing

    def fence(self, fencing: Array) -> None:
        known = self.clocks.known
        if acquiring := [thread for thread in self._acquired if fencing[thread]]:
            known = known.copy()
            for thread in acquiring:
                known[thread] = np.maximum(known[thread], self._acquired.pop(thread))
        self.clocks = self.clocks._replace(fences=self.clocks.fences + fencing, known=known)
        self._releasing |= fencing

    def wrote(self, threads: Array) -> None:
        writes = self.clocks.writes.copy()
        writes[threads] += 1
        self.clocks = self.clocks._replace(writes=writes)
        self._last_write[threads] = self.clocks.departures[threads]

    def record(self, buffer: Buffer, access: Access) -> None:
        if self._threads.per_group == 1:
            return
        self._log[buffer].append((access, self.clocks))
        if access.atomic and (self._released or self._releasing.any()):
            self._synchronize(buffer, access)
        self._logged += self._weight(access)
        if self._logged > self._limit:
            self.search()

    def _weight(self, access: Access) -> int:
        """An entry's objects and clocks take as much memory as some accesses do."""
        return max(access.threads.size, 64 + self._threads.count // 2)

    def _synchronize(self, buffer: Buffer, access: Access) -> None:
        for thread, offset in zip(access.threads.tolist(), access.offsets.tolist(), strict=True):
            group, member = divmod(thread, self._threads.per_group)
            if (clock := self._released.get(key := (buffer, group, offset))) is not None:
                self._acquired[thread] = np.maximum(clock, self._acquired.get(thread, 0))
            if access.writes and self._releasing[thread]:
                own = self.clocks.known[thread].copy()
                own[member] = self.clocks.fences[thread]
                self._released[key] = own if clock is None else np.maximum(own, clock)

    def search(self) -> None:
        """Raises the first race in the log, and forgets what no later access can race with."""
        log, self._logged = dict(self._log), 0
        self._log.clear()
        undecided = np.where(self._threads.ip < ENDED, self._last_write, ENDED)
        oldest = undecided.reshape(-1, self._threads.per_group).min(1)[self._threads.group]
        for buffer, entries in log.items():
            effective = [self._with_effect(*entry) for entry in entries]
            if race := first_race(effective, buffer.data.size, self._threads.per_group):
                raise self._fault(buffer, race)
            room = _REMEMBERED
            for access, clocks in reversed(entries):
                if room > 0 and (clocks.arrivals >= oldest)[access.threads].any():
                    self._log[buffer].append((access, clocks))
                    room -= self._weight(access)
            self._log[buffer].reverse()
            self._logged += _REMEMBERED - room
        self._limit = max(_SEARCH_AFTER, 2 * self._logged)

    def _with_effect(self, access: Access, clocks: Clocks) -> Entry:
        """Less the loads of the threads that have written nothing since."""
        if not access.writes:
            kept = (self.clocks.writes > clocks.writes)[access.threads]
            access = access._replace(threads=access.threads[kept], offsets=access.offsets[kept])
        return access, clocks

    def _fault(self, buffer: Buffer, race: Race) -> Fault:
        is_local = buffer is self._local.buffer
        byte = race.offset % self._local.size if is_local else race.offset - buffer.padding[0]
        where = f"byte {byte} of {buffer.name or f'the array at {buffer.address:#x}'}"
        problem = f"a race on {where}: no barrier or atomic orders two threads' accesses"
        fault = Fault(problem, race.writer.thread)
        for access, _, thread, _ in (race.writer, race.other):
            verb = "reads" if not access.writes else "updates" if access.atomic else "writes"
            action = f"thread {self._threads.member[thread]} {verb} it"
            fault.culprits.append((access.instruction, action))
        return fault
