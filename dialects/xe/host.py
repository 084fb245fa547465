"""What only code for the CPU does."""

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, result_def

from ..base import Op
from ..constraints import need, need_type
from ..properties import str_prop
from ..traits import Effect
from ..types import element_of, i32, i64, length_of


@irdl_op_definition
class FunctionAddressOp(Op):
    """Of a function of the module, which the host can then call as it would one of C."""

    name = "xe.function_address"
    result = result_def(i64)
    symbol = str_prop()

    def __init__(self, symbol: str) -> None:
        self._init((), [i64], symbol=symbol)


@irdl_op_definition
class CallAddressOp(Op):
    """Calls a function of C that takes one i64 or nothing, and gives an i32 or nothing."""

    name = "xe.call_address"
    EFFECT = ~Effect.NONE
    address = operand_def(i64)
    argument = operand_def(i64)
    result = result_def(i32)

    def __init__(self, address: SSAValue, argument: SSAValue) -> None:
        self._init([address, argument], [i32])


@irdl_op_definition
class SwapMxcsrOp(Op):
    """Sets x86's control of rounding and subnormals for this thread, and gives the old value."""

    name = "xe.swap_mxcsr"
    EFFECT = ~Effect.NONE
    value = operand_def(i32)
    result = result_def(i32)

    def __init__(self, value: SSAValue) -> None:
        self._init([value], [i32])


class MaskedAccessOp(Op):
    """Touches only those of some consecutive words whose entry in `mask` is negative."""

    address = operand_def(i64)
    mask = operand_def()

    def verify_(self) -> None:
        is_register = element_of(self.mask) == i32 and length_of(self.mask) in (4, 8)
        need(is_register, "a mask of 4 or 8 i32", self.mask)
        need_type((*self.operands, *self.results)[2], self.mask, "words")


@irdl_op_definition
class MaskedLoadOp(MaskedAccessOp):
    """The other words are zero."""

    name = "xe.masked_load"
    EFFECT = Effect.READ
    result = result_def()

    def __init__(self, address: SSAValue, mask: SSAValue) -> None:
        self._init([address, mask], [mask.type])


@irdl_op_definition
class MaskedStoreOp(MaskedAccessOp):
    name = "xe.masked_store"
    EFFECT = Effect.WRITE
    words = operand_def()

    def __init__(self, address: SSAValue, mask: SSAValue, words: SSAValue) -> None:
        self._init([address, mask, words])
