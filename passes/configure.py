"""Writes the target and the options into a module, where every later pass finds them."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr

from ..core.errors import OutOfResources
from ..core.targets import find_target
from ..dialects import module
from ..dialects.locations import error_at
from ..dialects.module import set_setting, setting
from .manager import Pass


@dataclass(frozen=True)
class Configure(Pass):
    """Names the target and the options. A module that states its warps and lanes keeps them."""

    name = "configure"
    requires = ("adopt-program-size",)
    target: str = "pvc"
    num_warps: int = 4
    num_stages: int = 2
    registers: int = 0
    fp_fusion: bool = True
    threads_per_warp: int = 0  # the target's own
    choose_warps: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = find_target(self.target)
        op.attributes[module.TARGET] = StringAttr(target.spec)
        warps = setting(op, module.NUM_WARPS, self.num_warps) if target.is_gpu else 1
        asked = self.threads_per_warp or target.lanes
        lanes = setting(op, module.THREADS_PER_WARP, asked) if target.is_gpu else 1
        if warps * lanes > target.max_work_group:
            most = target.max_work_group // lanes
            message = f"num_warps is {warps}, but {target.name} runs at most {most} in a program"
            raise error_at(op.body.block.first_op or op, OutOfResources, message)
        if self.choose_warps and target.is_gpu and not setting(op, module.NUM_WARPS):
            set_setting(op, module.CHOOSE_WARPS, 1)
        set_setting(op, module.NUM_WARPS, warps)
        set_setting(op, module.THREADS_PER_WARP, lanes)
        set_setting(op, module.NUM_STAGES, self.num_stages)
        if self.registers:
            set_setting(op, module.REGISTERS, self.registers)
        if not self.fp_fusion:
            set_setting(op, module.NO_FP_FUSION, 1)


PASSES = (Configure(),)
