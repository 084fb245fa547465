"""Finds accesses of two programs to one byte that nothing orders.

Programs run one after another. A program's time is cut into epochs at its releases, and each byte
remembers, for each kind of access, the epoch of one. An acquire learns the epochs that were
released to its address; a set of epochs is the bits of an integer.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from .values import Array

_Kind = tuple[bool, bool]  # whether it writes, and whether it is atomic
_VERBS = {
    (False, False): "read",
    (True, False): "wrote",
    (False, True): "read atomically",
    (True, True): "updated atomically",
}


class RaceDetector:
    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        self._regions: list[tuple[int, int]] = []
        for start, end in sorted(spans):  # arguments that overlap share their history
            if self._regions and start < self._regions[-1][1]:
                start, end = self._regions[-1][0], max(end, self._regions.pop()[1])
            self._regions.append((start, end))
        self._history: dict[int, dict[_Kind, Array]] = {start: {} for start, _ in self._regions}
        self._programs: list[Sequence[int]] = [()]  # of each epoch; 0 stands for no access
        self._first_epoch = 0
        self._known = 0
        self._released: dict[int, int] = {}

    def start(self, program: Sequence[int]) -> None:
        self._first_epoch, self._known = len(self._programs), 0
        self._programs.append(program)

    def acquire(self, addresses: Array) -> None:
        for address in set(addresses.ravel().tolist()):
            self._known |= self._released.get(address, 0)

    def release(self, addresses: Array) -> None:
        self._known |= 1 << len(self._programs) - 1
        self._programs.append(self._programs[-1])
        for address in set(addresses.ravel().tolist()):
            self._released[address] = self._released.get(address, 0) | self._known

    def _unordered(self, epochs: Array) -> Array:
        others = np.unique(epochs[(epochs > 0) & (epochs < self._first_epoch)]).tolist()
        return np.isin(epochs, [epoch for epoch in others if not self._known >> epoch & 1])

    def touch(
        self, addresses: Array, size: int, writes: bool, atomic: bool
    ) -> tuple[int, str] | None:
        """Records an access. If it races, gives the address, and who did what there before."""
        for start, end in self._regions:
            inside = addresses[(addresses >= start) & (addresses <= end - size)]
            if inside.size == 0:
                continue
            offsets, history = (inside - start)[:, None] + np.arange(size), self._history[start]
            for (wrote, was_atomic), epochs in history.items():
                conflicts = (writes or wrote) and not (atomic and was_atomic)
                if conflicts and (racing := self._unordered(epochs[offsets])).any():
                    program = self._programs[int(epochs[offsets][racing][0])]
                    what_it_did = f"program {program} {_VERBS[wrote, was_atomic]}"
                    return int(inside[racing.any(axis=1)][0]), what_it_did
            if (writes, atomic) not in history:
                history[writes, atomic] = np.zeros(end - start, np.uint32)
            # An earlier access that is not ordered before this one is the likelier to race.
            epochs = history[writes, atomic]
            epochs[offsets[~self._unordered(epochs[offsets])]] = len(self._programs) - 1
        return None
