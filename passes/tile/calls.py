"""Inlines the calls that IR from a file may have."""

from xdsl.context import Context
from xdsl.dialects.builtin import CallSiteLoc, ModuleOp

from ...core.errors import UnsupportedError
from ...core.limits import MAX_CALL_DEPTH, MAX_INLINED_OPS
from ...dialects import tt
from ...dialects.builder import Builder
from ...dialects.locations import error_at
from ..manager import TilePass
from ..rewriting import replace
from ..tiles import inline_block
from .branches import structure


def _calls_in(func: tt.FuncOp) -> list[tt.CallOp]:
    return [op for op in func.walk() if isinstance(op, tt.CallOp)]


class _Inliner:
    def __init__(self, functions: list[tt.FuncOp]) -> None:
        self._functions = {func.symbol: func for func in functions if func.body.blocks}
        #: Each function that is reached, after those that it calls, and its ops once it has them.
        self.sizes: dict[tt.FuncOp, int] = {}

    def measure(self, func: tt.FuncOp, callers: tuple[tt.FuncOp, ...] = ()) -> int:
        if func in self.sizes:
            return self.sizes[func]
        size = sum(1 for _ in func.walk()) if callers else 0
        for call in _calls_in(func):
            if (callee := self._functions.get(call.symbol)) is None:
                raise error_at(call, UnsupportedError, f"{call.symbol} has no body in this module")
            if callee in (*callers, func):
                raise error_at(call, UnsupportedError, f"{call.symbol} calls itself")
            if len(callers) >= MAX_CALL_DEPTH:
                raise error_at(
                    call, UnsupportedError, f"calls nest more than {MAX_CALL_DEPTH} deep"
                )
            size += self.measure(callee, (*callers, func))
            if size > MAX_INLINED_OPS:
                raise error_at(call, UnsupportedError, f"calls bring in over {MAX_INLINED_OPS} ops")
        self.sizes[func] = size
        return size

    def inline(self, call: tt.CallOp) -> None:
        body = self._functions[call.symbol].body.clone()
        for op in body.walk():
            op.location = CallSiteLoc(op.location, call.location)
        replace(call, inline_block(body.block, call.operands, Builder.before(call)))
        body.erase()


class Inline(TilePass):
    """Leaves only the kernels, each as one block with its callees and its branches nested in it."""

    name = "inline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = [func for func in op.ops if isinstance(func, tt.FuncOp)]
        inliner = _Inliner(functions)
        for func in functions:
            if func.visibility == "public":
                inliner.measure(func)
        for func in inliner.sizes:
            structure(func)
            for call in _calls_in(func):
                inliner.inline(call)
        for func in functions:
            if func.visibility != "public":
                op.body.block.erase_op(func)
