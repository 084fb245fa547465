"""From lane-level IR to the spirv dialect."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from .failures import RecordAsserts, failures_of
from .lowering import LowerToSpirv
from .predication import TieAddressesToMasks, check_predication
from .vectorizer import HideVectors, check_vectors

__all__ = ["PIPELINE", "check_igc_rules", "failures_of"]

#: The stage's passes, in the order in which they run.
PIPELINE: tuple[ModulePass, ...] = (
    RecordAsserts(),
    LowerToSpirv(),
    TieAddressesToMasks(),
    HideVectors(),
)


def check_igc_rules(module: ModuleOp) -> None:
    """Raises an InternalError for valid SPIR-V that IGC may miscompile: see docs/igc-faults.md."""
    check_predication(module)
    check_vectors(module)
