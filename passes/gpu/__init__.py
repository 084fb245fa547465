"""From tiles to the lanes of an Xe GPU."""

from ..tile import Cse, Licm
from .barriers import AllocateLocalMemory, OrderAccesses
from .branched_operands import MoveDotsIntoBranches
from .coalesce import Coalesce
from .decide import DecideAtLaunch
from .distribute import Distribute
from .divisions import SimplifyDivisions
from .full_tiles import VersionFullTiles
from .last_iteration import SplitLastIteration
from .packed_loads import LoadPackedOnce
from .plan_accesses import PlanAccesses
from .prefetch import Prefetch
from .propagate import PropagateLayouts
from .registers import ChooseRegisters
from .reloads import ReloadOperands
from .running_sums import DeferSums
from .scaled_extremes import ScaleAfterReducing
from .select_dpas import SelectDpas
from .sink import SinkLocalLoads
from .strides import AlignStrides
from .transposes import LoadTransposed
from .warps import ChooseWarps
from .wide_offsets import WidenOffsets

#: IR that states layouts keeps them.
LAYOUTS = (
    SimplifyDivisions(),
    SplitLastIteration(),
    LoadPackedOnce(),
    ChooseWarps(),
    DeferSums(),
    LoadTransposed(),
    Coalesce(keep_stated=True),
    SelectDpas(keep_stated=True),
    PropagateLayouts(keep_stated=True),
)
PLANNING = (
    ChooseRegisters(),
    ReloadOperands(),
    VersionFullTiles(),
    OrderAccesses(),
    AlignStrides(),
    PlanAccesses(),
    ScaleAfterReducing(),
    DecideAtLaunch(),
    MoveDotsIntoBranches(),
    Licm(),
    Cse(),
    Prefetch(),
    WidenOffsets(),
)
DISTRIBUTION = (Distribute(), SinkLocalLoads(), AllocateLocalMemory())
PASSES = (*LAYOUTS, *PLANNING, *DISTRIBUTION)
