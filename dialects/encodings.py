"""The attributes that say how a tile is spread over a program. `layouts` gives their meaning."""

from collections.abc import Callable, Iterable
from dataclasses import MISSING, dataclass, fields
from math import prod
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Attribute, Data
from xdsl.irdl import irdl_attr_definition

from .attributes import DialectAttribute, Show
from .constraints import VerificationError, need, need_order
from .scanner import NAME, Scanner

Sizes = tuple[int, ...]
Bases = tuple[Sizes, ...]
RecordT = TypeVar("RecordT")

_LARGEST_SIZE = 1 << 20
#: Keys that follow from the others.
_DERIVED = ("A", "B", "C")
#: Keys that say nothing when a program is one work-group, and a test that it is.
_TRIVIAL: dict[str, Callable[[Any], bool]] = {
    "CTAsPerCGA": lambda sizes: set(sizes) <= {1},
    "CTASplitNum": lambda sizes: set(sizes) <= {1},
    "CTAOrder": lambda _: True,
    "CGALayout": lambda bases: not bases,
    "block": lambda bases: not bases,
    "hasLeadingOffset": lambda flag: not flag,
}


@dataclass(frozen=True)
class Blocked:
    size_per_thread: Sizes
    threads_per_warp: Sizes
    warps: Sizes
    order: Sizes  # the fastest dimension first


@dataclass(frozen=True)
class Slice:
    dim: int
    parent: Attribute


@dataclass(frozen=True)
class Dpas:
    """The layout of an accumulator. A warp holds `cluster` instructions' results side by side."""

    repeat_count: int  # rows of one instruction
    systolic_depth: int
    execution_size: int  # columns of one instruction
    ops_per_channel: int  # operand elements in 32 bits
    threads_per_warp: int
    warps: Sizes
    cluster: Sizes


@dataclass(frozen=True)
class DotOperand:
    index: int
    parent: Attribute
    k_width: int = 0  # consecutive values of K in one lane


@dataclass(frozen=True)
class Linear:
    """For each bit of a register, lane or warp number, the coordinates that it flips."""

    register: Bases
    lane: Bases
    warp: Bases


@dataclass(frozen=True)
class Swizzled:
    """An order of elements in local memory."""

    vector: int
    per_phase: int
    max_phase: int
    order: Sizes


class Encoding(DialectAttribute, Data[RecordT], Generic[RecordT]):
    RECORD: ClassVar[type]
    KEYS: ClassVar[str]  # upstream's for each field of the record, in order

    def check(self) -> None:
        """Takes its parent to be valid. xDSL's `verify` would run at every construction."""

    @classmethod
    def read(cls, text: Scanner) -> Self | None:
        def entry() -> tuple[str, Any]:
            key = text.take(NAME, "a key")
            text.expect("=")
            return key, _read_value(text)

        start, name = text.position, f"#{cls.name}"
        text.expect("<")
        given = dict(entries := text.enclosed("{}", entry))
        text.expect(">")
        if len(given) < len(entries):
            text.fail(f"{name} has a key twice", start)
        values: list[Any] = []
        for key, field in zip(cls.KEYS.split(), fields(cls.RECORD), strict=True):
            if (value := given.pop(key, field.default)) is MISSING:
                text.fail(f"{name} needs '{key}'", start)
            wanted, depths = {
                int: ("an integer", [0]),
                Sizes: ("a list of integers", [1]),
                Bases: ("a list of lists of integers", [2, None]),
            }.get(cast(Any, field.type), ("a layout", None))
            if not (_depth(value) in depths if depths else isinstance(value, Attribute)):
                text.fail(f"'{key}' of {name} must be {wanted}", start)
            values.append(value)
        for key, value in given.items():
            trivial = key in _TRIVIAL and _depth(value) != -1
            if key not in _DERIVED and not (trivial and _TRIVIAL[key](value or ())):
                return None
        try:
            (encoding := cls(cls.RECORD(*values))).check()
        except VerificationError as error:
            text.fail(f"{name} {error}", start)
        return encoding

    def entries(self) -> dict[str, Any]:
        return dict(zip(self.KEYS.split(), vars(self.data).values(), strict=True))

    def body(self, show: Show) -> str:
        def shown(value: Any) -> str:
            if isinstance(value, Attribute):
                return show(value)
            return str(value) if isinstance(value, int) else f"[{', '.join(map(shown, value))}]"

        return "<{" + ", ".join(f"{key} = {shown(v)}" for key, v in self.entries().items()) + "}>"


@irdl_attr_definition
class BlockedAttr(Encoding[Blocked]):
    name = "ttg.blocked"
    RECORD = Blocked
    KEYS = "sizePerThread threadsPerWarp warpsPerCTA order"

    def check(self) -> None:
        blocked = self.data
        ranks = {len(sizes) for sizes in vars(blocked).values()}
        need(len(ranks) == 1, "lists of one length", *sorted(ranks))
        need_order(blocked.order, len(blocked.order))
        _need_powers_of_two(
            sizePerThread=blocked.size_per_thread,
            threadsPerWarp=blocked.threads_per_warp,
            warpsPerCTA=blocked.warps,
        )


@irdl_attr_definition
class SliceAttr(Encoding[Slice]):
    name = "ttg.slice"
    RECORD = Slice
    KEYS = "dim parent"

    def check(self) -> None:
        if (rank := rank_of(self.data.parent)) is not None:
            need(rank > 1, "a parent with two dimensions or more")
            need(0 <= self.data.dim < rank, f"a dim from 0 to {rank - 1}", self.data.dim)


@irdl_attr_definition
class DpasAttr(Encoding[Dpas]):
    name = "ttig.dpas"
    RECORD = Dpas
    KEYS = (
        "repeatCount systolicDepth executionSize opsPerChan threadsPerWarp warpsPerCTA repCluster"
    )

    def check(self) -> None:
        dpas = self.data
        need(dpas.repeat_count in (1, 2, 4, 8), "a repeatCount of 1, 2, 4 or 8", dpas.repeat_count)
        need(dpas.systolic_depth == 8, "a systolicDepth of 8", dpas.systolic_depth)
        need(
            dpas.execution_size in (8, 16, 32),
            "an executionSize of 8, 16 or 32",
            dpas.execution_size,
        )
        need(
            dpas.ops_per_channel in (1, 2, 4, 8), "opsPerChan of 1, 2, 4 or 8", dpas.ops_per_channel
        )
        _need_powers_of_two(
            threadsPerWarp=[dpas.threads_per_warp], warpsPerCTA=dpas.warps, repCluster=dpas.cluster
        )
        enough = dpas.threads_per_warp >= dpas.execution_size
        need(enough, f"threadsPerWarp of at least {dpas.execution_size}", dpas.threads_per_warp)
        ranks = len(dpas.warps), len(dpas.cluster)
        need(
            ranks in ((2, 2), (3, 3)),
            "two or three dimensions in warpsPerCTA and repCluster",
            *ranks,
        )

    def entries(self) -> dict[str, Any]:
        *batch, rows, columns = (dpas := self.data).cluster
        m, n = rows * dpas.repeat_count, columns * dpas.execution_size
        k = dpas.systolic_depth * dpas.ops_per_channel
        return super().entries() | {"A": (*batch, m, k), "B": (*batch, k, n), "C": (*batch, m, n)}


@irdl_attr_definition
class DotOperandAttr(Encoding[DotOperand]):
    name = "ttg.dot_op"
    RECORD = DotOperand
    KEYS = "opIdx parent kWidth"

    def check(self) -> None:
        operand = self.data
        need(operand.index in (0, 1), "an opIdx of 0 or 1", operand.index)
        need(rank_of(operand.parent) in (2, 3, None), "a parent with two or three dimensions")
        need(not isinstance(operand.parent, SwizzledAttr), "a parent that is not a shared layout")
        _need_powers_of_two(kWidth=[operand.k_width or 1])

    def entries(self) -> dict[str, Any]:
        return {key: value for key, value in super().entries().items() if key != "kWidth" or value}


@irdl_attr_definition
class LinearAttr(Encoding[Linear]):
    name = "ttg.linear"
    RECORD = Linear
    KEYS = "register lane warp"

    def check(self) -> None:
        bases = _bases(self.data)
        need(len({len(basis) for basis in bases}) <= 1, "bases of one length")
        need(len(bases) <= 64, "at most 64 bases", len(bases))
        moving = [basis for basis in bases if any(basis)]
        _need_powers_of_two(bases=[n for basis in moving for n in basis if n])
        need(
            all(sum(map(bool, basis)) == 1 for basis in moving), "each basis to move one coordinate"
        )
        need(len(set(moving)) == len(moving), "bases that differ, unless they are zero")
        for steps in zip(*moving, strict=True):
            need((sum(steps) + 1).bit_count() == 1, "bases that reach every element")

    def entries(self) -> dict[str, Any]:
        return super().entries() | {"block": ()}


@irdl_attr_definition
class SwizzledAttr(Encoding[Swizzled]):
    name = "ttg.swizzled_shared"
    RECORD = Swizzled
    KEYS = "vec perPhase maxPhase order"

    def check(self) -> None:
        shared = self.data
        need_order(shared.order, len(shared.order))
        need(min(shared.vector, shared.per_phase, shared.max_phase) > 0, "positive sizes")


def rank_of(encoding: Attribute) -> int | None:
    """None if the encoding is foreign, or does not tell."""
    match encoding:
        case BlockedAttr() | SwizzledAttr():
            return len(encoding.data.order)
        case DpasAttr():
            return len(encoding.data.warps)
        case DotOperandAttr():
            return rank_of(encoding.data.parent)
        case SliceAttr():
            rank = rank_of(encoding.data.parent)
            return None if rank is None else rank - 1
        case LinearAttr():
            return next(map(len, _bases(encoding.data)), None)
        case _:
            return None


def lanes_and_warps(encoding: Attribute | None) -> tuple[int, int] | None:
    """None if the encoding does not spread a tile over registers in a way that we know."""
    match encoding:
        case BlockedAttr():
            return prod(encoding.data.threads_per_warp), prod(encoding.data.warps)
        case DpasAttr():
            return encoding.data.threads_per_warp, prod(encoding.data.warps)
        case DotOperandAttr() | SliceAttr():
            return lanes_and_warps(encoding.data.parent)
        case LinearAttr():
            return 1 << len(encoding.data.lane), 1 << len(encoding.data.warp)
        case _:
            return None


def _bases(linear: Linear) -> tuple[tuple[int, ...], ...]:
    return linear.register + linear.lane + linear.warp


def _need_powers_of_two(**fields: Iterable[int]) -> None:
    for key, sizes in fields.items():
        valid = all(0 < size <= _LARGEST_SIZE and size.bit_count() == 1 for size in sizes)
        need(valid, f"powers of two up to {_LARGEST_SIZE} in {key}", list(sizes))


def _read_value(text: Scanner) -> Any:
    if text.at("["):
        return tuple(text.enclosed("[]", lambda: _read_value(text)))
    value = text.attribute()
    return value.value.data if isinstance(value, IntegerAttr) else value


def _depth(value: Any) -> int | None:
    """How deep integers lie in lists within lists; None if it is empty, -1 if it is uneven."""
    if not isinstance(value, tuple):
        return 0 if isinstance(value, int) else -1
    inner = {_depth(item) for item in cast(tuple[Any, ...], value)}
    if not inner:
        return None
    found = inner.pop()
    return -1 if inner or found == -1 else 1 + (1 if found is None else found)
