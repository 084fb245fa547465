"""Checks IR: its structure, that each value is defined before its uses, and each op's own rules.

The rules stand here and not in the ops, so that compiling a kernel does not load them.
"""

from collections.abc import Callable
from copy import copy
from typing import cast

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, IntegerType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, OpTraits, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.traits import IsolatedFromAbove, IsTerminator
from xdsl.utils.exceptions import VerifyException

from ...core.errors import CompilationError, Span
from .. import module as settings
from .. import rare_control, tt
from ..base import SEGMENT_SIZES, EnumProp, Op, props_of
from ..locations import error_at
from ..types import PointerType, encoding_of, loaded_type
from . import common, lanes, memory, tiles
from .dominance import dominator_tree
from .encodings import check_type, lanes_and_warps
from .rules import Invalid, checks_of, need

__all__ = ["verify"]

_RULES = common, lanes, memory, tiles  # importing them registers their checks
_COUNTS = settings.THREADS_PER_WARP, settings.NUM_WARPS


def verify(root: Operation, place: Callable[[Operation], Span] | None = None) -> None:
    """Raises a CompilationError for the first fault, at `place(op)` or at the op's location."""
    verifier = _Verifier()
    try:
        verifier.op(root, set())
    except Invalid as error:
        op = verifier.current or root
        message = f"{op.name} {error}"
        if place:
            raise CompilationError(message, [place(op)]) from None
        raise error_at(op, CompilationError, message) from None


def _need_program_size(kind: Attribute, lanes: int, warps: int) -> None:
    """That a tile's layout is for this many lanes and warps. Zero stands for any number."""
    tile = loaded_type(kind) if isinstance(kind, PointerType) else kind
    if found := lanes_and_warps(encoding_of(tile)):
        for has, wanted, what in zip(found, (lanes, warps), ("lanes", "warps"), strict=True):
            need(wanted in (0, has), f"a layout for the module's {wanted} {what}", f"one for {has}")


class _Verifier:
    def __init__(self) -> None:
        self.current: Operation | None = None
        self._functions: dict[str, tt.FuncOp] = {}
        self._size = 0, 0
        self._types: dict[tuple[int, tuple[int, int]], Attribute] = {}  # those that passed

    def op(self, op: Operation, visible: set[SSAValue]) -> None:
        self.current = op
        for number, operand in enumerate(op.operands):
            if operand not in visible:
                name = f"%{operand.name_hint}" if operand.name_hint else f"its operand {number}"
                raise Invalid(f"uses {name} where its definition does not dominate the use")
        _check_structure(op)
        for value in op.results:
            self._type(value.type, op.name.startswith("tt"))
        for check in checks_of(type(op)):
            check(op)
        if isinstance(op, tt.CallOp):
            common.check_call(op, self._functions.get(op.symbol))
        if op.regions:
            outer = self._functions, self._size
            if isinstance(op, ModuleOp):
                self._enter(op)
            elif isinstance(op, rare_control.PartitionsOp) or settings.NUM_WARPS in op.attributes:
                self._size = self._size[0], 0  # it runs on warps of its own
            inner = set[SSAValue]() if op.has_trait(IsolatedFromAbove) else visible
            for region in op.regions:
                self._region(op, region, inner)
            self._functions, self._size = outer

    def _type(self, kind: Attribute, sized: bool) -> None:
        size = self._size if sized else (0, 0)
        if (id(kind), size) not in self._types:
            check_type(kind)
            _need_program_size(kind, *size)
            self._types[id(kind), size] = kind

    def _enter(self, module: ModuleOp) -> None:
        for key in _COUNTS:
            if key in module.attributes:
                count = settings.setting(module, key)
                need(count > 0 and count.bit_count() == 1, f"a power of two as its {key}")
        self._size = settings.setting(module, _COUNTS[0]), settings.setting(module, _COUNTS[1])
        self._functions = {}
        for function in module.ops:
            if isinstance(function, tt.FuncOp):
                self.current = function
                _check_structure(function)
                need(function.symbol not in self._functions, "a name that no other function has")
                self._functions[function.symbol] = function

    def _region(self, op: Operation, region: Region, visible: set[SSAValue]) -> None:
        if (entry := region.first_block) is None:
            return
        tree = dominator_tree(entry) if entry.next_block else {entry: list[Block]()}
        stack = [(entry, True)]
        while stack:
            block, entering = stack.pop()
            if entering:
                self._block(op, block, visible)
                stack += [(block, False), *((child, True) for child in tree[block])]
            else:
                visible.difference_update(_defined(block))
        if dead := [block for block in region.blocks if block not in tree]:
            # No path leads to these, so every value of the region dominates them.
            everything = {value for block in region.blocks for value in _defined(block)}
            visible |= everything
            for block in dead:
                self._block(op, block, visible)
            visible -= everything

    def _block(self, owner: Operation, block: Block, visible: set[SSAValue]) -> None:
        self.current = owner
        for argument in block.args:
            self._type(argument.type, False)
        visible.update(block.args)
        for op in block.ops:
            self.op(op, visible)
            visible.update(op.results)
        last = block.last_op
        if isinstance(owner, Op) and (last is None or isinstance(last, Op)):
            self.current = owner
            need(last and last.has_trait(IsTerminator), "a terminator at the end of each block")


def _defined(block: Block) -> list[SSAValue]:
    return [*block.args, *(result for op in block.ops for result in op.results)]


def _check_structure(op: Operation) -> None:
    """The numbers and kinds of operands, results, regions, successors and properties."""
    if op.has_trait(IsTerminator):
        need(op.next_op is None, "to be the last op of its block")
    for target in op.successors:
        region = op.parent_region()
        inside = region is not None and target.parent is region and target is not region.first_block
        need(inside, "targets in its own region, other than the first block")
    if not isinstance(op, IRDLOperation):
        return
    props = props_of(type(op)).values()
    for prop in props:
        need(prop.key in op.properties or prop.default is not prop.REQUIRED, f"'{prop.key}'")
    if isinstance(sizes := op.properties.get(SEGMENT_SIZES), DenseArrayBase):
        counts = cast(DenseArrayBase[IntegerType], sizes).get_values()
        fits = min(counts, default=0) >= 0 and sum(counts) == len(op.operands)
        need(fits, f"operandSegmentSizes that add up to {len(op.operands)}", list(counts))
    try:
        if op.regions and op.has_trait(IsolatedFromAbove):
            _without_traits(op)
        else:
            op.get_irdl_definition().verify(op)
    except VerifyException as error:
        raise Invalid(f"is malformed: {' '.join(str(error).split())}") from None
    for prop in props:
        stored = op.properties.get(prop.key)
        if isinstance(prop, EnumProp) and isinstance(stored, IntegerAttr):
            known = range(prop.first, prop.first + len(prop.keywords))
            number = stored.value.data
            need(number in known, f"'{prop.key}' from {known[0]} to {known[-1]}", number)
        elif isinstance(stored, DenseArrayBase):
            integers = isinstance(cast(DenseArrayBase, stored).elt_type, IntegerType)
            need(integers, f"integers in '{prop.key}'")


def _without_traits(op: IRDLOperation) -> None:
    """xDSL's check of isolation and symbols names no place. The walk makes those checks itself."""
    definition = copy(op.get_irdl_definition())
    definition.traits = OpTraits(tuple)
    definition.verify(op)
