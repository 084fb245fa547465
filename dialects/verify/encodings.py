"""The rules of types and encodings."""

from collections.abc import Iterable
from functools import lru_cache
from math import prod

from xdsl.ir import Attribute

from ..encodings import (
    Blocked,
    BlockedAttr,
    DotOperand,
    DotOperandAttr,
    Dpas,
    DpasAttr,
    Linear,
    LinearAttr,
    SliceAttr,
    SwizzledAttr,
)
from ..types import (
    DescriptorType,
    MemDescType,
    PointerType,
    element_of,
    encoding_of,
    is_tensor,
    shape_of,
)
from .rules import Invalid, kind_of, need, need_order

_LARGEST_SIZE = 1 << 20


def _need_powers_of_two(**fields: Iterable[int]) -> None:
    for key, sizes in fields.items():
        valid = all(0 < size <= _LARGEST_SIZE and size.bit_count() == 1 for size in sizes)
        need(valid, f"powers of two up to {_LARGEST_SIZE} in {key}", list(sizes))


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


def check_encoding(encoding: Attribute) -> None:
    """Of the encoding itself. Its parent is taken to be valid."""
    match encoding:
        case BlockedAttr():
            _blocked(encoding.data)
        case DpasAttr():
            _dpas(encoding.data)
        case DotOperandAttr():
            _dot_operand(encoding.data)
        case LinearAttr():
            _linear(encoding.data)
        case SliceAttr() if (rank := rank_of(encoding.data.parent)) is not None:
            need(rank > 1, "a parent with two dimensions or more")
            need(0 <= encoding.data.dim < rank, f"a dim from 0 to {rank - 1}", encoding.data.dim)
        case SwizzledAttr():
            shared = encoding.data
            need_order(shared.order, len(shared.order))
            need(min(shared.vector, shared.per_phase, shared.max_phase) > 0, "positive sizes")
        case _:
            pass


def _blocked(blocked: Blocked) -> None:
    ranks = {len(sizes) for sizes in vars(blocked).values()}
    need(len(ranks) == 1, "lists of one length", *sorted(ranks))
    need_order(blocked.order, len(blocked.order))
    _need_powers_of_two(
        sizePerThread=blocked.size_per_thread,
        threadsPerWarp=blocked.threads_per_warp,
        warpsPerCTA=blocked.warps,
    )


def _dpas(dpas: Dpas) -> None:
    need(dpas.repeat_count in (1, 2, 4, 8), "a repeatCount of 1, 2, 4 or 8", dpas.repeat_count)
    need(dpas.systolic_depth == 8, "a systolicDepth of 8", dpas.systolic_depth)
    need(dpas.execution_size in (8, 16, 32), "an executionSize of 8, 16 or 32", dpas.execution_size)
    need(dpas.ops_per_channel in (1, 2, 4, 8), "opsPerChan of 1, 2, 4 or 8", dpas.ops_per_channel)
    _need_powers_of_two(
        threadsPerWarp=[dpas.threads_per_warp], warpsPerCTA=dpas.warps, repCluster=dpas.cluster
    )
    enough = dpas.threads_per_warp >= dpas.execution_size
    need(enough, f"threadsPerWarp of at least {dpas.execution_size}", dpas.threads_per_warp)
    ranks = len(dpas.warps), len(dpas.cluster)
    need(ranks in ((2, 2), (3, 3)), "two or three dimensions in warpsPerCTA and repCluster", *ranks)


def _dot_operand(operand: DotOperand) -> None:
    need(operand.index in (0, 1), "an opIdx of 0 or 1", operand.index)
    need(rank_of(operand.parent) in (2, 3, None), "a parent with two or three dimensions")
    need(not isinstance(operand.parent, SwizzledAttr), "a parent that is not a shared layout")
    _need_powers_of_two(kWidth=[operand.k_width or 1])


def _linear(linear: Linear) -> None:
    bases = _bases(linear)
    need(len({len(basis) for basis in bases}) <= 1, "bases of one length")
    need(len(bases) <= 64, "at most 64 bases", len(bases))
    moving = [basis for basis in bases if any(basis)]
    _need_powers_of_two(bases=[n for basis in moving for n in basis if n])
    need(all(sum(map(bool, basis)) == 1 for basis in moving), "each basis to move one coordinate")
    need(len(set(moving)) == len(moving), "bases that differ, unless they are zero")
    for steps in zip(*moving, strict=True):
        need((sum(steps) + 1).bit_count() == 1, "bases that reach every element")


def _is_element(item: Attribute) -> bool:
    """A type that we do not know may be a number format of a later release."""
    return bool(kind_of(item)) or element_of(item).name == "xe.foreign_type"


@lru_cache(maxsize=1024)
def check_type(kind: Attribute) -> None:
    if isinstance(kind, PointerType):
        check_type(kind.pointee)
    elif isinstance(kind, DescriptorType):
        need(shape_of(kind.block), "a descriptor's block to have a shape", kind)
        need(_is_element(kind.block), "a descriptor's block to hold numbers", kind)
    elif isinstance(kind, MemDescType):
        need(_is_element(kind.data.element), "a buffer to hold numbers or pointers", kind)
    elif (element := element_of(kind)) is not kind:
        need(_is_element(element), "elements that are numbers or pointers", kind)
        need(
            not (type(element) is PointerType and is_tensor(element.pointee)),
            "no tile of block pointers",
            kind,
        )
        if (encoding := encoding_of(kind)) is not None:
            _check_with_parents(encoding)
            rank = rank_of(encoding)
            need(
                rank in (None, len(shape_of(kind))),
                f"a layout of rank {rank} on a tile of that rank",
                kind,
            )


def _check_with_parents(encoding: Attribute) -> None:
    if isinstance(encoding, SliceAttr | DotOperandAttr):
        _check_with_parents(encoding.data.parent)
    try:
        check_encoding(encoding)
    except Invalid as error:
        raise Invalid(f"has {encoding}, which {error}") from None
