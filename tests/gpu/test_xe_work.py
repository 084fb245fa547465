"""Ceilings on what the benchmark's launches execute. `benchmarks/xe.py --record` sets them."""

import pytest
import xe_page
from xe_launches import LAUNCHES, launch_named
from xe_measures import measure
from xe_records import OURS, stored

SLACK = 1.03  # Intel's compiler moves a few instructions at any change
SAMPLE = [("gemm_short", "pvc"), ("gemm_decode", "bmg"), ("attention_paged", "pvc")]
SAMPLE += [("gemm_int4", "pvc"), ("softmax", "bmg"), ("swap_axes", "pvc")]
CASES = [
    pytest.param(name, target, marks=[] if (name, target) in SAMPLE else pytest.mark.wide)
    for name in LAUNCHES
    for target in xe_page.TARGETS
]


@pytest.mark.parametrize(("name", "target"), CASES)
def test_work(ocloc, name, target):
    found, recorded = measure(launch_named(name), target), stored(OURS)[target][name]
    assert found.right and found.spill == 0
    assert found.work <= SLACK * recorded.work
    # Less work that is won by loading more, or by prefetching less, is no gain.
    assert found.loaded <= SLACK * recorded.loaded
    assert SLACK * found.prefetched >= recorded.prefetched


def test_the_page_has_the_recorded_figures():
    assert xe_page.PAGE.read_text() == xe_page.page()
