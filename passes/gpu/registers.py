"""Chooses between 128 registers for each thread, and 256 with half as many threads."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...core.errors import OutOfResources
from ...core.limits import MAX_LANE_ELEMENTS
from ...dialects import tt
from ...dialects.layouts import layout_of
from ...dialects.locations import error_at
from ...dialects.module import REGISTERS, set_setting, setting, target_of, warps_of
from ...dialects.types import is_tensor
from ..manager import LayoutPass
from .liveness import LARGE_MODE, SMALL_BUDGET, peak_registers


def _check_share(op: Operation) -> None:
    longest = max((layout_of(v).length for v in op.operands if is_tensor(v)), default=0)
    if longest > MAX_LANE_ELEMENTS:
        message = (
            f"a lane would hold {longest} elements of a tile, and {MAX_LANE_ELEMENTS} is the most"
        )
        raise error_at(op, OutOfResources, message, "use smaller tiles, or more warps")


class ChooseRegisters(LayoutPass):
    """Asks for 256 registers where the live tiles would fill most of 128, unless the user chose."""

    name = "choose-registers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        most = target.max_large_warps
        if setting(op, REGISTERS) == LARGE_MODE and warps_of(op) > most:
            message = f"with 256 registers {target.name} runs at most {most} warps in a program"
            raise error_at(tt.kernel_of(op), OutOfResources, message)
        for inner in op.walk():
            _check_share(inner)
        if setting(op, REGISTERS) or warps_of(op) > most:
            return
        if peak_registers(op, lambda tile: layout_of(tile).length) > SMALL_BUDGET:
            set_setting(op, REGISTERS, LARGE_MODE)
