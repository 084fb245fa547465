"""Computes a tile's offsets in 64 bits, where the launch shows that they do not wrap in 32.

With `rows * pitch` in i32, one row's address does not follow from another's, since the product may
have wrapped between them. Each message then has a multiplication, a widening and an addition of its
own. In i64 the next row is a fixed step away.
"""

from dataclasses import replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects import tt
from ...dialects.builder import Builder
from ...dialects.layouts import layout_of
from ...dialects.linear import unflatten
from ...dialects.types import bits_of, i64, is_tensor, with_element
from ..analysis.accesses import Access, access_of
from ..analysis.indices import IndexAnalysis
from ..analysis.launch import ask, launch_of, steps_of
from ..manager import LayoutPass
from ..rewriting import after, remove_dead
from ..tiles import copied
from .coalesce import MemoryOp

#: With fewer register bits than this that need addresses of their own, i32 is as cheap.
_LEAST_BITS = 2
_MAX_DEPTH = 16
_RING = ("arith.addi", "arith.subi", "arith.muli")


def _widened(value: SSAValue, known: dict[SSAValue, SSAValue], depth: int = 0) -> SSAValue:
    """An i64 that is congruent to the value, and has none of the wrapping of its tile's sums."""
    if value not in known:
        op = value.owner
        is_sum = isinstance(op, Operation) and (op.name in _RING or isinstance(op, tt.RearrangeOp))
        if isinstance(op, Operation) and is_sum and is_tensor(value) and depth < _MAX_DEPTH:
            operands = [_widened(operand, known, depth + 1) for operand in op.operands]
            made = copied(op, operands, [with_element(value, i64)], after(value))
            known[value] = made.results[0]
        else:
            known[value] = after(value).resize(value, i64)
    return known[value]


def _narrow_additions(pointer: SSAValue) -> list[tt.AddPtrOp]:
    found: list[tt.AddPtrOp] = []
    while is_tensor(pointer) and isinstance(op := pointer.owner, tt.AddPtrOp | tt.RearrangeOp):
        if isinstance(op, tt.AddPtrOp) and bits_of(op.offset) == 32:
            found.append(op)
        pointer = op.operands[0]
    return found


def _gains(op: MemoryOp, access: Access) -> bool:
    layout, certain = layout_of(op.pointer), replace(access, conditions=())
    steps = [unflatten(layout.shape, bit) for bit in layout.registers]
    return sum(not access.step(at) and bool(certain.step(at)) for at in steps) >= _LEAST_BITS


class WidenOffsets(LayoutPass):
    """Lets the addresses in a lane follow from one another, if the launch rules out wrapping."""

    name = "widen-offsets"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if launch_of(op) is None:
            return
        accesses = [a for a in op.walk() if isinstance(a, MemoryOp) and is_tensor(a.pointer)]
        accesses = [a for a in accesses if len(layout_of(a.pointer).registers) >= _LEAST_BITS]
        if not accesses:
            return
        analysis = IndexAnalysis(op, speculative=False)
        gaining = [a for a in accesses if _gains(a, access_of(analysis, a.pointer, None))]
        known: dict[SSAValue, SSAValue] = {}
        for addition in dict.fromkeys(x for a in gaining for x in _narrow_additions(a.pointer)):
            wide, b = _widened(addition.offset, known), Builder.before(addition)
            tests = b.compare("sge", wide, -(1 << 31)), b.compare("slt", wide, 1 << 31)
            if ask(op, steps_of(*tests)):
                addition.operands[1] = wide
        remove_dead(op)
