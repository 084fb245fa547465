"""Chooses how many warps, which are hardware threads, share a program."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects import arith, scf, tt
from ...dialects.hints import is_in_fallback
from ...dialects.module import (
    CHOOSE_WARPS,
    NUM_WARPS,
    REGISTERS,
    lanes_of,
    set_setting,
    setting,
    target_of,
    warps_of,
)
from ...dialects.types import is_tensor, length_of
from ..analysis.indices import IndexAnalysis
from ..analysis.runs import Runs
from ..manager import LayoutPass
from .coalesce import MESSAGE_BYTES, MemoryOp
from .liveness import LARGE_BUDGET, SMALL_BUDGET, SMALL_MODE, peak_registers

#: Up to about so many instructions, a thread's start and its barriers are much of its time.
_SHORT_THREAD = 1024
#: Each message of an access holds an address and a mask, which a later access may want again.
_MAX_MESSAGES = 16
#: The instructions for one element of a function such as `sin`.
_LIBRARY_CALL = 32
_ONE_INSTRUCTION = frozenset({"absf", "absi", "exp", "exp2", "fma", "negf", "rsqrt", "sqrt"})


def _share(elements: int, op: Operation, warps: int) -> int:
    return max(elements // (warps * lanes_of(op)), 1)


def _registers(module: ModuleOp, warps: int) -> int:
    return peak_registers(module, lambda tile: _share(length_of(tile), module, warps))


def _instructions(op: Operation) -> int:
    """For one element, roughly."""
    if isinstance(op, tt.RearrangeOp):
        return 0
    if isinstance(op, arith.MathOp) and op.mnemonic not in _ONE_INSTRUCTION:
        return _LIBRARY_CALL
    return _LIBRARY_CALL if isinstance(op, tt.ExternElementwiseOp) else sum(1 for _ in op.walk())


def _longest(op: Operation) -> int:
    return max((length_of(v) for v in (*op.operands, *op.results) if is_tensor(v)), default=0)


def _work(ops: list[Operation]) -> int:
    """For all elements. Addresses and masks are left out, since a message needs only one."""
    addressing, data = set[SSAValue](), set[SSAValue]()
    work = 0
    for op in reversed(ops):
        places = (op.pointer, getattr(op, "mask", None)) if isinstance(op, MemoryOp) else ()
        if not places and addressing.intersection(op.results) and data.isdisjoint(op.results):
            addressing.update(op.operands)
            continue
        for operand in op.operands:
            (addressing if operand in places else data).add(operand)
        work += _instructions(op) * _longest(op)
    return work


def _fewest_warps(module: ModuleOp) -> int:
    """The fewest whose threads are still short, whatever their registers."""
    ops = [op for op in module.walk() if _longest(op) and not is_in_fallback(op)]
    lanes = lanes_of(module)
    if any(isinstance(op, scf.ForOp | scf.WhileOp) for op in module.walk()):
        # The grid may be too small to fill the device, so only warps that would hold copies go.
        return max(map(_longest, ops), default=0) // lanes
    fewest, runs = -(-_work(ops) // (lanes * _SHORT_THREAD)), Runs(IndexAnalysis(module))
    for op in ops:
        if isinstance(op, MemoryOp):
            access = runs.access(op.pointer, getattr(op, "mask", None))
            run = 1 if isinstance(op, tt.AtomicOp) else access.widest(MESSAGE_BYTES)
            fewest = max(fewest, _longest(op) // (lanes * run * _MAX_MESSAGES))
    return fewest


class ChooseWarps(LayoutPass):
    """Where no number of warps was asked for, takes as few as the live tiles and the work allow."""

    name = "choose-warps"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if op.attributes.pop(CHOOSE_WARPS, None) is None:
            return
        warps = warps_of(op)
        has_dot = any(isinstance(inner, tt.ProductOp) for inner in op.walk())
        # A dot gains from large shares, since fewer warps then load each operand.
        budget = LARGE_BUDGET if has_dot and setting(op, REGISTERS) != SMALL_MODE else SMALL_BUDGET
        if not has_dot and _registers(op, warps) > budget:
            budget //= 2  # threads this long gain nothing from being as few as possible
        while _registers(op, warps) > budget and 2 * warps <= target_of(op).max_large_warps:
            warps *= 2
        if not has_dot and warps == warps_of(op):
            fewest = max(_fewest_warps(op), 1)
            while warps // 2 >= fewest and _registers(op, warps // 2) <= budget:
                warps //= 2
        set_setting(op, NUM_WARPS, warps)
