"""How every kernel here finds a tile of a strided array: leading axes, then rows and columns.

Plain functions that take tiles run while a kernel is compiled, and are inlined.
"""

from math import prod
from typing import Any, NamedTuple

from ..runtime.jit import next_power_of_2
from ._kit import Value, tl
from ._operands import Operand


class Strided(NamedTuple):
    """An operand as a kernel takes it."""

    data: Value  # None if the elements are their own offsets
    start: Value
    strides: tuple[Value, ...]
    index_stride: Value  # of an axis along which an index array chooses, or None
    pair_stride: Value  # from the first element of a pair to the second, or None


def strided(operand: Operand | None) -> Strided | None:
    if operand is None:
        return None
    steps = operand.broadcast(operand.shape).strides
    # These decide the form of an access, so the compiler is told. It finds a 1 by itself.
    start, *strides = (tl.constexpr(n) if n in (0, 2) else n for n in (operand.start, *steps))
    data = operand if operand.slot >= 0 else None
    return Strided(data, start, tuple(strides), operand.index_stride, operand.pair_stride)


def block(size: int, *choices: int) -> int:
    """The first tile size that holds all, or else the last. Few choices mean few compilations."""
    return next((each for each in choices if each >= size), choices[-1])


def power_of_2(size: int) -> int:
    return max(next_power_of_2(size), 1)


def count_programs(sizes: tuple[int, ...], *blocks: int) -> int:
    """`blocks` are the tile's sizes along the last axes."""
    blocks = (1,) * (len(sizes) - len(blocks)) + blocks
    return prod(-(-size // each) for size, each in zip(sizes, blocks, strict=True))


def locate(sizes: tuple[Value, ...], index_type: Any, *blocks: int | None) -> tuple[Value, ...]:
    """Where this program's tile starts along each axis. A block of None covers its whole axis."""
    rest, coords = tl.program_id(0).to(index_type), list[Value]()
    blocks = (1,) * (len(sizes) - len(blocks)) + blocks
    for axis in reversed(range(len(sizes))):
        size, each = sizes[axis], blocks[axis]
        if each is None or is_constant(size, 1):
            coords.append(0)
        else:
            count = (size + (each - 1)) // each
            coords.append((rest % count if axis else rest) * each)
            rest = rest // count
    return tuple(reversed(coords))


def is_constant(value: Value, number: int) -> bool:
    return isinstance(value, int) and value == number


def addresses(array: Strided, coords: tuple[Value, ...]) -> Value:
    """One coordinate for each axis: scalars, and tiles that broadcast together."""
    total = array.start if array.data is None else array.data + array.start
    for index, stride in zip(coords, array.strides, strict=True):
        if not is_constant(stride, 0):
            total = total + index * stride
    return total


def down(start: Value, count: int) -> Value:
    return (start + tl.arange(0, count))[:, None]


def across(start: Value, count: int) -> Value:
    return (start + tl.arange(0, count))[None, :]


def load(array: Strided, coords: tuple[Value, ...], inside: Value) -> Value:
    """A tile of the mask's shape, with zeros outside."""
    return tl.load(tl.broadcast_to(addresses(array, coords), inside.shape), inside)


def store(array: Strided, coords: tuple[Value, ...], value: Value, inside: Value) -> None:
    pointers = tl.broadcast_to(addresses(array, coords), inside.shape)
    tl.store(pointers, tl.cast(value, array.data.dtype.element_ty), inside)


def widened(x: Value) -> Value:
    return x.to(tl.float32) if x.dtype in (tl.float16, tl.bfloat16) else x


def multiply(a: Value, b: Value, total: Value = None) -> Value:
    """`total + a @ b` in f32. With one row or no depth to speak of, no matrix unit would pay."""
    if a.shape[1] == 1:
        product = a.to(tl.float32) * b.to(tl.float32)
    elif a.shape[0] == 1:
        product = tl.sum(tl.trans(a).to(tl.float32) * b.to(tl.float32), 0)[None, :]
    else:
        return tl.dot(a, b.to(a.dtype), total, input_precision="ieee")
    return product if total is None else total + product


def shifted(array: Strided, distance: Value) -> Strided:
    return array._replace(start=array.start + distance)
