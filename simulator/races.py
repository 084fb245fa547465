"""Finds unordered accesses by two threads of one work-group to the same bytes, one writing.

Threads run in lockstep, so a race seldom shows in the values. Accesses are logged instead, and
searched in bulk. The barriers that a thread has passed give its epoch, and only accesses of one
epoch can race. Within it, vector clocks follow the order that a fence, an atomic write, an atomic
read of that address and another fence establish, as in C++.
"""

from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .instructions import Fault, Instruction
from .memory import Buffer, PartitionedMemory
from .threads import Array, Threads

_SEARCH_AFTER = 1 << 20  # logged accesses


class Access(NamedTuple):
    """Those of one message to one buffer."""

    instruction: Instruction
    threads: Array
    offsets: Array
    size: int
    writes: bool
    data: Array | None = None  # of a store
    atomic: bool = False


class _Clocks(NamedTuple):
    """By thread. The log refers to these arrays, so they are replaced and never changed."""

    arrivals: Array  # at barriers
    departures: Array
    fences: Array
    #: For each thread of its group, how many of that one's fences this one is ordered after.
    known: Array


_Entry = tuple[Access, _Clocks]


class RaceDetector:
    def __init__(self, threads: Threads, local: PartitionedMemory) -> None:
        self._threads, self._local = threads, local
        self.start()

    def start(self) -> None:
        zeros = np.zeros(self._threads.count, np.int64)
        known = np.zeros((self._threads.count, self._threads.per_group), np.int32)
        self.clocks = _Clocks(zeros, zeros, zeros, known)
        self._log: dict[Buffer, list[_Entry]] = defaultdict(list)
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

    def record(self, buffer: Buffer, access: Access) -> None:
        if self._threads.per_group == 1:
            return
        self._log[buffer].append((access, self.clocks))
        if access.atomic and (self._released or self._releasing.any()):
            self._synchronize(buffer, access)
        self._logged += access.threads.size
        if self._logged > self._limit:
            self.search()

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
        log, self._log, self._logged = self._log, defaultdict(list), 0
        passed = self.clocks.departures.reshape(-1, self._threads.per_group).min(1)
        oldest = passed[self._threads.group]
        for buffer, entries in log.items():
            if any(access.writes for access, _ in entries):
                self._search(buffer, entries)
            for access, clocks in entries:
                if (clocks.arrivals >= oldest)[access.threads].any():
                    self._log[buffer].append((access, clocks))
                    self._logged += access.threads.size
        self._limit = max(_SEARCH_AFTER, 2 * self._logged)

    def _search(self, buffer: Buffer, entries: list[_Entry]) -> None:
        accesses = [access for access, _ in entries]
        counts = [access.threads.size for access in accesses]
        entry = np.repeat(np.arange(len(entries)), counts)
        channel = np.arange(entry.size) - np.repeat(np.cumsum(counts) - counts, counts)
        thread = np.concatenate([access.threads for access in accesses])
        offset = np.concatenate([access.offsets for access in accesses])
        first = np.concatenate([clocks.departures[access.threads] for access, clocks in entries])
        last = np.concatenate([clocks.arrivals[access.threads] for access, clocks in entries])
        size, writes, atomic = np.array([(a.size, a.writes, a.atomic) for a in accesses]).T

        def conflicting(rows: Array, starts: Array) -> Array:
            """For each run of rows, whether two threads meet in it, one writing, not all atomic."""
            who, what = thread[rows], entry[rows]
            shared = np.minimum.reduceat(who, starts) != np.maximum.reduceat(who, starts)
            written = np.maximum.reduceat(writes[what], starts) > 0
            return shared & written & (np.minimum.reduceat(atomic[what], starts) == 0)

        # An access between a barrier's two halves belongs to the epochs on both sides.
        rows = np.concatenate([np.arange(entry.size), np.flatnonzero(last != first)])
        epoch = np.concatenate([first, last[last != first]]) - first.min()
        slot = epoch * self._threads.count + self._threads.group[thread[rows]]
        slots = np.unique(slot, return_inverse=True)[1]
        key = slots * (buffer.data.size + -buffer.data.size % 8) + offset[rows]

        # First whole accesses, in runs that overlap. Nearly always, none of them conflicts.
        order = np.argsort(key, kind="stable")
        rows, key = rows[order], key[order]
        reach = np.maximum.accumulate(key + size[entry[rows]])
        starts = np.flatnonzero(np.append(True, key[1:] >= reach[:-1]))
        suspect = np.repeat(conflicting(rows, starts), np.diff(starts, append=key.size))
        if not suspect.any():
            return

        # Then the pieces that no access divides, each with its threads' accesses in their order.
        rows, key = rows[suspect], key[suspect]
        unit = int(np.gcd.reduce(np.concatenate([key, size[entry[rows]], [8]])))
        pieces = size[entry[rows]] // unit
        within = (np.arange(pieces.sum()) - np.repeat(np.cumsum(pieces) - pieces, pieces)) * unit
        rows, key = np.repeat(rows, pieces), np.repeat(key, pieces) + within
        order = np.lexsort((entry[rows], thread[rows], key))
        rows, key, within = rows[order], key[order], within[order]
        starts = np.flatnonzero(np.diff(key, prepend=-1))
        stored = [np.zeros(0, "u1") if a.data is None else a.data.ravel() for a in accesses]
        begins = np.cumsum([0, *(data.size for data in stored)])[entry[rows]]
        is_store = (writes > atomic)[entry[rows]]
        at = (begins + channel[rows] * size[entry[rows]] + within)[is_store]
        value = np.zeros(rows.size, f"u{unit}")
        value[is_store] = np.concatenate(stored)[at[:, None] + np.arange(unit)].view(value.dtype)[
            :, 0
        ]

        # Replicas store one value, and may each read it back.
        leads = np.diff(thread[rows], prepend=-1) | np.diff(key, prepend=-1) != 0
        lengths = np.diff(starts, append=key.size)
        differs = is_store & (value != np.repeat(value[starts], lengths))
        unlike = differs | (leads & ~is_store) | (atomic[entry[rows]] > 0)
        doubtful = conflicting(rows, starts) & np.logical_or.reduceat(unlike, starts)
        for start, length in zip(starts[doubtful], lengths[doubtful], strict=True):
            touches = [
                _Touch(*entries[entry[rows[k]]], int(thread[rows[k]]), int(value[k]))
                for k in range(start, start + length)
            ]
            if race := self._first_race(touches):
                raise self._fault(buffer, int(offset[rows[start]] + within[start]), *race)

    def _first_race(self, touches: list["_Touch"]) -> tuple["_Touch", "_Touch"] | None:
        members = self._threads.member

        def precedes(a: _Touch, b: _Touch) -> bool:
            by_atomics = b.clocks.known[b.thread, members[a.thread]] > a.clocks.fences[a.thread]
            return by_atomics or b.clocks.departures[b.thread] > a.clocks.arrivals[a.thread]

        own: dict[int, int | None] = {}  # what each thread stored last
        values: list[int | None] = []  # stored, or expected by a load
        for access, _, thread, value in touches:
            if access.writes:
                own[thread] = None if access.atomic else value
            values.append(own.get(thread))
        for (a, x), (b, y) in combinations(zip(touches, values, strict=True), 2):
            writes, atomic = a.access.writes or b.access.writes, a.access.atomic and b.access.atomic
            conflict = a.thread != b.thread and writes and not atomic and (x is None or x != y)
            if conflict and not precedes(a, b) and not precedes(b, a):
                return (a, b) if a.access.writes else (b, a)
        return None

    def _fault(self, buffer: Buffer, offset: int, writer: "_Touch", other: "_Touch") -> Fault:
        byte = (
            offset % self._local.size
            if buffer is self._local.buffer
            else offset - buffer.padding[0]
        )
        where = f"byte {byte} of {buffer.name or f'the array at {buffer.address:#x}'}"
        fault = Fault(f"a race on {where}: no barrier or atomic orders two threads", writer.thread)
        for access, _, thread, _ in (writer, other):
            verb = "updates" if access.atomic else "writes" if access.writes else "reads"
            fault.culprits.append(
                (access.instruction, f"thread {self._threads.member[thread]} {verb} it")
            )
        return fault


class _Touch(NamedTuple):
    """One thread's access to one piece of memory."""

    access: Access
    clocks: _Clocks
    thread: int
    value: int
