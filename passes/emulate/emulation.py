"""The pass that swaps each hardware operation for software."""

import math

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...core.errors import OutOfResources
from ...dialects import tt, xe
from ...dialects.builder import Builder
from ...dialects.locations import error_at
from ...dialects.module import EMULATED, SHARED, set_setting, setting, target_of
from ...dialects.types import i32
from ..manager import Pass
from ..rewriting import replace
from .accesses import emulate_access
from .blocks import emulate_block
from .dpas import emulate_dpas
from .library import Library

_IDENTITIES = {"maxnumf": -math.inf, "minnumf": math.inf}


def _skipping_nans(op: xe.WarpReduceOp, b: Builder) -> SSAValue:
    """A GPU's minimum and maximum over lanes pass over a NaN. The CPU device's may give it."""

    def across(kind: str, value: SSAValue) -> SSAValue:
        return b.value(xe.WarpReduceOp(kind, value, op.cluster))

    is_number = b.compare("ord", op.source, op.source)
    extreme = across(op.kind, b.select(is_number, op.source, _IDENTITIES[op.kind]))
    any_number = b.compare("ne", across("maxui", b.resize(is_number, i32, False)), 0)
    return b.select(any_number, extreme, math.nan)


class Emulate(Pass):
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
                case xe.PrefetchOp():
                    replace(inner)  # it does nothing, and is as dear to build as a load
                case xe.BlockOp():
                    replace(inner, emulate_block(inner, Builder.before(inner), library))
                case xe.LoadOp() | xe.StoreOp() if inner.base.type != xe.PRIVATE:
                    replace(inner, emulate_access(inner, Builder.before(inner), library))
                case xe.WarpReduceOp() if inner.kind in _IDENTITIES:
                    replace(inner, [_skipping_nans(inner, Builder.before(inner))])
                case _:
                    pass
        library.failures.finish()
