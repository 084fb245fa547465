"""What each instruction of a trace costs, and what it waits for."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from ..instructions import BRANCHES, FLOATS, Instruction
from ..threads import Array
from . import machines
from .machines import LINE_BYTES, Machine
from .trace import Message, ProgramTrace

#: The pipes that finish in order, as the listing names them: float, integer, long and math.
IN_ORDER = "FILM"
TOKENS = 32


class Waits(NamedTuple):
    """As the code states them, since the hardware tracks no register."""

    distances: tuple[tuple[str, int], ...]  # the result of the nth latest instruction in a pipe
    tokens: tuple[tuple[int, bool], ...]  # True for the result, False for the reading of sources
    sets: int | None  # its own token


class Step(NamedTuple):
    """An instruction, as the mean thread of a program executes it."""

    pipe: str
    held: float  # cycles for which the pipe takes no other
    latency: float  # cycles until its result
    waits: Waits
    fetched: float = 0  # lines that it brings into L1
    needs: int | None = None  # the position of the step that fetches the last of its lines


def _issue(i: Instruction, machine: Machine) -> tuple[str, float, float]:
    if i.is_send:
        fence = machines.FENCE if i.message.startswith("fence") else 0
        return (
            "send",
            1,
            fence or (machines.LOCAL_MEMORY if i.function == "slm" else machines.L1_HIT),
        )
    if i.opcode in ("dpas", "bdpas"):
        rows = int(i.function.partition("x")[2])
        return "dpas", machine.dpas_cycles * rows / 8, machine.dpas_latency
    if i.opcode in ("sync", "nop"):
        return ("barrier", 0, machines.BARRIER) if i.function == "bar" else ("wait", 0, 0)
    if i.opcode in BRANCHES:
        return "branch", 1, machines.BRANCH
    passes, types = -(-i.size // machine.lanes), {each.type for each in i.operands}
    if i.opcode == "math":
        return "M", machines.MATH_PASS * passes, machines.MATH
    result = i.operands[0]
    pipe = "F" if result.type in FLOATS else "I"
    if types & {"df", "q", "uq"}:
        passes = -(-2 * i.size // machine.lanes)
        pipe = "L" if "df" in types or machine.long_integers else pipe
    if any(each.indirect is not None and each.region == "1,0" for each in i.operands):
        passes = i.size  # each channel reads a register of its own
    if (i.condition and i.opcode != "sel") or result.file in ("f", "a"):
        return pipe, passes, machines.FLAG
    return pipe, passes, machines.ACCUMULATOR if result.file == "acc" else machines.ARITHMETIC


def _waits(i: Instruction, pipe: str) -> Waits:
    distances = [
        (each, int(distance))
        for named, distance in re.findall(r"([A-Z]?)@(\d)", i.options)
        for each in (IN_ORDER if named == "A" else [named or pipe])
    ]
    own = re.findall(r"\$(\d+)(?:\.(\w+))?", i.options)
    tokens = [(int(number), side != "src") for number, side in own]
    if i.opcode == "sync" and i.function.startswith("all"):
        listed = re.findall(r"\$(\d+)", i.text.partition("{")[0]) or range(TOKENS)
        tokens += [(int(number), i.function == "allwr") for number in listed]
    sets = next((int(number) for number, side in own if not side), None)
    return Waits(tuple(distances), tuple(tokens), sets)


class _Cache:
    """A program's share of L1, which forgets a line once so many others were fetched unused."""

    def __init__(self, lines: int) -> None:
        self._capacity, self._fetched = lines, 0
        self._lines: dict[int, tuple[int, int]] = {}  # who fetched each, and the count at its use

    def touch(self, lines: list[int], position: int) -> tuple[int, int]:
        """How many are missing, and the position of the step that fetches the last."""
        before, latest = self._fetched, 0
        for line in lines:
            fetcher, used = self._lines.get(line, (None, 0))
            if fetcher is None or self._fetched - used > self._capacity:
                fetcher, self._fetched = position, self._fetched + 1
            self._lines[line], latest = (fetcher, self._fetched), max(latest, fetcher)
        return self._fetched - before, latest


def _lines(message: Message) -> tuple[list[int], int]:
    """The lines that it touches, and their number when each thread counts its own."""
    assert message.addresses is not None
    offsets = [*range(0, message.size, LINE_BYTES), message.size - 1]
    lines: Array = (message.addresses[:, None] + offsets) // LINE_BYTES
    by_thread = lines * 64 + message.senders[:, None] % 64
    return np.unique(lines).tolist(), np.unique(by_thread).size


def steps_of(
    program: ProgramTrace, machine: Machine, per_group: int, cache_bytes: int
) -> Iterator[Step]:
    @cache
    def usual(i: Instruction, threads: int) -> Step:
        pipe, held, latency = _issue(i, machine)
        return Step(pipe, held * threads / per_group, latency, _waits(i, pipe))

    l1, register_bytes = _Cache(cache_bytes // LINE_BYTES), 4 * machine.lanes
    executed = ((i, visit) for visit in program.visits for i in visit.block)
    for position, (i, visit) in enumerate(executed):
        step, message = usual(i, visit.threads), visit.messages.get(i)
        if message is None or not message.senders.size:
            yield step
            continue
        # Assumed: in a cycle, an engine's port moves a register and looks up a line.
        cycles = message.senders.size * message.size / register_bytes
        if message.addresses is not None:
            lines, lookups = _lines(message)
            fetched, needs = l1.touch(lines, position)
            if i.message.startswith("atomic"):  # they are carried out in L2
                fetched, needs = lookups, position
            has_result = i.operands[0].file != "null"
            cycles = max(lookups, cycles if has_result or "store" in i.message else 0)
            step = step._replace(fetched=fetched / per_group, needs=needs if has_result else None)
        yield step._replace(held=max(step.held, cycles / per_group))
