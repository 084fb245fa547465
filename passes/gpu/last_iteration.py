"""Takes a branch that masks only the last page out of a loop.

    for start in range(0, length, 32):
        keys = load(p, mask=...) if start + 32 > length else load(p)

becomes a loop over the whole pages, which is one straight block, and then what is left.
"""

from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...dialects import arith, scf, tt
from ...dialects.base import effects_of
from ...dialects.builder import Builder
from ...dialects.traits import Effect
from ...dialects.types import i32, i64
from ..iter_args import carry
from ..manager import LayoutPass
from ..rewriting import is_inside, replace
from ..tile import Canonicalize, Cse, Licm
from ..tiles import feeds_a_dot, inherit_hints, inline_block

_MIRRORED = {"sgt": "slt", "sge": "sle", "slt": "sgt", "sle": "sge"}


def _turning_point(test: arith.CmpIOp, loop: scf.ForOp) -> tuple[int, SSAValue, bool] | None:
    """(reach, edge, answer): the test gives that answer as long as `iv + reach <= edge`."""
    if test.predicate not in _MIRRORED or loop.induction_var.type != i32:
        return None
    for index, edge, predicate in [
        (test.lhs, test.rhs, test.predicate),
        (test.rhs, test.lhs, _MIRRORED[test.predicate]),
    ]:
        adder = index.owner
        if isinstance(adder, arith.BINARY["addi"]) and adder.lhs is loop.induction_var:
            reach, step = arith.constant_int(adder.rhs), arith.constant_int(loop.step)
            # With a reach of at least a step, the start of the rest does not wrap.
            if reach and step and reach >= step > 0 and not is_inside(edge, loop):
                return reach + (predicate in ("sge", "slt")), edge, predicate[1] == "l"
    return None


def _split(loop: scf.ForOp, test: arith.CmpIOp, reach: int, edge: SSAValue, answer: bool) -> None:
    b, copies = Builder.before(loop), dict[SSAValue, SSAValue]()
    lower, upper, last = (b.resize(x, i64) for x in (loop.lower, loop.upper, edge))
    end = b.binary("maxsi", b.binary("minsi", b.sub(last, reach - 1), upper), lower)
    known, end = b.constant(answer, test.result.type), b.resize(end, i32)
    whole = b.insert(loop.clone(copies))
    whole.operands[1] = end
    copies[test.result].replace_all_uses_with(known)
    results = list(whole.results)
    b = Builder.before(scf.terminator(whole.body))
    (start,) = carry(whole, [loop.lower], lambda _, now: [b.add(now[0], loop.step)])
    loop.operands = (start, loop.upper, loop.step, *results)
    # Out of a loop that runs at most once, the driver would still hoist masks, and spill them.
    if edge is loop.upper and reach <= (arith.constant_int(loop.step) or 0) + 1:
        b, body = Builder.before(loop), loop.body.block
        once = partial(inline_block, body, [start, *results], b)
        replace(loop, b.branch(b.compare("slt", start, loop.upper), once, lambda: results))


def _hoist_from(branch: scf.IfOp) -> None:
    for op in [op for region in branch.regions for op in region.block.ops]:
        is_pure = isinstance(op, arith.ElementwiseOp | arith.ConstantOp | tt.RearrangeOp)
        if is_pure and not effects_of(op) and not any(is_inside(x, branch) for x in op.operands):
            op.detach()
            Builder.before(branch).insert(op)


def _merge_loads(branch: scf.IfOp) -> None:
    """If its sides differ only in that one has masks, the condition becomes part of those."""
    pairs = list(zip(*(scf.yielded(region) for region in branch.regions), strict=True))
    loads = [(x.owner, y.owner) for x, y in pairs]
    sides = [[op for op in region.block.ops if op.next_op] for region in branch.regions]
    if effects_of(branch) is not Effect.READ or list(zip(*sides, strict=False)) != loads:
        return
    merged: list[tuple[tt.LoadOp, bool]] = []
    for first, second in loads:
        if not isinstance(first, tt.LoadOp) or not isinstance(second, tt.LoadOp):
            return
        if first.pointer is not second.pointer or bool(first.mask) == bool(second.mask):
            return
        merged.append((first, True) if first.mask else (second, False))
    b, results = Builder.before(branch), list[SSAValue]()
    for load, is_first in merged:
        assert load.mask is not None
        unmasked = b.not_(branch.condition) if is_first else branch.condition
        made = tt.LoadOp(load.pointer, b.or_(load.mask, unmasked), load.other)
        results += b.insert(inherit_hints(made, load)).results
    replace(branch, results)


class SplitLastIteration(LayoutPass):
    """Splits a loop where a branch that loads a dot's operand turns to its other side."""

    name = "split-last-iteration"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        left: list[scf.IfOp] = []
        for loop in [inner for inner in op.walk() if isinstance(inner, scf.ForOp)]:
            is_innermost = not any(isinstance(x, scf.ForOp) for x in loop.body.walk())
            branches = [x for x in loop.body.ops if isinstance(x, scf.IfOp)] * is_innermost
            for test in (x.condition.owner for x in branches if any(map(feeds_a_dot, x.results))):
                if isinstance(test, arith.CmpIOp) and (point := _turning_point(test, loop)):
                    _split(loop, test, *point)
                    left += [x for x in branches if x.condition is test.result and x.results]
                    break
        if not left:
            return
        for branch in left:
            _hoist_from(branch)
        Cse().apply(ctx, op)
        for branch in left:
            _merge_loads(branch)
        for step in (Canonicalize(), Licm(), Cse()):
            step.apply(ctx, op)
