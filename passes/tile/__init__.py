"""Rewrites of tiles that both back ends want."""

from .blocks import LowerBlocks
from .calls import Inline
from .canonicalize import Canonicalize, fold_masks
from .dots import LegalizeDots, engine_of
from .expand import Expand
from .fp8_bias import DeferFp8Bias
from .induction import CarryOffsets
from .local import PromoteBuffers
from .redundancy import Cse, Dce, Licm

__all__ = ["CLEAN_UP", "PIPELINE", "Canonicalize", "Cse", "Dce", "Licm", "engine_of", "fold_masks"]

#: These come first, and need no target.
CLEAN_UP = (Inline(), Canonicalize(), Licm(), Cse())
#: The stage's passes, in the order in which they run.
PIPELINE = (
    PromoteBuffers(),
    LowerBlocks(),
    Expand(),
    Canonicalize(),
    CarryOffsets(),
    LegalizeDots(),
    DeferFp8Bias(),
    Canonicalize(),
    Licm(),
    Cse(),
)
PASSES = (*CLEAN_UP, *PIPELINE, Dce())
