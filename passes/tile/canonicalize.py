"""Simplifications that are always worth making."""

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import arith, scf, tt, ttg
from ...dialects.arith import constant_bits, constant_int
from ...dialects.builder import Builder
from ...dialects.scf import CarriedValue
from ...dialects.types import (
    bits_of,
    element_of,
    encoding_of,
    is_float,
    is_integer,
    is_pointer,
    is_tensor,
    shape_of,
    with_shape,
)
from ...interpreter.elementwise import function_of
from ...interpreter.values import from_bits, is_held, unsigned
from ..iter_args import control_flow, drop, operand_at
from ..manager import TilePass
from ..rewriting import Replacement, Rules, is_inside
from ..tiles import copied, filled, inherit_hints, inline_block, is_uniform, scalar_of
from .redundancy import remove_unneeded

HINTS = ("tt.divisibility", "tt.contiguity", "tt.constancy")


class _CarefulRules(Rules):
    """Leaves alone the arithmetic on types that only files have, and any op with a hint.

    Even `x + 0` may be there to say something about `x`.
    """

    def _rewrite(self, op: Operation, block: Block) -> bool:
        hinted = any(hint in op.attributes for hint in HINTS)
        if hinted and any(constant_bits(operand) is None for operand in op.operands):
            return False
        if isinstance(op, arith.ElementwiseOp) and not all(map(is_held, (*op.operands, op.result))):
            return False
        return super()._rewrite(op, block)


simplify = _CarefulRules()

# ---- Elementwise ops ----


@simplify.rule
def fold(op: arith.ElementwiseOp, b: Builder) -> Replacement:
    """An op on constants is what the interpreter makes of it."""
    constants = [x.owner for x in op.operands if isinstance(x.owner, arith.ConstantOp)]
    if len(constants) < len(op.operands) or not op.FOLDABLE:
        return None
    with np.errstate(all="ignore"):
        result = function_of(op)(*[from_bits(c.bits, c.result) for c in constants])
    return b.from_bits(unsigned(result).ravel().tolist(), op.result.type)


@simplify.rule
def compute_once(op: arith.ElementwiseOp, b: Builder) -> Replacement:
    """f(splat(x), splat(y)) is splat(f(x, y)), and likewise for broadcasts from one shape."""
    if not is_tensor(op.result):
        return None
    varying = [x.owner for x in op.operands if not is_uniform(x)]
    if not varying:
        scalars = [scalar_of(x, b) for x in op.operands]
        return filled(copied(op, scalars, [element_of(op.result)], b).result, op.result.type, b)
    sources: dict[SSAValue, SSAValue] = {
        x.result: x.source for x in varying if isinstance(x, tt.BroadcastOp)
    }
    shapes = set(map(shape_of, sources.values()))
    if len(shapes) != 1 or not all(isinstance(x, tt.BroadcastOp) for x in varying):
        return None
    shape = shapes.pop()
    operands = [
        sources.get(x) or (filled(scalar_of(x, b), with_shape(x, shape), b) if is_tensor(x) else x)
        for x in op.operands
    ]
    small = copied(op, operands, [with_shape(op.result, shape)], b).result
    return b.value(tt.BroadcastOp(small, shape_of(op.result)))


@simplify.rule
def identities(op: arith.BinaryOp, b: Builder) -> Replacement:
    """x + 0 is x, x * 0 is 0, x - x is 0 and so on. An integer constant goes to the right."""
    name, x, y = op.mnemonic, op.lhs, op.rhs
    reorders = isinstance(op, arith.CommutativeOp) and is_integer(x)
    if x is y and name in ("subi", "xori"):
        return b.constant(0, x.type)
    if x is y and reorders and name not in ("addi", "muli"):
        return x
    if (bits := constant_bits(y)) is None:
        swap = reorders and constant_bits(x) is not None
        return copied(op, [y, x], [x.type], b).result if swap else None
    # Eight-bit arithmetic saturates, so it changes an infinity.
    if op.identity is not None and bits == arith.to_bits(op.identity, y.type):
        return None if is_float(x) and bits_of(x) == 8 else x
    if constant_int(y) == op.ABSORBING:
        return b.from_bits(bits, x.type)
    if name in ("remsi", "remui") and constant_int(y) == 1:
        return b.constant(0, x.type)
    inner = x.owner
    if not reorders or not isinstance(inner, type(op)) or inner.attributes:
        return None
    if constant_bits(inner.rhs) is None:
        return None
    return b.binary(name, inner.lhs, b.binary(name, inner.rhs, y))


@simplify.rule
def compare_with_itself(op: arith.CmpIOp, b: Builder) -> Replacement:
    holds = op.predicate[-2:] in ("eq", "le", "ge")
    return b.constant(holds, op.result.type) if op.lhs is op.rhs else None


@simplify.rule
def decided_select(op: arith.SelectOp, b: Builder) -> Replacement:
    known = 1 if op.if_true is op.if_false else constant_bits(op.condition)
    return None if known is None else op.if_true if known else op.if_false


@simplify.rule
def advance_by_nothing(op: tt.AddPtrOp, b: Builder) -> Replacement:
    return op.pointer if constant_bits(op.offset) == 0 else None


@simplify.rule
def cast_twice(op: arith.CastOp, b: Builder) -> Replacement:
    """Two casts are one where the first loses nothing."""
    inner = op.source.owner
    if op.source.type == op.result.type:
        return op.source
    if not isinstance(inner, arith.CastOp) or inner.attributes:
        return None
    first, second = inner.mnemonic, op.mnemonic
    if first in ("extsi", "extui") and second in (first, "trunci"):
        return b.resize(inner.source, element_of(op.result), is_signed=first == "extsi")
    undone = first == second == "bitcast" or (first, second) == ("extf", "truncf")
    keeps_infinity = first == "bitcast" or bits_of(op.result) > 8
    return (
        inner.source if undone and keeps_infinity and inner.source.type == op.result.type else None
    )


@simplify.rule
def accumulate_in_dot(op: arith.BinaryOp, b: Builder) -> Replacement:
    """c + dot(a, b, 0) is dot(a, b, c)."""
    if op.name not in ("arith.addf", "arith.addi"):
        return None
    for product, addend in [(op.rhs, op.lhs), (op.lhs, op.rhs)]:
        dot = product.owner
        if not isinstance(dot, tt.ProductOp) or constant_bits(dot.c) != 0:
            continue
        if product.has_one_use() and dot.parent is op.parent:
            b.location = dot.location
            return copied(dot, [dot.a, dot.b, addend, *dot.operands[3:]], [product.type], b).result
    return None


# ---- Shapes ----


@simplify.rule
def rearrange_uniform(op: tt.RearrangeOp, b: Builder) -> Replacement:
    """A uniform tile is the same in any arrangement."""
    if not is_uniform(op.source) or (type(op) is tt.SplatOp and constant_bits(op.source) is None):
        return None
    return filled(scalar_of(op.source, b), op.result.type, b)


@simplify.rule
def last_shape_wins(
    op: tt.BroadcastOp | tt.ReshapeOp | ttg.ConvertLayoutOp, b: Builder
) -> Replacement:
    inner = op.source.owner
    if op.source.type == op.result.type:
        return op.source
    if not isinstance(inner, tt.RearrangeOp) or type(inner) is not type(op) or inner.attributes:
        return None
    if isinstance(op, tt.ReshapeOp) and encoding_of(op.result):
        return None
    return copied(op, [inner.source], [op.result.type], b).result


@simplify.rule
def transpose_twice(op: tt.TransOp, b: Builder) -> Replacement:
    if op.order == tuple(sorted(op.order)) and op.source.type == op.result.type:
        return op.source
    if not isinstance(inner := op.source.owner, tt.TransOp):
        return None
    order = [inner.order[dim] for dim in op.order]
    return b.value(tt.TransOp(inner.source, order, encoding_of(op.result)))


@simplify.rule
def split_joined(op: tt.SplitOp, b: Builder) -> Replacement:
    inner = op.source.owner
    if isinstance(inner, tt.JoinOp) and inner.lhs.type == op.lhs.type:
        return [inner.lhs, inner.rhs]
    return None


# ---- Accesses ----


@simplify.rule
def load_with_known_mask(op: tt.LoadOp, b: Builder) -> Replacement:
    known = None if op.mask is None else constant_bits(op.mask)
    if known == 0 and not op.volatile and not is_pointer(op.result):
        return op.other or b.from_bits(0, op.result.type)
    return b.value(inherit_hints(tt.LoadOp(op.pointer), op)) if known else None


@simplify.rule
def store_with_known_mask(op: tt.StoreOp, b: Builder) -> Replacement:
    known = None if op.mask is None else constant_bits(op.mask)
    if known:
        b.insert(inherit_hints(tt.StoreOp(op.pointer, op.value), op))
    return None if known is None else ()


@simplify.rule
def known_to_hold(op: tt.AssertOp | tt.AssumeOp, b: Builder) -> Replacement:
    return () if constant_bits(op.condition) == 1 else None


# ---- Control flow ----


@simplify.rule
def decided_branch(op: scf.IfOp, b: Builder) -> Replacement:
    """Only the taken side stays. A branch that merely picks scalars is a select."""
    if (known := constant_bits(op.condition)) is not None:
        taken = (op.then_region if known else op.else_region).first_block
        return inline_block(taken, (), b) if taken else ()
    numbers = all(not shape_of(x) and (is_integer(x) or is_float(x)) for x in op.results)
    if op.results and numbers and all(len(region.block.ops) == 1 for region in op.regions):
        pairs = zip(scf.yielded(op.then_region), scf.yielded(op.else_region), strict=True)
        return [b.select(op.condition, x, y) for x, y in pairs]
    return None


@simplify.rule
def short_loop(op: scf.ForOp, b: Builder) -> Replacement:
    """A loop of no iterations gives its inits, and one of a single iteration is its body."""
    lower, upper, step = map(constant_int, (op.lower, op.upper, op.step))
    if lower is None or upper is None:
        return None
    if lower >= upper:
        return list(op.inits)
    if step is not None and lower + step >= upper:
        return inline_block(op.body.block, [op.lower, *op.inits], b)
    return None


#: Those that carry a constant mask to its users, and keep layouts as they are.
fold_masks = Rules()
for _rule in (identities, decided_select, load_with_known_mask, store_with_known_mask):
    fold_masks.rule(_rule)


@fold_masks.rule
def rearrange_constant(op: tt.RearrangeOp, b: Builder) -> Replacement:
    bits = constant_bits(op.source)
    return None if bits is None else b.from_bits(bits, op.result.type)


def _only_value(op: Operation, carried: CarriedValue) -> SSAValue | None:
    """The value from outside `op` that `carried` always has, if there is one."""
    slots, values = carried
    sources = set(map(operand_at, slots))
    if isinstance(op, scf.WhileOp):
        passed = dict[SSAValue, SSAValue](
            zip(op.after.block.args, scf.yielded(op.before)[1:], strict=True)
        )
        sources = {passed.get(source, source) for source in sources}
    sources -= set(values)
    only = sources.pop() if len(sources) == 1 else None
    return None if only is None or is_inside(only, op) else only


def _forward_invariant_values(root: Operation) -> bool:
    changed = False
    for op in control_flow(root):
        for carried in reversed(scf.carried_values(op)):
            if (only := _only_value(op, carried)) is not None:
                for value in carried.values:
                    value.replace_all_uses_with(only)
                drop(carried)
                changed = True
    return changed


def canonicalize(root: Operation) -> None:
    simplify.apply(root)
    while _forward_invariant_values(root):
        simplify.apply(root)
    remove_unneeded(root)


class Canonicalize(TilePass):
    """Folds constants and identities, computes uniform values once, and drops what is dead."""

    name = "canonicalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        canonicalize(op)
