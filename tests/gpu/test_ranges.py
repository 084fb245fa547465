"""The host's ranges hold all that each op gives, and are exact for single values."""

import itertools
import operator
import random

import pytest
from xdsl_xpu.core.ranges import OPERATIONS


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def meaning(name, bits, x, y):
    """As MLIR's `arith` defines it. None where the result is not defined."""
    if name.endswith("ui") or name[0] == "u":
        x, y = x % (1 << bits), y % (1 << bits)
    if compare := name[-1] != "i" and getattr(operator, name[-2:]):
        return -compare(x, y)
    if (name[:3] in ("div", "rem") and not y) or (name[:2] == "sh" and not 0 <= y < bits):
        return None
    named = {"shl": "lshift", "shr": "rshift", "and": "and_", "ori": "or_"}.get(name[:3], name[:3])
    others = {"min": min, "max": max, "div": lambda x, y: int(x / y)}
    others["rem"] = lambda x, y: x - int(x / y) * y
    return signed((others.get(named) or getattr(operator, named))(x, y), bits)


def members(low, high, step):
    return range(low, high + 1, step or 1)


def some_range(rng, bits):
    half = 1 << bits - 1
    low = rng.choice([rng.randrange(-half, half), signed(rng.choice([0, 1, 3, 7, -4, -1]), bits)])
    step = rng.choice([0, 0, 1, 2, 3, 4, 8])
    high = rng.choice(range(low, half, step)) if step else low
    return low, high, step * (low < high)


OTHERS = {"select", "trunci", "extui", "induction_variable", "iteration"}


@pytest.mark.parametrize("name", sorted(OPERATIONS.keys() - OTHERS))
def test_a_range_holds_every_result(name):
    rng = random.Random(name)
    for bits in [1] * 20 + [5] * 400:
        x, y = some_range(rng, bits), some_range(rng, bits)
        found = members(*OPERATIONS[name](bits, x, y))
        results = {meaning(name, bits, *at) for at in itertools.product(members(*x), members(*y))}
        assert all(each is None or each in found for each in results), (bits, x, y)
        if x[2] == y[2] == 0 and y[0] > 0 and None not in results:
            assert set(found) == results, (bits, x, y)


def test_casts_selects_and_loops():
    rng = random.Random(0)
    for _ in range(500):
        x, y, step = (some_range(rng, 5) for _ in range(3))

        def held(name, bits, *operands):
            return set(members(*OPERATIONS[name](bits, *operands)))

        assert {signed(n, 3) for n in members(*x)} <= held("trunci", 3, x)
        assert {n % 32 for n in members(*x)} <= held("extui", 5, x)
        assert {*members(*x), *members(*y)} <= held("select", 5, (-1, 0, 1), x, y)
        loops = [range(a, y[1], c) for a in members(*x) for c in members(*step) if c > 0]
        assert {n for loop in loops for n in loop} <= held("induction_variable", 5, x, y, step)
        counts = {signed(n, 5) for loop in loops for n in range(len(loop))}
        assert counts <= held("iteration", 5, x, y, step)
