"""Rewrites switches, inline regions and `ub.unreachable` to branches and `scf.if`."""

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Block, Operation, Region, SSAValue

from ..core.errors import UnsupportedError
from ..dialects import cf, scf, tt
from ..dialects.builder import Builder
from ..dialects.input_only import SwitchOp, UnreachableOp
from ..dialects.locations import error_at
from ..dialects.scf import ExecuteRegionOp, IndexSwitchOp
from .rewriting import replace
from .tile.branches import structure

Cases = Sequence[tuple[int, cf.Jump]]  # by the bits of their numbers


def lower_switches(root: Operation) -> None:
    for op in list(root.walk(region_first=True)):
        match op:
            case SwitchOp():
                default, *jumps = op.jumps
                cases = list(zip(op.cases, jumps, strict=True))
                _dispatch(op.flag, cases, default, Builder.before(op))
                replace(op)
            case UnreachableOp():
                _leave(op)
            case IndexSwitchOp():
                _inline(_as_region(op))
            case ExecuteRegionOp():
                _inline(op)
            case _:
                pass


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
    *ops, end = op.body.block.ops
    b = Builder.before(op)
    for moved in ops:
        b.insert(op.body.block.detach_op(moved))
    replace(op, list(end.operands))
