"""Searches the logged accesses to one buffer for a race, in sieves that grow finer and slower."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .instructions import Instruction
from .threads import Array

_WIDEST_PIECE = 8  # bytes, so that a piece's value is one integer


class Access(NamedTuple):
    """Those of one message to one buffer."""

    instruction: Instruction
    threads: Array
    offsets: Array
    size: int
    writes: bool
    data: Array | None = None  # of a store
    atomic: bool = False


class Clocks(NamedTuple):
    """By thread. The log refers to these arrays, so they are replaced and never changed."""

    arrivals: Array  # at barriers
    departures: Array
    fences: Array
    writes: Array
    #: For each thread of its group, how many of that one's fences this one is ordered after.
    known: Array


Entry = tuple[Access, Clocks]


class Touch(NamedTuple):
    """One thread's access to one piece of memory."""

    access: Access
    clocks: Clocks
    thread: int
    value: int  # of a store


class Race(NamedTuple):
    offset: int
    writer: Touch
    other: Touch


class _Table(NamedTuple):
    """A row for each access of a channel, or for each piece of one."""

    #: Its offset, moved so that those of different work-groups or epochs never meet.
    key: Array
    thread: Array
    entry: Array  # in the log
    stored: Array  # where a store's bytes are, among those of all stores

    def rows(self, chosen: Array) -> "_Table":
        return _Table(*(column[chosen] for column in self))


def _counting_up(lengths: Array) -> Array:
    """0 to length - 1, for each length."""
    firsts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    return np.subtract(np.arange(firsts.size), firsts)


def first_race(log: Sequence[Entry], buffer_size: int, per_group: int) -> Race | None:
    accesses = [access for access, _ in log]
    if not any(access.writes for access in accesses):
        return None
    size = np.array([access.size for access in accesses])
    writes = np.array([access.writes for access in accesses])
    atomic = np.array([access.atomic for access in accesses])

    def conflicts(table: _Table, starts: Array) -> Array:
        """For each run of rows, whether two threads meet in it, one writing, not all atomic."""
        first, last = (each.reduceat(table.thread, starts) for each in (np.minimum, np.maximum))
        written = np.logical_or.reduceat(writes[table.entry], starts)
        return (first != last) & written & np.logical_or.reduceat(~atomic[table.entry], starts)

    # Whole accesses, in runs that overlap. Nearly always, none of them conflicts.
    apart = buffer_size + -buffer_size % _WIDEST_PIECE
    table = _tabulate(log, apart, per_group)
    table = table.rows(np.argsort(table.key, kind="stable"))
    reach = np.maximum.accumulate(table.key + size[table.entry])
    starts = np.flatnonzero(np.append(True, table.key[1:] >= reach[:-1]))
    table = table.rows(np.repeat(conflicts(table, starts), np.diff(starts, append=reach.size)))
    if not table.key.size:
        return None

    # The pieces that no access divides, each with its threads' accesses in their order.
    unit = int(np.gcd.reduce(np.concatenate([table.key, size[table.entry], [_WIDEST_PIECE]])))
    pieces = size[table.entry] // unit
    table, within = table.rows(np.repeat(np.arange(pieces.size), pieces)), _counting_up(pieces)
    table = table._replace(key=table.key + unit * within, stored=table.stored + unit * within)
    table = table.rows(np.lexsort((table.entry, table.thread, table.key)))
    starts = np.flatnonzero(np.diff(table.key, prepend=-1))
    lengths = np.diff(starts, append=table.key.size)
    is_store, value = (writes & ~atomic)[table.entry], np.zeros(table.key.size, f"u{unit}")
    if is_store.any():
        data = np.concatenate([each.data.ravel() for each in accesses if each.data is not None])
        value[is_store] = data[table.stored[is_store, None] + np.arange(unit)].view(value.dtype)[
            :, 0
        ]

    # Replicas store one value, and may each read it back.
    leads = np.not_equal(np.diff(table.thread, prepend=-1) | np.diff(table.key, prepend=-1), 0)
    differs = np.not_equal(value, np.repeat(value[starts], lengths))
    unlike = np.where(is_store, differs, leads | atomic[table.entry])
    doubtful = conflicts(table, starts) & np.logical_or.reduceat(unlike, starts)
    for start, length in zip(starts[doubtful].tolist(), lengths[doubtful].tolist(), strict=True):
        rows = range(start, start + length)
        touches = [
            Touch(*log[int(table.entry[k])], int(table.thread[k]), int(value[k])) for k in rows
        ]
        if pair := _unordered_pair(touches, per_group):
            return Race(int(table.key[start]) % apart, *pair)
    return None


def _tabulate(log: Sequence[Entry], apart: int, per_group: int) -> _Table:
    entry = np.repeat(np.arange(len(log)), [access.threads.size for access, _ in log])
    widths = np.array([0 if access.data is None else access.size for access, _ in log])[entry]
    thread = np.concatenate([access.threads for access, _ in log])
    offset = np.concatenate([access.offsets for access, _ in log])
    table = _Table(offset, thread, entry, widths.cumsum() - widths)
    # An access between a barrier's two halves belongs to the epochs on both sides.
    before = np.concatenate([clocks.departures[access.threads] for access, clocks in log])
    after = np.concatenate([clocks.arrivals[access.threads] for access, clocks in log])
    between = np.flatnonzero(after != before)
    table = table.rows(np.append(np.arange(entry.size), between))
    epoch, group = np.append(before, after[between]) - before.min(), table.thread // per_group
    slot = np.unique(epoch * (group.max() + 1) + group, return_inverse=True)[1]
    return table._replace(key=slot * apart + table.key)


def _unordered_pair(touches: list[Touch], per_group: int) -> tuple[Touch, Touch] | None:
    def precedes(a: Touch, b: Touch) -> bool:
        by_atomics = b.clocks.known[b.thread, a.thread % per_group] > a.clocks.fences[a.thread]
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
