"""The attributes that say how a tile is spread over a program. `layouts` gives their meaning."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from xdsl.ir import Attribute, Data
from xdsl.irdl import irdl_attr_definition

from .base import Spelled

Sizes = tuple[int, ...]
Bases = tuple[Sizes, ...]
RecordT = TypeVar("RecordT")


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


class Encoding(Spelled, Data[RecordT], Generic[RecordT]):
    pass


@irdl_attr_definition
class BlockedAttr(Encoding[Blocked]):
    name = "ttg.blocked"


@irdl_attr_definition
class SliceAttr(Encoding[Slice]):
    name = "ttg.slice"


@irdl_attr_definition
class DpasAttr(Encoding[Dpas]):
    name = "ttig.dpas"


@irdl_attr_definition
class DotOperandAttr(Encoding[DotOperand]):
    name = "ttg.dot_op"


@irdl_attr_definition
class LinearAttr(Encoding[Linear]):
    name = "ttg.linear"


@irdl_attr_definition
class SwizzledAttr(Encoding[Swizzled]):
    name = "ttg.swizzled_shared"
