"""The interpreter stops at the kernel's line, and says which program did what to which element."""

import numpy as np
import pytest
import xdsl_xpu
import xdsl_xpu.language as tl
from xdsl_xpu import jit
from xdsl_xpu.core.errors import InterpreterError, KernelAssertionError


@pytest.fixture(autouse=True)
def interpreting():
    with xdsl_xpu.use_device("interpret"):
        yield


@pytest.fixture
def races():
    with xdsl_xpu.use_device("interpret:races"):
        yield


def ints(count):
    return np.zeros(count, np.int32)


def complaint(kernel, programs, *arguments, kind=InterpreterError):
    with pytest.raises(kind) as caught:
        kernel[(programs,)](*arguments)
    return str(caught.value)


@jit
def fetch(source, at):
    return tl.load(source + at)


@jit
def copy(source, target, shift):
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    tl.store(target + at, fetch(source, at + shift))


def test_a_read_past_the_end():
    text = complaint(copy, 3, ints(21), ints(24), 0)
    assert "program (2, 0, 0) reads source[21], which is out of bounds, at index [5]" in text
    assert "return tl.load(source + at)" in text and "called from here" in text
    assert "spans source[0] to source[20]" in text


def test_a_neighbouring_argument_is_out_of_bounds_too():
    both = ints(32)
    assert "reads source[-2]" in complaint(copy, 1, both[16:], both[:16], -2)
    assert "writes target[16]" in complaint(copy, 3, ints(24), both[:16], 0)
    assert "source has no elements" in complaint(copy, 1, ints(0), both, 0)


def test_a_view_reaches_all_that_it_spans():
    base, target = np.arange(16, dtype=np.int32), ints(8)
    copy[(1,)](base[::-1], target, -15)
    assert target.tolist() == list(range(8))
    assert "reads source[1]" in complaint(copy, 1, base[::-1], target, -6)


def test_masked_elements_may_point_anywhere():
    @jit
    def wild(x):
        i = tl.arange(0, 4)
        far = x + i.to(tl.int64) * (1 << 50)
        tl.store(x + i, tl.load(far, mask=i == 0, other=-1) + tl.load(far, mask=i < 0))

    wild[(1,)](x := np.arange(5, 9, dtype=np.int32))
    assert x.tolist() == [5, -1, -1, -1]


def test_a_tile_of_pointers_into_two_arguments():
    @jit
    def mix(x, y, out):
        i = tl.arange(0, 4)
        tl.store(out + i, tl.load(tl.where(i % 2 == 0, x + i, y + i)))

    x, out = np.arange(4, dtype=np.int32), ints(4)
    mix[(1,)](x, 10 * x, out)
    assert out.tolist() == [0, 10, 2, 30]
    assert "reads y[3]" in complaint(mix, 1, x, ints(64)[30:33], out)


def test_a_misaligned_pointer():
    @jit
    def askew(x):
        tl.store((x + 1).to(tl.pointer_type(tl.int32)), 1)

    assert "not aligned to 4 bytes" in complaint(askew, 1, np.zeros(16, np.int8))


def test_a_table_of_pointers():
    @jit
    def through(table):
        tl.store(tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.int32)), 7)

    elsewhere = ints(2)
    through[(1,)](np.array([elsewhere.ctypes.data + 4]))
    assert elsewhere.tolist() == [0, 7]
    for nowhere in (0, 1 << 60, -8):
        assert "out of bounds" in complaint(through, 1, np.array([nowhere]))


def test_hints_must_be_true():
    @jit
    def hinted(x, start, n):
        tl.assume(n > 0)
        tl.store(x + tl.multiple_of(start + tl.arange(0, 16), 16), 1)
        for k in range(0, n, 8):
            tl.store(x + tl.multiple_of(k, 16), 2)

    hinted[(1,)](ints(64), 32, 8)
    assert "assumes something that is false" in complaint(hinted, 1, ints(64), 32, -3)
    assert "a multiple of 16, but it is 33, at index [0]" in complaint(hinted, 1, ints(64), 33, 8)
    assert "tl.multiple_of(k, 16)" in complaint(hinted, 1, ints(64), 32, 9)


def test_a_gather_out_of_range():
    @jit
    def pick(x):
        i = tl.arange(0, 4)
        tl.store(x + i, tl.gather(i, tl.load(x + i), 0))

    text = complaint(pick, 1, np.array([0, 1, -1, 2], np.int32))
    assert "element -1 from a dimension of size 4, at index [2]" in text


def test_a_failed_assert_stops_the_launch():
    @jit
    def careful(x):
        at = tl.program_id(0) * 4 + tl.arange(0, 4)
        tl.device_assert(at != 6, "not six")
        tl.store(x + at, 1)

    text = complaint(careful, 3, x := ints(12), kind=KernelAssertionError)
    assert "not six" in text and "program (1, 0, 0) of careful, at index [2]" in text
    assert x.tolist() == [1] * 4 + [0] * 8


def test_printing(capsys):
    @jit
    def talk(x):
        i = tl.arange(0, 2)
        tl.device_print("tile", tl.load(x + i[:, None] * 2 + i[None, :]))
        tl.device_print("unsigned", (i - 1).to(tl.uint64))
        tl.device_print("bits", i - 1, hex=True)
        tl.device_print("scalar", tl.load(x))

    talk[(1,)](np.array([0.5, 1, 2, 4], np.float16))
    assert [line.rstrip() for line in capsys.readouterr().out.splitlines()] == [
        "pid (0, 0, 0) tile:",
        "[[0.5 1. ]",
        " [2.  4. ]]",
        "pid (0, 0, 0) unsigned: [18446744073709551615                    0]",
        "pid (0, 0, 0) bits: [0xffffffff 0x00000000]",
        "pid (0, 0, 0) idx () scalar: 0.500000",
    ]


# ---- Waiting ----


@jit
def relay(flags, data, wait_for, ACQUIRE: tl.constexpr, RELEASE: tl.constexpr):
    me, tries = tl.program_id(0), 0
    if me > 0:
        while tl.atomic_add(flags + me + wait_for, 0, sem=ACQUIRE) == 0:
            tries += 1
    tl.store(data + me + 1, tl.load(data + me) + 1 + tries)
    tl.atomic_xchg(flags + me, 1, sem=RELEASE)


def test_a_program_may_wait_for_an_earlier_one(races):
    relay[(50,)](ints(50), data := ints(51), -1, "acquire", "release")
    assert data.tolist() == list(range(51))


def test_waiting_for_a_later_one_is_reported_though_it_counts_its_tries():
    text = complaint(relay, 3, ints(4), ints(4), 1, "acquire", "release")
    assert "program (1, 0, 0) spins forever" in text and "while tl.atomic_add" in text


def test_a_cycle_is_endless_but_progress_in_memory_is_not():
    @jit
    def cycle(x):
        n = tl.load(x)
        while n != 9:
            n = (n + 1) % 7

    @jit
    def count(x):
        while tl.atomic_add(x, 1) < 100:
            pass

    assert "spins forever" in complaint(cycle, 1, ints(1))
    count[(1,)](x := ints(1))
    assert x[0] == 101


def test_a_wait_that_takes_and_returns_a_lock_is_endless_too():
    @jit
    def wait(lock, flag):
        seen = 0
        while seen == 0:
            while tl.atomic_cas(lock, 0, 1) == 1:
                pass
            seen = tl.load(flag)
            tl.atomic_xchg(lock, 0)

    assert "while seen == 0" in complaint(wait, 1, ints(1), ints(1))


def test_a_poll_that_nobody_answers():
    @jit
    def wait(flags):
        tl.atomic_poll(flags + tl.arange(0, 4), 1)

    assert "waits forever for flags[2] to be 1" in complaint(
        wait, 1, np.array([1, 1, 0, 1], np.int32)
    )


# ---- Races ----


@pytest.mark.parametrize("orders", [("relaxed", "release"), ("acquire", "relaxed")])
def test_a_message_needs_both_orders(races, orders):
    text = complaint(relay, 2, ints(2), ints(3), -1, *orders)
    assert "program (1, 0, 0) reads data[1], which program (0, 0, 0) wrote with nothing" in text


def test_two_names_for_one_array_race(races):
    x = ints(32)
    copy[(3,)](x, x, 0)
    assert "writes target[8], which program (0, 0, 0) read" in complaint(copy, 2, x, x, 1)


def test_races_are_reported_only_on_request():
    @jit
    def last_wins(x):
        tl.store(x, tl.program_id(0))

    last_wins[(3,)](x := ints(1))
    assert x[0] == 2
    with xdsl_xpu.use_device("interpret:races"):
        assert "program (1, 0, 0) writes x[0]" in complaint(last_wins, 3, x)


def test_what_follows_a_release_is_not_ordered_by_it(races):
    @jit
    def locked(lock, x, LATE: tl.constexpr):
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(x, tl.load(x) + 1)
        tl.atomic_xchg(lock, 0)
        if LATE:
            tl.store(x, 0)

    locked[(200,)](ints(1), x := ints(1), False)
    assert x[0] == 200
    assert "reads x[0], which program (0, 0, 0) wrote" in complaint(locked, 2, ints(1), x, True)


def test_atomics_race_only_with_plain_accesses(races):
    @jit
    def tally(x, old, PEEK: tl.constexpr):
        i = tl.arange(0, 8)
        tl.store(old + tl.program_id(0) * 8 + i, tl.atomic_add(x + i % 2, 1, sem="relaxed"))
        if PEEK:
            tl.load(x, volatile=True)

    tally[(2,)](x := ints(2), old := ints(16), False)
    assert x.tolist() == [8, 8] and old.tolist() == sorted(list(range(8)) * 2)
    assert "atomically updates x[0], which program (0, 0, 0) read" in complaint(
        tally, 2, x, old, True
    )
