"""From lane-level IR to the spirv dialect."""

from xdsl.passes import ModulePass

from .failures import RecordAsserts, failures_of
from .lowering import LowerToSpirv
from .vectorizer import HideVectors, check_vectors

__all__ = ["PIPELINE", "check_vectors", "failures_of"]

#: The stage's passes, in the order in which they run.
PIPELINE: tuple[ModulePass, ...] = (RecordAsserts(), LowerToSpirv(), HideVectors())
