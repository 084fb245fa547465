"""Which ops may remain after each stage of the compiler."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from ..core.errors import InternalError, TritonError
from ..dialects.locations import error_at
from .manager import Pass

# A file may come from a later stage, so the earlier ones let `plan` and `xe` through.
_TILES = "arith. math. scf. tt. ttg. ttig. plan. xe. spirv.printf -tt.call"
_EXPANDED = f"""{_TILES} tile.regroup -tt.make_tensor_ -tt.advance -tt.descriptor_ -tt.cat
    -tt.atomic_poll -ttg.local_ -ttg.memdesc_ -ttig.2d_ -ttig.descriptor_ -ttig.upcast_mxfp"""
_LANES = """arith. math. scf. xe. spirv.printf tt.func tt.return tt.assert tt.get_ tt.ptr_to_int
    tt.bitcast tt.fp_to_fp tt.extern_elementwise tt.mulhiui tt.precise_ tt.approx_divf
    -xe.permute_xor -xe.print -xe.unpack_fp4 -xe.widen_e4m3"""
#: How the name of an op may start after each stage, and with a minus, how it may not.
_LEGAL = {
    "ttir": f"{_TILES} ub.poison llvm.intr.assume",
    "ttgir": _EXPANDED,
    "planned": _EXPANDED,
    "xe": _LANES,
    "spirv": "spirv. -spirv.printf",
}


@dataclass(frozen=True)
class VerifyStage(Pass):
    """Checks that only such ops remain as a stage of the compiler may leave."""

    name = "verify-stage"

    stage: str = "spirv"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.stage not in _LEGAL:
            raise TritonError(f"there is no stage {self.stage!r}; there are {', '.join(_LEGAL)}")
        starts = tuple(_LEGAL[self.stage].split())
        for inner in op.body.walk():
            is_legal = inner.name.startswith(starts) and not f"-{inner.name}".startswith(starts)
            if not (is_legal or isinstance(inner, ModuleOp)):
                raise error_at(inner, InternalError, f"{inner.name} remains after {self.stage}")
        if self.stage == "spirv":
            from .spirv import check_igc_rules

            check_igc_rules(op)


PASSES = (VerifyStage(),)
