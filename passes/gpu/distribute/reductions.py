"""Reductions: over registers, then lanes, then warps."""

from collections.abc import Sequence
from functools import reduce

from ....dialects import tt, xe
from ....dialects.builder import Values
from ....dialects.linear import Layout, dim_bits
from ....dialects.types import shape_of
from .combiner import Combiner, all_gathered_layout
from .exchange import exchange, shuffle
from .lanes import Lanes, lower

#: A lane sums in 2^this chains at once, so that one addition need not wait for the last.
_CHAIN_BITS = 2


def _reduce_in_warp(
    combine: Combiner, values: Values, layout: Layout, axis: Sequence[int]
) -> tuple[Values, Layout]:
    own = [bit for bit in layout.registers if bit in axis]
    if combine.kind == "addf" and len(own) > _CHAIN_BITS:
        # In a chain, unlike a tree, each addition can take a product with it.
        values = reduce(combine, combine.split(values, layout, own[_CHAIN_BITS:]))
        layout, own = layout.without(own[_CHAIN_BITS:]), own[:_CHAIN_BITS]
    for bit in own:
        values, layout = combine(*combine.split(values, layout, [bit])), layout.without([bit])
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
        if across and not combine.commutes:
            # Partners combined in opposite orders. Lanes that disagree could part at a branch.
            spent = sum(1 << layout.lanes.index(bit) for bit in across)
            first = combine.b.and_(combine.lanes.lane, ~spent)
            values = [shuffle(combine.lanes, value, first) for value in values]
    return values, layout.without(across)


@lower.register
def _(op: tt.ReduceOp, lanes: Lanes) -> Values:
    combine, layout = Combiner(op, lanes), lanes.layout(op.sources[0])
    values, axis = [lanes[value] for value in op.sources], dim_bits(layout.shape, op.axis)
    values, layout = _reduce_in_warp(combine, values, layout, axis)
    if across := [bit for bit in layout.warps if bit in axis]:
        wider = all_gathered_layout(layout, across, use_lanes=len(across) > 3)
        values = [exchange(lanes, value, layout, wider) for value in values]
        values, layout = _reduce_in_warp(combine, values, wider, axis)
    shape = shape_of(op.results[0])
    layout = layout.moved(shape, lambda at: at[: op.axis] + at[op.axis + 1 :])
    lanes.made |= {result: (v, layout) for result, v in zip(op.results, values, strict=True)}
    return [exchange(lanes, value, layout, lanes.layout(op.results[0])) for value in values]
