"""Distribution: from a program on tiles with layouts to the program of one lane."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from ....dialects import tt
from ....dialects.types import i64, is_pointer
from ...manager import LayoutPass
from ...rewriting import remove_dead
from . import blocks, dots, irregular, memory, reductions, scans, structure
from .lanes import Lanes

#: Each registers its ops with `lanes.lower`.
LOWERINGS = (structure, memory, blocks, dots, reductions, scans, irregular)


class Distribute(LayoutPass):
    """Turns each tile into the registers of one lane, and each op into what one lane does."""

    name = "distribute"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        func = tt.kernel_of(op)
        tiled = func.body.block
        block = Block(arg_types=tiled.arg_types)
        lanes = Lanes(func, block)
        b = lanes.b
        arguments = [b.value(tt.PtrToIntOp(a, i64)) if is_pointer(a) else a for a in block.args]
        b.insert(tt.ReturnOp(*lanes.run(tiled, arguments)))
        func.body.detach_block(tiled)
        func.body.add_block(block)
        remove_dead(func)
