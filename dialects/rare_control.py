"""Control flow that only IR from a file holds: switches, inline regions and groups of warps."""

from itertools import accumulate, pairwise
from typing import ClassVar

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    region_def,
    successor_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
    var_successor_def,
)
from xdsl.traits import IsolatedFromAbove, IsTerminator

from .arith import LiteralAttr
from .base import SEGMENTS, Effect, Op, family, flag_prop, ints_prop
from .cf import Jump
from .rare import ReadOnlyOp
from .types import length_of


class ControlOp(Op):
    """`legalize` rewrites it to the control flow that the other passes know."""

    EFFECT: ClassVar[Effect] = Effect.ORDER


@irdl_op_definition
class SwitchOp(ControlOp):
    name = "cf.switch"
    flag = operand_def()
    default_arguments = var_operand_def()
    case_arguments = var_operand_def()
    default_block = successor_def()
    case_blocks = var_successor_def()
    case_values = opt_prop_def(LiteralAttr)
    counts = ints_prop("case_operand_segments")
    irdl_options = SEGMENTS
    traits = traits_def(IsTerminator())

    @property
    def cases(self) -> tuple[int, ...]:
        """The bits of each case's number."""
        if self.case_values is None:
            return ()
        bits, kind = self.case_values.data.bits, self.case_values.data.type
        return bits * (length_of(kind) // len(bits))

    @property
    def jumps(self) -> list[Jump]:
        """The default's first."""
        ends = pairwise(accumulate(self.counts, initial=0))
        groups = [self.default_arguments, *(self.case_arguments[a:b] for a, b in ends)]
        return list(zip(self.successors, groups, strict=True))


@irdl_op_definition
class UnreachableOp(ControlOp):
    name = "ub.unreachable"
    traits = traits_def(IsTerminator())


@irdl_op_definition
class ExecuteRegionOp(ControlOp):
    """Runs its region once. The region may have several blocks."""

    name = "scf.execute_region"
    outputs = var_result_def()
    body = region_def()
    no_inline = flag_prop()


@irdl_op_definition
class IndexSwitchOp(ControlOp):
    name = "scf.index_switch"
    flag = operand_def()
    outputs = var_result_def()
    default = region_def("single_block")
    bodies = var_region_def("single_block")
    cases = ints_prop()


@irdl_op_definition
class WarpSpecializeOp(ReadOnlyOp):
    """Runs `default` on the program's warps, and the partitions in `holder` on further ones."""

    name = "ttg.warp_specialize"
    captures = var_operand_def()  # later releases give them to the partitions' op instead
    outputs = var_result_def()
    default = region_def()
    holder = region_def("single_block")
    warps = ints_prop("partitionNumWarps")


@irdl_op_definition
class PartitionsOp(ReadOnlyOp):
    name = "ttg.warp_specialize.partitions"
    captures = var_operand_def()
    bodies = var_region_def()
    traits = traits_def(IsTerminator(), IsolatedFromAbove())


@irdl_op_definition
class MaskOp(ReadOnlyOp):
    name = "ttg.mask"
    condition = operand_def()
    outputs = var_result_def()
    body = region_def("single_block")


class RegionEndOp(ReadOnlyOp):
    values = var_operand_def()
    traits = traits_def(IsTerminator())


ENDS = family(RegionEndOp, "ttg", "warp_yield warp_return mask.return")
