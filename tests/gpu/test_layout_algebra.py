"""Layouts against tables that are worked out element by element, without the algebra."""

from itertools import product
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl_xpu.dialects.encodings import (
    Blocked,
    BlockedAttr,
    DotOperand,
    DotOperandAttr,
    Dpas,
    DpasAttr,
    Slice,
    SliceAttr,
)
from xdsl_xpu.dialects.layouts import layout_for, linear_encoding
from xdsl_xpu.dialects.linear import Level, crossed, unflatten

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@st.composite
def tiles(draw, min_rank=1):
    rank = draw(st.integers(min_rank, 3))
    sizes = st.tuples(*[st.sampled_from([1, 2, 4])] * rank)
    order = tuple(draw(st.permutations(range(rank))))
    shape = draw(st.tuples(*[st.sampled_from([1, 2, 8, 16])] * rank))
    warps = draw(st.tuples(*[st.sampled_from([1, 2])] * rank))
    return Blocked(draw(sizes), draw(sizes), warps, order), shape


def held(layout):
    """For each warp and lane, the coordinates in its registers."""
    threads = product(range(1 << len(layout.warps)), range(1 << len(layout.lanes)))
    return {
        (warp, lane): {
            unflatten(layout.shape, layout.index(register, lane, warp))
            for register in range(layout.length)
        }
        for warp, lane in threads
    }


def blocked_table(blocked, shape):
    def digits(number, sizes):
        found = {}
        for dim in blocked.order:
            number, found[dim] = divmod(number, sizes[dim])
        return found

    table = {}
    for warp, lane in product(range(prod(blocked.warps)), range(prod(blocked.threads_per_warp))):
        in_program, in_warp = digits(warp, blocked.warps), digits(lane, blocked.threads_per_warp)
        lines = []
        for dim, size in enumerate(shape):
            run, lanes = blocked.size_per_thread[dim], blocked.threads_per_warp[dim]
            first, period = (
                (in_program[dim] * lanes + in_warp[dim]) * run,
                run * lanes * blocked.warps[dim],
            )
            starts = range(first, max(size, period), period)
            lines.append({(start + n) % size for start in starts for n in range(run)})
        table[warp, lane] = set(product(*lines))
    return table


@seeded
@given(tiles())
def test_blocked_matches_its_definition(tile):
    blocked, shape = tile
    assert held(layout_for(BlockedAttr(blocked), shape)) == blocked_table(blocked, shape)


@seeded
@given(tiles(min_rank=2), st.integers(0, 1))
def test_a_slice_forgets_one_coordinate(tile, dim):
    blocked, shape = tile
    layout = layout_for(SliceAttr(Slice(dim, BlockedAttr(blocked))), shape[:dim] + shape[dim + 1 :])
    table = blocked_table(blocked, shape)
    assert held(layout) == {key: {at[:dim] + at[dim + 1 :] for at in table[key]} for key in table}


@seeded
@given(tiles(), st.randoms(use_true_random=False))
def test_permuting_and_reshaping_move_elements_as_numpy_does(tile, random):
    blocked, shape = tile
    layout, order = (
        layout_for(BlockedAttr(blocked), shape),
        random.sample(range(len(shape)), len(shape)),
    )
    names = np.arange(prod(shape)).reshape(shape)
    moved, flat = (
        held(layout.permuted(order).reshaped((names.size,))),
        names.transpose(order).ravel(),
    )
    for key, coordinates in blocked_table(blocked, shape).items():
        assert {flat[at] for at in moved[key]} == {names[at] for at in coordinates}


@seeded
@given(tiles())
def test_any_layout_has_an_encoding_and_a_compact_form(tile):
    layout = layout_for(BlockedAttr(tile[0]), tile[1])
    assert layout_for(linear_encoding(layout), layout.shape) == layout

    def by_warp(table):
        warps = {warp for warp, _ in table}
        return {
            w: set().union(*(at for (warp, _), at in table.items() if warp == w)) for w in warps
        }

    assert by_warp(held(layout.compacted())) == by_warp(held(layout))


@seeded
@given(tiles(), st.permutations(range(3)))
def test_crossing_names_the_widest_level_that_data_leaves(tile, order):
    blocked, shape = tile
    order = tuple(dim for dim in order if dim < len(shape))
    other = Blocked(blocked.size_per_thread, blocked.threads_per_warp, blocked.warps, order)
    level = crossed(*(layout_for(BlockedAttr(each), shape) for each in (blocked, other)))
    assert (level is Level.REGISTER) == (
        blocked_table(blocked, shape) == blocked_table(other, shape)
    )


#: Lanes, elements in a word, and the element of A in register i of lane n, from Intel's
#: SPV_INTEL_subgroup_matrix_multiply_accumulate.
ENGINES = [
    (16, 2, lambda i, n: (i, n)),
    (16, 4, lambda i, n: (i // 2, 2 * n + i % 2)),
    (16, 1, lambda i, n: (2 * i + n // 8, n % 8)),
    (8, 2, lambda i, n: (i // 2, 2 * n + i % 2)),
    (8, 4, lambda i, n: (i // 4, 4 * n + i % 4)),
]


@pytest.mark.parametrize(("lanes", "per_word", "element_of_a"), ENGINES)
def test_dpas_layouts_are_the_instructions_register_order(lanes, per_word, element_of_a):
    dpas, k = DpasAttr(Dpas(8, 8, lanes, per_word, lanes, (1, 1), (1, 1))), 8 * per_word
    expected = [
        (dpas, (8, lanes), lambda i, n: (i, n)),
        (DotOperandAttr(DotOperand(0, dpas)), (8, k), element_of_a),
        (DotOperandAttr(DotOperand(1, dpas)), (k, lanes), lambda i, n: (i, n)),
    ]
    for encoding, shape, element in expected:
        layout = layout_for(encoding, shape)
        assert layout.length * lanes == prod(shape)
        for register, lane in product(range(layout.length), range(lanes)):
            assert unflatten(shape, layout.index(register, lane, 0)) == element(register, lane)
