"""Learns from the launch that a stride keeps vectors aligned, where no hint says so.

An integer argument is hinted only if it is a multiple of 16. A cache laid out as [..., tokens, 8]
has a stride of 8, which for 16-bit elements is all that a whole message needs.
"""

from typing import TypeGuard

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...core.targets import Feature
from ...dialects import tt
from ...dialects.layouts import layout_of
from ...dialects.module import target_of
from ...dialects.types import is_integer, is_tensor
from ..analysis.accesses import access_of
from ..analysis.edges import InteriorAnalysis
from ..analysis.launch import ask, launch_of, steps_of
from ..analysis.polynomials import Opaque, Poly
from ..analysis.runs import Runs
from ..manager import LayoutPass
from ..rewriting import after, is_parameter, remove_dead, rewrite_uses
from .coalesce import MAX_DIRECT_REGISTERS, MESSAGE_BYTES, has_blocked_layout


def _is_large_operand(op: Operation) -> TypeGuard[tt.LoadOp]:
    if not isinstance(op, tt.LoadOp) or not is_tensor(op.pointer) or has_blocked_layout(op):
        return False
    return layout_of(op.result).length > MAX_DIRECT_REGISTERS


def _wanted_multiples(load: tt.LoadOp, runs: Runs) -> dict[SSAValue, int]:
    """What would have to divide each parameter for a load to take whole messages."""
    whole, group = access_of(runs.analysis, load.pointer, None), runs.access(load.pointer, None)
    is_block = all(whole.stride(dim) is not None for dim in range(len(whole.shape)))
    dim = group.contiguous_dim
    if dim is None or (is_block and target_of(load).has(Feature.BLOCK_IO)):
        return {}
    start, _ = group.address.along(dim) or (group.address, None)
    wanted: dict[SSAValue, int] = {}
    for monomial, factor in start.terms.items():
        if (multiple := Poly({monomial: factor}).multiple) < MESSAGE_BYTES:
            values = [s.value for s in monomial if isinstance(s, Opaque) and s.multiple == 1]
            strides = [value for value in values if is_parameter(value) and is_integer(value)]
            if len(strides) != 1:
                return {}
            wanted[strides[0]] = max(MESSAGE_BYTES // multiple, wanted.get(strides[0], 1))
    return wanted


class AlignStrides(LayoutPass):
    """Asks the launch whether the strides of a dot's operands that are no 2D blocks are aligned."""

    name = "align-strides"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if launch_of(op) is None or not (loads := list(filter(_is_large_operand, op.walk()))):
            return
        runs = Runs(InteriorAnalysis(op))
        wanted = [pair for load in loads for pair in _wanted_multiples(load, runs).items()]
        for stride, multiple in dict(sorted(wanted, key=lambda pair: pair[1])).items():
            b = after(stride)
            if ask(op, steps_of(b.compare("eq", b.and_(stride, multiple - 1), 0))):
                # It changes nothing, and the index analysis reads the multiple from it.
                rewrite_uses(stride, lambda b, x, low=multiple - 1: b.and_(x, ~low))
        if wanted:
            remove_dead(op)
