"""From lane-level IR to the spirv dialect."""

from xdsl.passes import ModulePass

from .failures import RecordAsserts, failures_of
from .lowering import LowerToSpirv

__all__ = ["PIPELINE", "failures_of"]

#: The stage's passes, in the order in which they run.
PIPELINE: tuple[ModulePass, ...] = (RecordAsserts(), LowerToSpirv())
