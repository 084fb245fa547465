"""Rewrites switches, inline regions and `ub.unreachable` to branches and `scf.if`."""

from collections.abc import Sequence
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from ..core.errors import UnsupportedError
from ..dialects import cf, scf, tt
from ..dialects.builder import Builder
from ..dialects.input_only import SwitchOp, UnreachableOp
from ..dialects.locations import error_at
from ..dialects.scf import ExecuteRegionOp, IndexSwitchOp
from .manager import Pass
from .rewriting import replace
from .tile.branches import structure
from .tiles import inline_block

Cases = Sequence[tuple[int, cf.Jump]]  # by the bits of their numbers


class LowerSwitches(Pass):
    """Turns switches and inline regions into branches and `scf.if`."""

    name = "lower-switches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in list(op.walk(region_first=True)):
            match inner:
                case SwitchOp():
                    default, *jumps = inner.jumps
                    cases = list(zip(inner.cases, jumps, strict=True))
                    _dispatch(inner.flag, cases, default, Builder.before(inner))
                    replace(inner)
                case UnreachableOp():
                    _leave(inner)
                case IndexSwitchOp():
                    _inline(_as_region(inner))
                case ExecuteRegionOp():
                    _inline(inner)
                case _:
                    pass


PASSES = (LowerSwitches(),)


def _dispatch(flag: SSAValue, cases: Cases, default: cf.Jump, b: Builder) -> None:
    """Ends the block with a binary search, so that many cases do not nest deeply."""
    if not cases:
        b.insert(cf.BranchOp(default))
    elif len(cases) == 1:
        ((bits, jump),) = cases
        b.insert(
            cf.CondBranchOp(b.compare("eq", flag, b.from_bits(bits, flag.type)), jump, default)
        )
    else:
        cases, middle = sorted(cases, key=lambda case: case[0]), len(cases) // 2
        is_low = b.compare("ult", flag, b.from_bits(cases[middle][0], flag.type))
        low, high = Block(), Block()
        cast(Region, b.block.parent).add_block([low, high])
        b.insert(cf.CondBranchOp(is_low, (low, ()), (high, ())))
        for block, half in ((low, cases[:middle]), (high, cases[middle:])):
            with b.inside(block):
                _dispatch(flag, half, default, b)


def _leave(op: UnreachableOp) -> None:
    """Nothing runs this, so it may end its region in the usual way, with any values."""
    around, b = cast(Operation, op.parent_op()), Builder.before(op)
    if isinstance(around, tt.FuncOp):
        b.insert(tt.ReturnOp(*(b.value(cf.PoisonOp(t)) for t in around.function_type.outputs)))
    elif isinstance(around, ExecuteRegionOp):
        b.insert(scf.YieldOp(*(b.value(cf.PoisonOp(t)) for t in around.result_types)))
    else:
        raise error_at(op, UnsupportedError, f"{op.name} cannot end a block of {around.name}")
    replace(op)


def _as_region(op: IndexSwitchOp) -> ExecuteRegionOp:
    default, *blocks = [region.detach_block(region.block) for region in op.regions]
    body, b = Region([entry := Block(), default, *blocks]), Builder.before(op)
    cases = [(n % (1 << 64), (block, ())) for n, block in zip(op.cases, blocks, strict=True)]
    with b.inside(entry):
        _dispatch(op.flag, cases, (default, ()), b)
    inline = b.insert(ExecuteRegionOp.create(result_types=op.result_types, regions=[body]))
    replace(op, inline.results)
    return inline


def _inline(op: ExecuteRegionOp) -> None:
    structure(op)
    replace(op, inline_block(op.body.block, (), Builder.before(op)))
