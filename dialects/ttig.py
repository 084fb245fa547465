"""Intel's `ttig` dialect."""

from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def

from .base import Effect, bool_prop
from .tt import CachedOp


@irdl_op_definition
class PrefetchOp(CachedOp):
    """A hint that a load through these pointers will follow. It changes no result."""

    name = "ttig.prefetch"
    EFFECT: ClassVar[Effect] = Effect.OUTPUT
    pointer = operand_def()
    mask = opt_operand_def()
    volatile = bool_prop("isVolatile", False)

    def __init__(self, pointer: SSAValue, mask: SSAValue | None = None) -> None:
        self._init([pointer, mask])
