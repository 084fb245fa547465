"""Chooses between 128 registers for each thread, and 256 with half as many threads."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...core.errors import OutOfResources
from ...dialects import tt
from ...dialects.layouts import layout_of
from ...dialects.locations import error_at
from ...dialects.module import REGISTERS, lanes_of, set_setting, setting, target_of, warps_of
from ...dialects.types import bytes_of, is_tensor
from .ties import formulas_in

_SMALL, _LARGE = 128, 256


@dataclass(frozen=True)
class ChooseRegisters(ModulePass):
    """Asks for 256 registers where one op's tiles would fill most of 128, unless the user chose."""

    name = "choose-registers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, lanes, formulas = target_of(op), lanes_of(op), formulas_in(op)
        most = target.max_work_group // target.lanes // 2
        if setting(op, REGISTERS) == _LARGE and warps_of(op) > most:
            message = f"with 256 registers {target.name} runs at most {most} warps in a program"
            raise error_at(tt.kernel_of(op), OutOfResources, message)
        held = (
            sum(
                layout_of(value).length * bytes_of(value)
                for value in {*inner.operands}
                if is_tensor(value) and value not in formulas
            )
            for inner in op.walk()
        )
        needed = max(held) * lanes // target.register_bytes
        if not setting(op, REGISTERS) and needed > _SMALL // 2 and warps_of(op) <= most:
            set_setting(op, REGISTERS, _LARGE)
