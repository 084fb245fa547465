"""The matrix engine: `dpas`, and `bdpas`, which scales its operands by blocks.

A row of A is eight words. B has eight rows of words, one for each column, and each word packs
consecutive values of K. The hardware's order of summation is not documented, and ours is NumPy's.
"""

import ml_dtypes
import numpy as np

from .instructions import FLOATS, Instruction, Operand, unknown
from .threads import Array, Reader, Step, Threads, type_of

_DEPTH = 8
_NIBBLES = {
    "u4": np.arange(16, dtype="f4"),
    "s4": ((np.arange(16) ^ 8) - 8).astype("f4"),
    "e2m1": np.arange(16, dtype="u1").view(ml_dtypes.float4_e2m1fn).astype("f4"),
}
_E8M0 = np.append(np.exp2(np.arange(255.0) - 127), np.nan)
_SCALED_BLOCK = 32  # values of K that share a scale, and bytes from one block's scales to the next


def _values(threads: Threads, operand: Operand, words: int) -> Reader:
    """As f32, which holds each product and any sum of 8-bit products exactly."""
    if operand.type in _NIBBLES:
        pairs = threads.view(threads.place(operand, 0), "u1", (4 * words, 1))
        if operand.subregister:
            raise unknown("4-bit operands that start inside a register")
        return lambda: _NIBBLES[operand.type][np.stack([pairs & 15, pairs >> 4], -1)]
    dtype = type_of(operand)
    row = threads.view(
        threads.place(operand, dtype.itemsize), dtype, (4 * words // dtype.itemsize, 1)
    )
    if operand.type == "tf32":
        return lambda: (row.view("u4") & 0xFFFFE000).view("f4")
    return lambda: row.astype("f4")


def decode(i: Instruction, threads: Threads) -> Step:
    depth, rows = map(int, i.function.split("x"))
    if depth != _DEPTH:
        raise unknown(f"a systolic depth of {depth}")
    count, columns = threads.count, i.size

    def sums(operand: Operand) -> Array:
        dtype = type_of(operand)
        at = threads.place(operand, dtype.itemsize)
        return threads.view(at, dtype, (rows, columns), (columns, 1))

    def scaled(values: Array, operand: Operand) -> Array:
        """`values` has K last."""
        if operand.file == "null":
            return values
        _, length, k = values.shape
        axes = (length, 1), (-(-k // _SCALED_BLOCK), _SCALED_BLOCK)
        scales = _E8M0[threads.view(threads.place(operand), "u1", *axes)]
        return values * np.repeat(scales, min(k, _SCALED_BLOCK), 2)

    result, start, b, a, *scales = i.operands
    into, c = sums(result), None if start.file == "null" else sums(start)
    read_a, read_b = _values(threads, a, _DEPTH * rows), _values(threads, b, _DEPTH * columns)

    def step() -> None:
        left = read_a().reshape(count, rows, -1)
        right = read_b().reshape(count, _DEPTH, columns, -1).swapaxes(1, 2)
        right = right.reshape(count, columns, -1)
        if scales:
            left, right = scaled(left, scales[1]), scaled(right, scales[0])
        total = left @ right.swapaxes(1, 2)
        total = total if result.type in FLOATS else total.astype("i8")
        mask = threads.mask(i)
        total = (total if c is None else total + c).astype(into.dtype)
        np.copyto(into, total, where=mask is True or mask[:, None])

    return step


def is_decoy(i: Instruction, following: Instruction, threads: Threads) -> bool:
    """A work-around of dg2's: the next `dpas` reads its accumulator before this one writes it."""
    pair = threads.register_bytes == 32 and i.opcode == following.opcode == "dpas"
    return pair and "Atomic" in i.options and i.operands[0] == following.operands[0]
