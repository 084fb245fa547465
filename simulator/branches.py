"""Branches. `jmpi`, `call` and `ret` move a whole thread; `goto` disables channels for a while."""

import numpy as np

from .instructions import Instruction, unknown
from .threads import Array, Step, Threads


def decode(i: Instruction, threads: Threads, following: int) -> Step:
    """The running threads already point at `following`, the next instruction."""

    def taken() -> Array:
        return threads.running[:, None] & (i.predicate is None or threads.predicate(i))

    if i.opcode in ("call", "ret"):
        return _subroutine(i, threads, following)
    if any(operand.file != "immediate" for operand in i.operands):
        raise unknown("a jump to a computed address")
    # Intel's manuals call these JIP and UIP: where the thread goes on, and where channels wait.
    onward, reconverge = i.operands[0].number, i.operands[-1].number
    channels = slice(None) if i.size == 1 else slice(i.offset, i.offset + i.size)
    enabled, resume = threads.enabled[:, channels], threads.resume[:, channels]

    def jump() -> None:
        threads.ip[taken()[:, 0]] = onward

    def join() -> None:
        threads.ip[threads.running & ~threads.enabled.any(1)] = onward

    def forward() -> None:
        leaving = taken() & enabled
        resume[leaving], enabled[leaving] = reconverge, False
        join()

    def backward() -> None:
        staying = taken() & enabled
        repeats = np.any(staying, axis=1, keepdims=True)
        leaving = enabled & ~staying & repeats
        resume[leaving], enabled[leaving] = following, False
        threads.ip[repeats.ravel()] = reconverge

    if i.opcode in ("jmpi", "join"):
        return jump if i.opcode == "jmpi" else join
    return backward if reconverge < following else forward


def _subroutine(i: Instruction, threads: Threads, following: int) -> Step:
    if i.predicate is not None or (i.opcode == "call" and i.operands[1].file != "immediate"):
        raise unknown(f"a predicated or computed {i.opcode}")
    saved = threads.view(threads.place(i.operands[0], 4), "u4", (1, 1))[:, 0]

    def call() -> None:
        calling = threads.running & (i.no_mask or threads.enabled.any(1))
        saved[calling], threads.ip[calling] = following, i.operands[1].number

    return (
        call if i.opcode == "call" else lambda: np.copyto(threads.ip, saved, where=threads.running)
    )
