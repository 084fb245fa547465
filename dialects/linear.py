"""One algebra under every layout: linear maps over GF(2) from (register, lane, warp) to elements.

An element is named by its row-major index. Every size is a power of two, so each bit of that index
is a bit of one coordinate. A layout gives, for each bit of the register, lane and warp numbers,
the bit of the index that it sets, or 0 if the two halves hold copies. Take a 4x4 tile:

    registers (1,)    lanes (2, 4)    warps (8, 0)

              column 0    column 1    column 2    column 3
    row 0     w0 l0 r0    w0 l0 r1    w0 l1 r0    w0 l1 r1
    row 1     w0 l2 r0    w0 l2 r1    w0 l3 r0    w0 l3 r1
    row 2     w1 l0 r0    w1 l0 r1    w1 l1 r0    w1 l1 r1
    row 3     w1 l2 r0    w1 l2 r1    w1 l3 r0    w1 l3 r1

Register 1 of lane 2 in warp 1 holds element 1 ^ 4 ^ 8 = 13. Warps 2 and 3 repeat warps 0 and 1.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, lru_cache, reduce
from math import prod

from .types import Shape

Bases = tuple[int, ...]


class Level(Enum):
    REGISTER = auto()
    LANE = auto()
    WARP = auto()


def powers(size: int) -> list[int]:
    """The bits of the numbers below `size`: 1, 2, 4, ..."""
    return [1 << bit for bit in range(size.bit_length() - 1)]


def apply(bases: Sequence[int], number: int) -> int:
    return reduce(int.__xor__, (basis for bit, basis in enumerate(bases) if number >> bit & 1), 0)


def span(bases: Sequence[int]) -> list[int]:
    """`apply` of every number, in order."""
    found = [0]
    for basis in bases:
        found += [index ^ basis for index in found]
    return found


def flatten(shape: Shape, coordinates: Sequence[int]) -> int:
    index = 0
    for size, at in zip(shape, coordinates, strict=True):
        index = index * size + at
    return index


@lru_cache(maxsize=4096)
def unflatten(shape: Shape, index: int) -> tuple[int, ...]:
    return tuple([index // prod(shape[dim + 1 :]) % size for dim, size in enumerate(shape)])


def dim_bits(shape: Shape, dim: int) -> list[int]:
    """The bits of the index that belong to one coordinate, lowest first."""
    return [bit * prod(shape[dim + 1 :]) for bit in powers(shape[dim])]


@dataclass(frozen=True)
class Layout:
    """No register repeats another: copies exist only across lanes and warps."""

    shape: Shape
    registers: Bases = ()
    lanes: Bases = ()
    warps: Bases = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "registers", tuple(filter(None, self.registers)))

    @classmethod
    def replicated(cls, lanes: int, warps: int) -> "Layout":
        """The layout of a scalar."""
        return spread(Level.LANE, 0, None, lanes) * spread(Level.WARP, 0, None, warps)

    def __mul__(self, outer: "Layout") -> "Layout":
        """Copies of this layout, arranged as the elements of `outer` are."""
        shape = tuple(n * m for n, m in zip(self.shape, outer.shape, strict=True))
        low = self.moved(shape, lambda at: at)
        high = outer.moved(shape, lambda at: [n * m for n, m in zip(at, self.shape, strict=True)])
        return Layout(
            shape, low.registers + high.registers, low.lanes + high.lanes, low.warps + high.warps
        )

    def mapped(self, shape: Shape, move: Callable[[int], int]) -> "Layout":
        """The layout after each bit of the index becomes another, or 0."""
        levels = self.registers, self.lanes, self.warps
        return Layout(shape, *[tuple([bit and move(bit) for bit in bases]) for bases in levels])

    def moved(self, shape: Shape, move: Callable[[Shape], Sequence[int]]) -> "Layout":
        """Like `mapped`, in coordinates."""
        return self.mapped(shape, lambda bit: flatten(shape, move(unflatten(self.shape, bit))))

    def reshaped(self, shape: Shape) -> "Layout":
        return Layout(shape, self.registers, self.lanes, self.warps)

    def permuted(self, order: Sequence[int]) -> "Layout":
        shape = tuple(self.shape[dim] for dim in order)
        return self.moved(shape, lambda at: [at[dim] for dim in order])

    def fitted(self, shape: Shape, order: Sequence[int] | None = None) -> "Layout":
        """On a smaller tile, what falls outside holds copies. A larger one takes more registers."""
        cut = tuple(map(min, shape, self.shape))
        layout = self.moved(cut, lambda at: [n % size for n, size in zip(at, cut, strict=True)])
        for dim in order or reversed(range(len(shape))):
            layout *= spread(Level.REGISTER, len(shape), dim, shape[dim] // cut[dim])
        return layout

    def without(self, bits: Sequence[int]) -> "Layout":
        """Holds only the elements in whose index these bits are clear."""
        return self.mapped(self.shape, lambda bit: 0 if bit in bits else bit)

    def with_registers(self, registers: Sequence[int]) -> "Layout":
        return Layout(self.shape, tuple(registers), self.lanes, self.warps)

    def compacted(self) -> "Layout":
        """Gives lanes that hold copies the work of the last registers."""
        left = list(self.registers)
        lanes = [left.pop() if left and not bit else bit for bit in reversed(self.lanes)]
        return Layout(self.shape, tuple(left), tuple(reversed(lanes)), self.warps)

    def index(self, register: int, lane: int, warp: int) -> int:
        return apply(self.registers, register) ^ apply(self.lanes, lane) ^ apply(self.warps, warp)

    def level_of(self, bit: int) -> Level:
        if bit in self.registers:
            return Level.REGISTER
        return Level.LANE if bit in self.lanes else Level.WARP

    def dim_of(self, bit: int) -> int:
        return next(dim for dim, at in enumerate(unflatten(self.shape, bit)) if at)

    @property
    def length(self) -> int:
        """The number of registers in a lane."""
        return 1 << len(self.registers)

    @property
    def bits(self) -> list[int]:
        return [bit for bit in self.registers + self.lanes + self.warps if bit]

    @property
    def has_copies(self) -> bool:
        return 0 in self.lanes + self.warps

    @cached_property
    def offsets(self) -> list[int]:
        """The element in each register of lane 0 of warp 0."""
        return span(self.registers)

    @cached_property
    def register_at(self) -> dict[int, int]:
        """The inverse of `offsets`."""
        return {offset: register for register, offset in enumerate(self.offsets)}


def spread(level: Level, rank: int, dim: int | None, size: int) -> Layout:
    """`size` registers, lanes or warps along one dimension; with no dimension, they hold copies."""
    shape = tuple(size if n == dim else 1 for n in range(rank))
    bases = tuple(0 if dim is None else bit for bit in powers(size))
    return Layout(shape, *(bases if other is level else () for other in Level))


def covers(source: Bases, target: Bases) -> bool:
    """Whether each lane, or each warp, already has the elements that it is to have."""
    return all(old in (0, new) for old, new in zip(source, target, strict=True))


def selectors(source: Layout, target: Layout) -> list[int]:
    """The bits by which lanes of the target differ in the source's register that they want."""
    return [bit for bit in source.registers if bit in target.lanes + target.warps]


def can_shuffle(source: Layout, target: Layout) -> bool:
    """With more than four registers to choose from, local memory is cheaper than shuffles."""
    return covers(source.warps, target.warps) and len(selectors(source, target)) <= 2


def crossed(source: Layout, target: Layout) -> Level:
    """The widest level across which data must move to go from one layout to the other."""
    if source.warps != target.warps:
        return Level.WARP
    return Level.LANE if source.lanes != target.lanes else Level.REGISTER
