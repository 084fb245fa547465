"""Control flow that only IR from a file holds: switches, masked regions and groups of warps."""

from itertools import accumulate, pairwise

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
from xdsl.traits import HasParent, IsolatedFromAbove, IsTerminator

from ..arith import LiteralAttr
from ..base import SEGMENTS, Op, ReturnLikeOp, family
from ..cf import Jump
from ..constraints import INTEGER, kind_of, need, need_end, need_type, need_types
from ..properties import ints_prop
from ..traits import Effect
from ..types import element_of, length_of, shape_of
from .compute import UnsupportedOp


@irdl_op_definition
class SwitchOp(Op):
    name = "cf.switch"
    EFFECT = Effect.ORDER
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

    def verify_(self) -> None:
        need(
            kind_of(self.flag) == INTEGER and not shape_of(self.flag),
            "an integer to switch on",
            self.flag,
        )
        if self.case_values is not None:
            need_type(element_of(self.case_values.data.type), self.flag, "cases' type")
        whole = min(self.counts, default=0) >= 0 and sum(self.counts) == len(self.case_arguments)
        need(
            whole and len(self.counts) == len(self.case_blocks),
            "a count of arguments for each case",
        )
        distinct = len(set(self.cases)) == len(self.cases) == len(self.case_blocks)
        need(distinct, "a different number for each case")
        for target, arguments in self.jumps:
            need_types(arguments, target.args, "target's arguments")


@irdl_op_definition
class UnreachableOp(Op):
    name = "ub.unreachable"
    EFFECT = Effect.ORDER
    SYNTAX = "{}"
    traits = traits_def(IsTerminator())


@irdl_op_definition
class WarpSpecializeOp(UnsupportedOp):
    """Runs `default` on the program's warps, and the partitions in `holder` on further ones."""

    name = "ttg.warp_specialize"
    captures = var_operand_def()  # later releases give them to the partitions' op instead
    outputs = var_result_def()
    default = region_def()
    holder = region_def("single_block")
    warps = ints_prop("partitionNumWarps")

    def verify_(self) -> None:
        holder = need_end(self.holder, PartitionsOp)
        need(holder.prev_op is None, f"nothing but {holder.name} in its second region")
        fits = len(self.warps) == len(holder.regions) and all(n > 0 for n in self.warps)
        need(fits, "a positive number of warps for each partition", list(self.warps))
        captures = [*self.captures, *holder.operands]
        for region, wanted in [(self.default, []), *((body, captures) for body in holder.regions)]:
            need(region.blocks, "a block in each region")
            need_types(region.blocks[0].args, wanted, "region's arguments")


@irdl_op_definition
class PartitionsOp(UnsupportedOp):
    name = "ttg.warp_specialize.partitions"
    captures = var_operand_def()
    bodies = var_region_def()
    traits = traits_def(IsTerminator(), IsolatedFromAbove(), HasParent(WarpSpecializeOp))


@irdl_op_definition
class MaskOp(UnsupportedOp):
    name = "ttg.mask"
    condition = operand_def()
    outputs = var_result_def()
    body = region_def("single_block")

    def verify_(self) -> None:
        need(self.body.blocks, "a block")
        need_types(self.body.blocks[0].args, [], "block's arguments")


class RegionEndOp(UnsupportedOp, ReturnLikeOp):
    SYNTAX = "` $values`{}` : @values`"

    values = var_operand_def()
    traits = traits_def(IsTerminator())

    def verify_(self) -> None:
        if (around := self.parent_op()) is not None:
            need_types(self.values, around.results, "operands")


family(RegionEndOp, "ttg", "warp_yield", traits=traits_def(HasParent(WarpSpecializeOp)))
family(RegionEndOp, "ttg", "warp_return", traits=traits_def(HasParent(PartitionsOp)))
family(RegionEndOp, "ttg", "mask.return", traits=traits_def(HasParent(MaskOp)))
