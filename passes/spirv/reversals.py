"""Keeps IGC from finding a reversal of two or four bits: see docs/igc-faults.md.

It gives one an integer type of that width. If the bits come from an element of a vector, as a
warp's id does, the vector gets that type too, and IGC crashes. So the rule is: bits that a reversal
would bring together meet only through an opaque copy.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...core.errors import InternalError
from ...dialects import spirv
from ...dialects.locations import error_at
from ..manager import Pass
from .editing import copy_first_operands, functions_for_igc, made_by
from .scalars import COPY

#: For some bits of an integer: the value that each was moved from, and its place there.
_Origins = dict[int, tuple[SSAValue, int]]

_WIDTHS = (2, 4)
_JOINS = {"spirv.BitwiseOr", "spirv.BitwiseXor", "spirv.IAdd"}
_RIGHT_SHIFTS = {"spirv.ShiftRightLogical", "spirv.ShiftRightArithmetic"}
_CONVERSIONS = {"spirv.UConvert", "spirv.SConvert"}
_MOVES = {"spirv.BitwiseAnd", "spirv.IMul", "spirv.ShiftLeftLogical", *_RIGHT_SHIFTS}


class HideReversals(Pass):
    """Gives an opaque operand to each op that could be part of a reversal of a few bits."""

    name = "hide-reversals"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_for_igc(op):
            # A call, since IGC would regroup a plain op.
            copy_first_operands(function, _unsafe_joins(function), "CL.u_max")


def check_reversals(module: ModuleOp) -> None:
    """Raises an InternalError if the module breaks the rule."""
    for function in functions_for_igc(module):
        for op in _unsafe_joins(function):
            raise error_at(op, InternalError, f"IGC could take {op.name} for a reversal of bits")


def _own_bits(value: SSAValue) -> _Origins:
    """A lane's id is in no vector, and layouts often permute its bits."""
    load = made_by(value, "Load")
    built_in = load and made_by(load.operands[0], "BuiltIn")
    if built_in and built_in.literal_values == ("SubgroupLocalInvocationId",):
        return {}
    return {bit: (value, bit) for bit in range(max(_WIDTHS))}


def _moved(bits: _Origins, name: str, number: int) -> _Origins:
    if name == "spirv.BitwiseAnd":
        return {bit: origin for bit, origin in bits.items() if number >> bit & 1}
    if name == "spirv.IMul":
        if number.bit_count() != 1:
            return {}
        number = number.bit_length() - 1
    by = -number if name in _RIGHT_SHIFTS else number
    return {bit + by: origin for bit, origin in bits.items() if 0 <= bit + by < 64}


def _reversed_in(bits: _Origins) -> set[tuple[SSAValue, int]]:
    """Each value that has a bit where a reversal would put it, with that reversal's width."""
    widths = ((value, bit + place + 1) for bit, (value, place) in bits.items())
    return {each for each in widths if each[1] in _WIDTHS}


def _unsafe_joins(function: spirv.FunctionOp) -> list[Operation]:
    origins: dict[SSAValue, _Origins] = {}
    unsafe: list[Operation] = []

    def origins_of(value: SSAValue) -> _Origins:
        return origins[value] if value in origins else _own_bits(value)

    for op in function.walk():
        if op.name in _CONVERSIONS:
            origins[op.results[0]] = origins_of(op.operands[0])
        elif op.name in _MOVES and (constant := made_by(op.operands[1], "Constant")):
            number = int(constant.literal_values[0])
            origins[op.results[0]] = _moved(origins_of(op.operands[0]), op.name, number)
        elif COPY in op.attributes:
            origins[op.results[0]] = {}
        elif op.name in _JOINS:
            left, right = map(origins_of, op.operands)
            if _reversed_in(left) & _reversed_in(right):
                unsafe.append(op)
                left = {}
            if left.keys().isdisjoint(right):
                origins[op.results[0]] = left | right
    return unsafe
