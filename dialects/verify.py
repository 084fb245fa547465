"""Verifies IR, and names the place of the first error.

Each op's own rules are its `verify_`. This adds those that span ops: definitions dominate their
uses, calls fit their callees, and layouts fit the module's warps.
"""

import re
from collections.abc import Callable
from typing import cast

from xdsl.dialects.builtin import DenseArrayBase, IntegerType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator
from xdsl.utils.exceptions import VerifyException

from ..core.errors import CompilationError, Span
from . import input_only, tt
from . import module as settings
from .base import SEGMENT_SIZES, Op
from .constraints import VerificationError, need, need_types
from .dominance import immediate_dominators
from .encodings import lanes_and_warps
from .locations import error_at
from .properties import props_of
from .traits import check_type
from .types import PointerType, encoding_of, loaded_type

__all__ = ["verify"]

#: xDSL reports these at the module or the function. The walk finds the very op that is wrong.
_FOUND_BY_THE_WALK = re.compile("Operation using value defined out of|Redefinition of symbol")
_COUNTS = settings.THREADS_PER_WARP, settings.NUM_WARPS


def verify(root: Operation, place: Callable[[Operation], Span] | None = None) -> None:
    """Raises a CompilationError for the first error, at `place(op)` or at the op's location."""
    verifier = _Verifier()
    try:
        verifier.op(root, set())
    except VerificationError as error:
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
        self._verified: set[Operation] = set()  # functions, before any call of them
        self._size = 0, 0
        self._types: dict[tuple[int, tuple[int, int]], Attribute] = {}  # those that passed

    def op(self, op: Operation, visible: set[SSAValue]) -> None:
        self.current = op
        for number, operand in enumerate(op.operands):
            if operand not in visible:
                name = f"%{operand.name_hint}" if operand.name_hint else f"its operand {number}"
                raise VerificationError(
                    f"uses {name} where its definition does not dominate the use"
                )
        if op not in self._verified:
            _verify_alone(op)
        for value in op.results:
            self._type(value.type, op.name.startswith("tt"))
        if isinstance(op, tt.CallOp):
            if (callee := self._functions.get(op.symbol)) is None:
                raise VerificationError(f"needs a function @{op.symbol} in its module")
            need_types(op.arguments, callee.function_type.inputs, "arguments")
            need_types(op.results, callee.function_type.outputs, "results")
        if op.regions:
            outer = self._functions, self._size
            if isinstance(op, ModuleOp):
                self._enter(op)
            elif isinstance(op, input_only.PartitionsOp) or settings.NUM_WARPS in op.attributes:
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
                _verify_alone(function)
                self._verified.add(function)
                need(function.symbol not in self._functions, "a name that no other function has")
                self._functions[function.symbol] = function

    def _region(self, op: Operation, region: Region, visible: set[SSAValue]) -> None:
        if (entry := region.first_block) is None:
            return
        tree = {entry: list[Block]()}  # the blocks that each dominates immediately
        for block, dominator in list(immediate_dominators(entry).items())[:0:-1]:
            tree.setdefault(block, [])
            tree.setdefault(dominator, []).append(block)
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


def _verify_alone(op: Operation) -> None:
    """The op's `verify_`, after checks of what that takes for granted."""
    for target in op.successors:
        region = op.parent_region()
        inside = region is not None and target.parent is region and target is not region.first_block
        need(inside, "targets in its own region, other than the first block")
    for prop in props_of(type(op)).values():
        need(prop.key in op.properties or prop.default is not prop.REQUIRED, f"'{prop.key}'")
    if isinstance(sizes := op.properties.get(SEGMENT_SIZES), DenseArrayBase):
        counts = cast(DenseArrayBase[IntegerType], sizes).get_values()
        fits = min(counts, default=0) >= 0 and sum(counts) == len(op.operands)
        need(fits, f"operandSegmentSizes that add up to {len(op.operands)}", list(counts))
    try:
        op.verify_()
    except VerificationError:
        raise
    except VerifyException as error:
        text = " ".join(str(error).split())
        if text.startswith(subject := f"'{op.name}' "):
            raise VerificationError(text.removeprefix(subject)) from None
        if not _FOUND_BY_THE_WALK.match(text):
            raise VerificationError(f"is malformed: {text}") from None
