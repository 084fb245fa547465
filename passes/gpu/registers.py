"""Chooses between 128 registers for each thread, and 256 with half as many threads."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...core.errors import OutOfResources
from ...core.limits import MAX_LANE_ELEMENTS
from ...dialects import tt
from ...dialects.layouts import layout_of
from ...dialects.locations import error_at
from ...dialects.module import REGISTERS, lanes_of, set_setting, setting, target_of, warps_of
from ...dialects.types import bytes_of, is_tensor
from ..manager import LayoutPass
from .constraints import rematerializable_in

_SMALL, _LARGE = 128, 256


def _held(op: Operation, remat: set[SSAValue]) -> int:
    """The bytes of a lane's share of the op's operands."""
    tiles = {value: layout_of(value).length for value in op.operands if is_tensor(value)}
    if (longest := max(tiles.values(), default=0)) > MAX_LANE_ELEMENTS:
        message = (
            f"a lane would hold {longest} elements of a tile, and {MAX_LANE_ELEMENTS} is the most"
        )
        raise error_at(op, OutOfResources, message, "use smaller tiles, or more warps")
    return sum(length * bytes_of(tile) for tile, length in tiles.items() if tile not in remat)


class ChooseRegisters(LayoutPass):
    """Asks for 256 registers where one op's tiles would fill most of 128, unless the user chose."""

    name = "choose-registers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, lanes, remat = target_of(op), lanes_of(op), rematerializable_in(op)
        most = target.max_work_group // target.lanes // 2
        if setting(op, REGISTERS) == _LARGE and warps_of(op) > most:
            message = f"with 256 registers {target.name} runs at most {most} warps in a program"
            raise error_at(tt.kernel_of(op), OutOfResources, message)
        needed = max(_held(inner, remat) for inner in op.walk()) * lanes // target.register_bytes
        if not setting(op, REGISTERS) and needed > _SMALL // 2 and warps_of(op) <= most:
            set_setting(op, REGISTERS, _LARGE)
