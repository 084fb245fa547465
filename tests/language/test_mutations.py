"""Objects that change in run-time branches and loops. Plain Python is the reference."""

import functools
import itertools
import sys
from argparse import Namespace
from types import FunctionType, ModuleType

import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from xdsl_xpu.language.frontend import build_module


@triton.aggregate
class Total:
    value: tl.tensor

    def add(self, amount):
        self.value = self.value + amount
        return self

    def put(self, value):
        self.value = value


@triton.aggregate
class Ledger:
    def __init__(self, first, second):
        self.inner, self.rows, self.named = Total(first), [first, second], {"last": second}

    def shift(self, amount):
        self.rows[:] = self.rows[1], self.rows[0] + amount
        self.named["last"] = self.named["last"] * 2 + self.rows[0]

    def restart(self, value):
        self.inner = Total(value)

    def grow(self, value):
        self.rows.append(value)


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


class Shared:
    value = None


def counter(total):
    def step(amount):
        nonlocal total
        total = total + amount
        return total

    return step


def add_unless_negative(total, amount):
    if amount < 0:
        total.add(100)
        return amount
    total.add(amount)
    return total.value


def fields(a, b):
    total, count, seen = Total(a), Total(0), a
    alias = total
    for k in range(b + 1):
        seen += alias.value
        total.add(10)
        for _ in range(k):
            count.add(1)
    while total.value < 15:
        total.add(7)
    if a > 0:
        total.add(1)
    elif b > 1:
        count.put(9)
    return seen * 10000 + alias.value * 100 + count.value


def containers(a, b):
    ledger, slotted, step = Ledger(a, b), Slotted(a), counter(b)
    setattr(Shared, "value", a)  # noqa: B010
    for k in range(b + 2):
        setattr(Shared, "value", Shared.value + k)  # noqa: B010
        ledger.shift(Shared.value)
        ledger.inner.add(step(k))
        setattr(slotted, "value", slotted.value * 2 + 1)  # noqa: B010
        if k == a:
            ledger.restart(k * 3)
    return ledger.inner.value * 10000 + ledger.named["last"] * 100 + ledger.rows[1] + slotted.value


def callees(a, b):
    total, found = Total(a), a
    for k in range(-1, b):
        found += add_unless_negative(total, k + a)
    return found * 1000 + total.value


def assigned_too(a, b):
    first, second, third = Total(a), Total(b), Total(a + b)
    for _ in range(b):
        third = third.add(3)
    if a > 0:
        chosen = first
    else:
        second.add(5)
        chosen = second
    found = chosen.value
    picked = first.add(2) if b > 1 else second.add(4)
    found = found * 20 + picked.value
    return found * 10000 + second.value * 100 + third.value


def as_kernel_code(function):
    names = function.__globals__ | {"add_unless_negative": triton.jit(add_unless_negative)}
    return triton.jit(FunctionType(function.__code__, names, closure=function.__closure__))


@triton.jit
def on_pairs(function: tl.constexpr, pairs, out):
    row = tl.program_id(0)
    tl.store(out + row, function(tl.load(pairs + 2 * row), tl.load(pairs + 2 * row + 1)))


def results_of(function, pairs):
    out = np.zeros(len(pairs), np.int32)
    on_pairs[(len(pairs),)](as_kernel_code(function), np.int32(pairs), out)
    return out.tolist()


def test_changes_reach_later_iterations_and_statements(device):
    pairs = list(itertools.product(range(-1, 3), repeat=2))
    for function in (fields, containers, callees, assigned_too):
        assert results_of(function, pairs) == [function(*pair) for pair in pairs]


def one_name_at_a_time(a, b):
    total, kept, now, then = Total(a), Ledger(a, b), Total(b), Total(a)
    alias = kept
    if a > 0:
        for _ in range(b):
            total = total.add(3)
        kept = kept
    else:
        a += total.value
    for k in range(b + 1):
        a += total.value
        for _ in range(k):
            total = total.add(1)
        total.add(2)
        now.add(a)
        now, then = then, now
    now.add(1)
    alias.restart(7)
    return (total.value * 100 + now.value - then.value) * 10 + kept.inner.value


STATE, LAST = ModuleType("state"), None


def reset(value):
    STATE.total, STATE.box = value, Slotted(value)
    Tally.note(value)


def through_modules(module, amount):
    import tallies

    STATE.total += amount
    module.box.value += tallies.total
    return STATE.total + module.box.value


class Tally:
    @staticmethod
    def note(value):
        global LAST
        LAST = value

    def __call__(self, amount):
        self.note(next(LAST + amount for _ in "x"))
        return LAST


def hosts(a, b):
    reset(a)
    tally, space, seen = Tally(), Namespace(total=b), a
    for k in range(b + 2):
        setattr(space, "total", space.total + k)  # noqa: B010
        seen += through_modules(STATE, k + 1) + tally(k) * 100 + space.total * 10000
    if a > 0:
        through_modules(STATE, b)
    return seen + STATE.total


@pytest.mark.devices("interpret")
def test_copies_modules_and_methods(device, monkeypatch):
    monkeypatch.setitem(sys.modules, "tallies", STATE)
    pairs = list(itertools.product(range(-1, 3), repeat=2))
    for function in (one_name_at_a_time, hosts):
        assert results_of(function, pairs) == [function(*pair) for pair in pairs]


@pytest.mark.devices("interpret")
def test_a_users_file_may_have_the_name_of_a_standard_module(device):
    text = "class Steps:\n def next(self): self.n += 1; return self.n"
    exec(text, vars(sched := ModuleType("sched")))

    def stepping(a, b):
        setattr(steps := sched.Steps(), "n", a)  # noqa: B010
        for _ in range(b):
            a += steps.next()
        return a

    assert results_of(stepping, [(1, 3)]) == [10]


def change_of_a_choice(a, b):
    first, second = Total(a), Total(b)
    chosen = first if a > 0 else second
    chosen.add(1)
    return first.value


def change_of_what_was_chosen(a, b):
    first = chosen = Total(a)
    if a > 0:
        chosen = Total(b)
    if b > 0:
        chosen = Total(b)
    first.add(1)
    chosen.add(1)


def read_before_the_change(a, b):
    total = alias = Total(a)
    for _ in range(b):
        a += alias.value
        total = total.add(1)


def alias_in_later_iterations(a, b):
    total, other = Total(a), Total(b)
    for _ in range(b):
        total.add(1)
        total = other


def two_copies_of_one(a, b):
    first, second = Total(a), Total(b)
    while a < b:
        first.add(1)
        a += second.value
        first = second = Total(b)


def alias_in_the_third_iteration(a, b):
    first, second, third = Total(a), Total(b), Total(a + b)
    for _ in range(b):
        first, second = second, third
        third.add(1)
    return first.value


def alias_of_a_field(a, b):
    ledger = Ledger(a, b)
    inner = ledger.inner
    for k in range(b):
        ledger.inner.add(1)
        if k == a:
            ledger.restart(k)
    return inner.value


def counted(a, b):
    numbers = itertools.count()
    for _ in range(b):
        a += next(numbers)


def powers(x):
    while True:
        yield (x := x * 2)


def generated(a, b):
    numbers = powers(a)
    for _ in range(b):
        a += next(numbers)


def retyped(a, b):
    total = Total(a)
    for _ in range(b):
        total.add(0.5)


def emptied(a, b):
    total = Total(a)
    if b > 0:
        total.put(None)


def grown(a, b):
    ledger = Ledger(a, b)
    for _ in range(b):
        ledger.grow(a)


def in_a_condition(a, b):
    total = Total(a)
    while total.add(1).value < b:
        pass


def in_a_reduction(a, b):
    step = counter(a)
    tl.reduce(tl.arange(0, 4), 0, functools.partial(max_with, step))


def max_with(step, x, y):
    return tl.maximum(x, step(y))


def advanced(a, b):
    numbers = iter((1, 2, 3))
    for _ in range(b):
        a += next(numbers)


@functools.cache
def remembered_count():
    return tl.num_programs(0)


def kept(a, b):
    if b > 0:
        a += remembered_count()
    return a + remembered_count()


MISSED = "`value` of this Total may have changed through another name"
REFUSED = {
    change_of_a_choice: ("return", MISSED),
    change_of_what_was_chosen: ("chosen.add", MISSED),
    read_before_the_change: ("a", MISSED),
    alias_in_later_iterations: ("total.add", MISSED),
    alias_in_the_third_iteration: ("return", MISSED),
    two_copies_of_one: ("a", MISSED),
    alias_of_a_field: ("return", MISSED),
    counted: ("for", "count is changed"),
    generated: ("for", "generator is changed"),
    retyped: ("for", "`value` of Total goes from a run-time int32 to a run-time fp32"),
    emptied: ("if", "`value` of Total becomes None or a run-time int32"),
    grown: ("for", "the item 2 of a list is added"),
    in_a_condition: ("while", "cannot be changed in the condition of a `while`"),
    in_a_reduction: ("tl.reduce", "cannot be changed in the function given to tl.reduce"),
    advanced: ("for", "tuple_iterator is changed"),
    kept: ("return", "a tensor from a branch, loop or kernel that has ended"),
}


@pytest.mark.devices("interpret")
@pytest.mark.parametrize("function", REFUSED)
def test_a_change_that_cannot_be_carried_is_refused(device, function):
    statement, words = REFUSED[function]
    with pytest.raises(triton.CompilationError, match=words) as caught:
        results_of(function, [(1, 2)])
    assert caught.value.spans[0].text.split()[0].startswith(statement)


@pytest.mark.devices("interpret")
@pytest.mark.filterwarnings("error")
def test_the_hosts_constants_change_at_compile_time(device):
    squares, settings = {}, {"scale": 1}

    def square(n):
        return squares.setdefault(n, n * n)

    def memoizing(a, b):
        for _ in range(b):
            a += square(3)
        return a

    def rescaling(a, b):
        if b > 0:
            settings.update(scale=5)

    assert results_of(memoizing, [(1, 0), (1, 2)]) == [1, 19]
    with pytest.warns(UserWarning, match="'scale' of a dict changes once"):
        build_module(triton.jit(rescaling), {"a": "i32", "b": "i32"})
    assert settings == {"scale": 5}
