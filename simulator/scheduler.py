"""Runs the resident threads to their end, a basic block at a time.

The threads at the lowest address go first, so that those which diverged meet again. A thread that
keeps looping gives way, or one that spins on a lock would starve the lock's holder.
"""

from collections import Counter

import numpy as np

from . import alu, branches, dpas, messages
from .data_port import DataPort
from .instructions import BRANCHES, Fault, Instruction, Program
from .threads import ENDED, Array, Step, Threads

_TURN = 256  # loop iterations after which a thread gives way


class Deadlock(Fault):
    def __init__(self, why: str, thread: int, at: Instruction) -> None:
        super().__init__(f"a deadlock: a thread {why}", thread)
        self.culprits.append((at, ""))


class Scheduler:
    def __init__(self, program: Program, threads: Threads, port: DataPort) -> None:
        self._program, self._threads, self._port = program, threads, port
        self._steps: dict[int, list[tuple[Instruction, Step]]] = {}
        self.visits = Counter[int]()  # by block, summed over threads
        self._looping = 0, program.instructions[0]  # the last thread to repeat a loop, and where

    def run(self) -> None:
        self._port.clear()
        self._port.races.start()
        try:
            self._take_turns()
        except Fault:
            self._port.races.search()  # a race would be the cause
            raise
        self._port.races.search()

    def _take_turns(self) -> None:
        threads, port = self._threads, self._port
        idle_turns, saved = 0, None
        while (threads.ip < ENDED).any():
            changes = port.changes
            self._turn()
            idle_turns = 0 if port.changes != changes else idle_turns + 1
            if idle_turns < 4:
                saved = None
                continue
            # Nothing outside the threads changes, so a state that recurs will recur for ever.
            memories = (each.buffer.data for each in (port.local, *port.scratch))
            state = [threads.ip, threads.enabled, threads.flags, threads.registers, *memories]
            if saved and all(map(np.array_equal, state, saved)):
                raise Deadlock("loops on memory that no thread will change", *self._looping)
            if idle_turns.bit_count() == 1:
                saved = [array.copy() for array in state]

    def _turn(self) -> None:
        """Runs until each thread has ended, waits at a barrier, or has given way."""
        threads, port = self._threads, self._port
        iterations, waiting = np.zeros(threads.count, int), np.zeros(threads.count, bool)
        changes, port.poll = port.changes, None
        while True:
            if waiting.any():
                waiting &= ~self._released()
            ready = np.where(waiting | (iterations >= _TURN), ENDED, threads.ip)
            if (address := int(ready.min())) == ENDED:
                break
            running = ready == address
            block, following = self._program.block_at(address)
            if (block[0].opcode, block[0].function) == ("sync", "bar"):
                if (early := running & ~self._released()).any():
                    waiting |= early
                    continue
                port.races.depart(running)
            self._execute(address, running)
            jumps = block[-1].opcode in ("jmpi", "goto", "while")
            if jumps and (repeats := running & (threads.ip < following)).any():
                spin = port.poll if port.changes == changes else None
                iterations[repeats] += _TURN if spin else 1
                self._looping = int(repeats.argmax()), spin or block[-1]
                changes, port.poll = port.changes, None
        live = (threads.ip < ENDED).reshape(-1, threads.per_group)
        stuck = waiting & (live == waiting.reshape(live.shape)).all(1)[threads.group]
        if stuck.any():
            block, _ = self._program.block_at(int(threads.ip[thread := int(stuck.argmax())]))
            raise Deadlock("waits at a barrier that another thread never reaches", thread, block[0])

    def _released(self) -> Array:
        """The threads whose whole group has arrived at the barrier that they wait at."""
        clocks, threads = self._port.races.clocks, self._threads
        arrived = clocks.arrivals.reshape(-1, threads.per_group).min(1)
        return arrived[threads.group] > clocks.departures

    def _execute(self, address: int, running: Array) -> None:
        threads = self._threads
        block, following = self._program.block_at(address)
        if (woken := (threads.resume == address) & running[:, None]).any():
            threads.enabled[woken], threads.resume[woken] = True, -1
        threads.run(running)
        threads.ip[running] = following
        self.visits[address] += int(np.count_nonzero(running))
        if trace := self._port.trace:
            trace.enter(block, running)
        i = block[0]
        try:
            if address not in self._steps:
                steps = self._steps[address] = []
                for i, after in zip(block, [*block[1:], None], strict=True):
                    if after and dpas.is_decoy(i, after, threads):
                        continue
                    if step := self._decode(i, following):
                        steps.append((i, step))
            for i, step in self._steps[address]:  # noqa: B007
                step()
        except Fault as fault:
            fault.culprits = fault.culprits or [(i, "")]
            raise

    def _decode(self, i: Instruction, following: int) -> Step | None:
        if i.opcode in ("sync", "nop"):  # each result is there at once, so nothing is waited for
            return None
        if i.opcode in BRANCHES:
            return branches.decode(i, self._threads, following)
        if i.is_send:
            return messages.decode(i, self._threads, self._port)
        return (dpas if i.opcode in ("dpas", "bdpas") else alu).decode(i, self._threads)
