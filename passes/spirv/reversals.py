"""Keeps IGC from finding a reversal of two or four bits: see docs/igc-faults.md.

It gives one an integer type of that width. If the bits come from an element of a vector, as a
warp's id does, the vector gets that type too, and IGC crashes. So the rule is: bits that a reversal
would bring together meet only through an opaque copy, and one bit is cut out of a vector's element
only through one.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...core.errors import InternalError
from ...dialects import spirv
from ...dialects.locations import error_at
from ..manager import Pass
from .editing import copy_first_operands, functions_for_igc, made_by
from .samples import COMPUTED, compute
from .scalars import COPY

#: For some bits of an integer: the value that each was moved from, and its place there.
_Origins = dict[int, tuple[SSAValue, int]]

_WIDTHS = (2, 4)
_JOINS, _REMAINDERS = ("BitwiseOr", "BitwiseXor", "IAdd"), ("UMod", "SRem")


class HideReversals(Pass):
    """Gives an opaque operand to each op that could be part of a reversal of a few bits."""

    name = "hide-reversals"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_for_igc(op):
            # A call, since IGC would regroup a plain op.
            copy_first_operands(function, _unsafe_ops(function), "CL.u_max")


def check_reversals(module: ModuleOp) -> None:
    """Raises an InternalError if the module breaks the rule."""
    for function in functions_for_igc(module):
        for op in _unsafe_ops(function):
            raise error_at(op, InternalError, f"IGC could take {op.name} for a reversal of bits")


def _may_be_an_element(op: Operation) -> bool:
    """Of a vector, to IGC. A lane's id is in none, and layouts often permute its bits."""
    if op.name != "spirv.Load":
        return op.name == "spirv.CompositeExtract"
    built_in = made_by(op.operands[0], "BuiltIn")
    return not built_in or built_in.literal_values != ("SubgroupLocalInvocationId",)


def _moved(bits: _Origins, op: spirv.InstructionOp, numbers: list[int | None]) -> _Origins:
    """Through an op whose other operands are constants. Trying each bit covers every spelling."""

    def result(variable: int) -> int:
        return compute(op, op.operands, [variable if n is None else n for n in numbers])

    base = result(0)
    changes = ((result(1 << bit) ^ base, origin) for bit, origin in bits.items())
    return {
        change.bit_length() - 1: origin for change, origin in changes if change.bit_count() == 1
    }


def _number(value: SSAValue) -> int | None:
    return int(op.literal_values[0]) if (op := made_by(value, "Constant")) else None


def _reversed_in(bits: _Origins) -> set[tuple[SSAValue, int]]:
    """Each value that has a bit where a reversal would put it, with that reversal's width."""
    widths = ((value, bit + place + 1) for bit, (value, place) in bits.items())
    return {each for each in widths if each[1] in _WIDTHS}


def _cuts_out_a_bit(op: spirv.InstructionOp, numbers: list[int | None], bits: _Origins) -> bool:
    """Of a vector's element. IGC may join it to others in ways that are not seen here: by
    unrolling a loop, or by making an `or` of a select."""
    by = numbers[-1] or 0
    is_bit = by.bit_count() == 1 if op.kind == "BitwiseAnd" else op.kind in _REMAINDERS and by == 2
    return is_bit and any(made_by(value, "CompositeExtract") for value, _ in bits.values())


def _unsafe_ops(function: spirv.FunctionOp) -> list[Operation]:
    origins: dict[SSAValue, _Origins] = {}
    unsafe: list[Operation] = []
    for op in function.walk():
        if _may_be_an_element(op):
            origins[op.results[0]] = {bit: (op.results[0], bit) for bit in range(max(_WIDTHS))}
        if origins.keys().isdisjoint(op.operands) or COPY in op.attributes:
            continue
        given = [origins.get(value, {}) for value in op.operands]
        if op.name == "spirv.Branch":  # a phi stands for the value of its first edge
            for phi, bits in zip(op.successors[0].args, given, strict=True):
                origins.setdefault(phi, bits)
        if not isinstance(op, spirv.InstructionOp) or op.kind not in COMPUTED:
            continue
        numbers, bits = list(map(_number, op.operands)), _Origins()
        if numbers.count(None) == 1 and not (op.kind.startswith("Shift") and numbers[1] is None):
            if _cuts_out_a_bit(op, numbers, given[0]):
                unsafe.append(op)
            else:
                bits = _moved(given[numbers.index(None)], op, numbers)
        elif op.kind in _JOINS:
            left, right = given
            if _reversed_in(left) & _reversed_in(right):
                unsafe.append(op)
                left = {}
            bits = left | right if left.keys().isdisjoint(right) else {}
        if bits:
            origins[op.results[0]] = bits
    return unsafe
