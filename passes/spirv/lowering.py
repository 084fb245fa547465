"""The pass that turns each function of lane-level IR into one of the spirv dialect."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from ...dialects import tt
from ..manager import Pass
from . import warps as warps  # it registers its lowerings, and those of the files it imports
from .control import lower_function


class LowerToSpirv(Pass):
    """Cuts vectors into SPIR-V's, and writes each live register's instruction once."""

    name = "lower-to-spirv"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = op.body.block
        for function in list(block.ops):
            if isinstance(function, tt.FuncOp):
                block.insert_op_before(lower_function(function), function)
                block.detach_op(function)
