"""From lane-level IR to the spirv dialect."""

from xdsl.dialects.builtin import ModuleOp

from .broadcasts import HideBroadcasts, check_broadcasts
from .control import check_phis
from .division import check_divisions
from .failures import Failures, RecordAsserts, failures_of, record_failure
from .lowering import LowerToSpirv
from .operands import HideOperands, check_operands
from .outlining import OutlinePrograms
from .predication import TieAddressesToMasks, check_predication
from .registers import pieces
from .reversals import HideReversals, check_reversals
from .vectorizer import HideVectors, check_vectors

__all__ = ["PIPELINE", "Failures", "check_igc_rules", "failures_of", "pieces", "record_failure"]

#: The stage's passes, in the order in which they run.
PASSES = PIPELINE = (
    RecordAsserts(),
    OutlinePrograms(),
    LowerToSpirv(),
    TieAddressesToMasks(),
    HideBroadcasts(),
    HideOperands(),
    HideReversals(),
    HideVectors(),
)


def check_igc_rules(module: ModuleOp) -> None:
    """Raises an InternalError for valid SPIR-V that IGC may miscompile: see docs/igc-faults.md."""
    check_predication(module)
    check_broadcasts(module)
    check_divisions(module)
    check_phis(module)
    check_operands(module)
    check_reversals(module)
    check_vectors(module)
