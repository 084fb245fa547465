"""The op by which an interpreted kernel reaches Python: for `print`, and for a debugger."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, var_operand_def

from .base import OPS, Op
from .traits import Effect


@irdl_op_definition
class CallbackOp(Op):
    """Hands its operands to `self.function`. Only the interpreter sees it, and no pass."""

    name = "interpreter.callback"
    EFFECT = Effect.OUTPUT
    values = var_operand_def()

    def __init__(self, function: Callable[..., None], values: Sequence[SSAValue]) -> None:
        self._init([values])
        self.function = function


del OPS[CallbackOp.name]  # a function has no text, so no file may hold one
