"""Reductions: over registers, then lanes, then warps."""

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Attribute, Operation, SSAValue

from ....dialects import scf, tt, xe
from ....dialects.builder import Values
from ....dialects.encodings import Slice, SliceAttr
from ....dialects.linear import Layout, dim_bits
from ....dialects.types import bits_of, encoding_of, shape_of
from .combiner import Combiner, gathered, kind_of
from .exchange import exchange
from .lanes import Lanes, lower


def _reduce_registers(
    combine: Combiner, values: Values, layout: Layout, axis: Sequence[int]
) -> tuple[Values, Layout]:
    for bit in [bit for bit in layout.registers if bit in axis]:
        values, layout = combine(*combine.split(values, layout, [bit])), layout.without([bit])
    return values, layout


def _reduce_in_warp(
    combine: Combiner, values: Values, layout: Layout, axis: Sequence[int]
) -> tuple[Values, Layout]:
    values, layout = _reduce_registers(combine, values, layout, axis)
    across = [bit for bit in layout.lanes if bit in axis]
    # While a lane has several results, partners each finish half of them: a transposing tree.
    while across and layout.registers:
        bit, kept = across.pop(), layout.registers[-1]
        low, high = combine.split(values, layout, [kept])
        upper = combine.is_set(layout, bit)
        given = combine.partner(combine.select(upper, low, high), layout, bit)
        values = combine(combine.select(upper, high, low), given)
        lanes = tuple(kept if basis == bit else basis for basis in layout.lanes)
        layout = Layout(layout.shape, layout.registers[:-1], lanes, layout.warps)
    if across and combine.kind and list(layout.lanes[: len(across)]) == across:
        values = [combine.b.value(xe.WarpReduceOp(combine.kind, values[0], 1 << len(across)))]
    else:
        for bit in across:
            values = combine(values, combine.partner(values, layout, bit))
    return values, layout.without(across)


@lower.register
def _(op: tt.ReduceOp, lanes: Lanes) -> Values:
    combine, layout = Combiner(op, lanes), lanes.layout(op.sources[0])
    values, axis = [lanes[value] for value in op.sources], dim_bits(layout.shape, op.axis)
    if op not in lanes.deferred:
        return _reduce(op, lanes, values, layout)
    values, layout = _reduce_registers(combine, values, layout, axis)
    return [exchange(lanes, values[0], layout, _partial_layout(op, lanes))]


def _partial_layout(op: tt.ReduceOp, lanes: Lanes) -> Layout:
    """The source's lanes and warps, with the registers of the result."""
    source, result = lanes.layout(op.sources[0]), lanes.layout(op.results[0])
    widened = result.moved(source.shape, lambda at: (*at[: op.axis], 0, *at[op.axis :]))
    return source.with_registers(widened.registers)


def running_sums(loop: scf.ForOp) -> dict[int, tt.ReduceOp]:
    """The variables that each trip only scales and adds a sum to, as in `t = t * f + sum(x)`.

    Each lane can keep its own share of those, so that lanes need only meet after the loop.
    """
    found: dict[int, tt.ReduceOp] = {}
    for n, (variable, final) in enumerate(zip(loop.carried, scf.yielded(loop.body), strict=True)):
        scaled = _only_result(variable, "arith.mulf") or variable
        if _only_result(scaled, "arith.addf") is final and final.has_one_use():
            for term in cast(Operation, final.owner).operands:
                if _is_lone_sum(term, loop):
                    found[n] = cast(tt.ReduceOp, term.owner)
    return found


def _is_lone_sum(term: SSAValue, loop: scf.ForOp) -> bool:
    op = term.owner
    if not isinstance(op, tt.ReduceOp) or op.parent_op() is not loop or not term.has_one_use():
        return False
    natural = SliceAttr(Slice(op.axis, cast(Attribute, encoding_of(op.sources[0]))))
    return kind_of(op) == "addf" and bits_of(term) >= 32 and encoding_of(term) in (None, natural)


def _only_result(value: SSAValue, name: str) -> SSAValue | None:
    user = value.get_user_of_unique_use()
    return user.results[0] if user is not None and user.name == name else None


def start_sum(op: tt.ReduceOp, lanes: Lanes, init: SSAValue) -> SSAValue:
    layout = lanes.layout(op.sources[0])
    first = lanes.b.compare("eq", lanes.coordinate(layout, op.axis), 0)
    return lanes.b.select(first, init, -0.0)


def finish_sum(op: tt.ReduceOp, lanes: Lanes, shares: SSAValue) -> SSAValue:
    return _reduce(op, lanes, [shares], _partial_layout(op, lanes))[0]


def _reduce(op: tt.ReduceOp, lanes: Lanes, values: Values, layout: Layout) -> Values:
    combine, axis = Combiner(op, lanes), dim_bits(layout.shape, op.axis)
    values, layout = _reduce_in_warp(combine, values, layout, axis)
    if across := [bit for bit in layout.warps if bit in axis]:
        wider = gathered(layout, across, use_lanes=len(across) > 3)
        values = [exchange(lanes, value, layout, wider) for value in values]
        values, layout = _reduce_in_warp(combine, values, wider, axis)
    shape = shape_of(op.results[0])
    layout = layout.moved(shape, lambda at: at[: op.axis] + at[op.axis + 1 :])
    return [exchange(lanes, value, layout, lanes.layout(op.results[0])) for value in values]
