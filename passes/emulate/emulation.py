"""The pass that swaps each hardware operation for software."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...core.errors import OutOfResources
from ...dialects import tt, xe
from ...dialects.builder import Builder
from ...dialects.locations import error_at
from ...dialects.module import EMULATED, SHARED, set_setting, setting, target_of
from ..rewriting import replace
from .accesses import emulate_access
from .blocks import emulate_block, emulate_warp_access
from .dpas import emulate_dpas
from .library import Library


@dataclass(frozen=True)
class Emulate(ModulePass):
    """Replaces DPAS and block IO by functions that also check the hardware's rules."""

    name = "emulate"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernel, target = tt.kernel_of(op), target_of(op)
        if (shared := setting(op, SHARED)) > target.local_memory:
            message = (
                f"the kernel needs {shared} bytes of local memory, "
                f"but {target.name} has {target.local_memory}"
            )
            raise error_at(kernel, OutOfResources, message)
        set_setting(op, EMULATED, 1)
        library = Library(op)
        for inner in list(kernel.walk()):
            match inner:
                case xe.DpasOp():
                    replace(inner, emulate_dpas(inner, Builder.before(inner), library))
                case xe.BlockOp():
                    replace(inner, emulate_block(inner, Builder.before(inner), library))
                case xe.WarpLoadOp() | xe.WarpStoreOp():
                    replace(inner, emulate_warp_access(inner, Builder.before(inner), library))
                case xe.LoadOp() | xe.StoreOp() if inner.base.type != xe.PRIVATE:
                    replace(inner, emulate_access(inner, Builder.before(inner), library))
                case _:
                    pass
        library.failures.finish()
