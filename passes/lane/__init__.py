"""Lane-level rewrites that both back ends want: number formats, math, atomics, output."""

from .passes import CheckTypes, LowerAtomics, LowerConversions, LowerMath, LowerPrints, MakePortable

#: The stage's passes, in the order in which they run.
PIPELINE = (
    CheckTypes(),
    LowerPrints(),
    LowerAtomics(),
    LowerMath(),
    LowerConversions(),
)
#: For emulation, after the stage.
PORTABLE = (MakePortable(),)
PASSES = (*PIPELINE, *PORTABLE)
