"""Lane-level rewrites that both back ends want: number formats, math, atomics, output."""

from xdsl.passes import ModulePass

from .passes import CheckTypes, LowerAtomics, LowerConversions, LowerMath, LowerPrints, MakePortable

#: The stage's passes, in the order in which they run.
PIPELINE: tuple[ModulePass, ...] = (
    CheckTypes(),
    LowerPrints(),
    LowerAtomics(),
    LowerMath(),
    LowerConversions(),
)
#: For emulation, after the stage.
PORTABLE: tuple[ModulePass, ...] = (MakePortable(),)
