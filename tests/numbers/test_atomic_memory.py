"""Atomics are exact when programs collide, and their order binds the whole program."""

import ml_dtypes
import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from xdsl_xpu.core.errors import CompilationError, UnsupportedError

UFUNCS = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
INTEGERS = [np.int32, np.uint32, np.int64, np.uint64]


@pytest.fixture
def programs(device, is_simulated):
    """The interpreter runs one program at a time, so more would show nothing."""
    return 16 if device == "interpret" else 64 if is_simulated else 2048


@triton.jit
def scatter(targets, indices, values, KINDS: tl.constexpr):
    offsets = tl.program_id(0) * 32 + tl.arange(0, 32)
    index, value = tl.load(indices + offsets), tl.load(values + offsets)
    for n in tl.static_range(len(KINDS)):
        getattr(tl, "atomic_" + KINDS[n])(targets[n] + index, value, index >= 0, sem="relaxed")


@pytest.mark.parametrize(
    ("dtype", "kinds"),
    [(dtype, tuple(UFUNCS)) for dtype in INTEGERS]
    + [(dtype, ("add", "max", "min")) for dtype in (np.float32, np.float64)]
    + [(dtype, ("add",)) for dtype in (np.float16, ml_dtypes.bfloat16)],
)
def test_colliding_scatters(device, programs, dtype, kinds):
    random, count, bins = np.random.default_rng(0), programs * 32, 97
    indices = random.integers(-1, bins, count, np.int32)
    if np.issubdtype(dtype, np.integer):
        values = random.integers(0, 1 << 64, count, np.uint64).astype(dtype)
    else:  # whole numbers whose sums stay exact in any order
        values = (random.integers(-2, 3, count) * (random.random(count) < 0.3)).astype(dtype)
    # One element in, so that 16-bit elements share words with neighbours that must not change.
    rooms = [np.ones(bins + 2, dtype) for _ in kinds]
    scatter[(programs,)](tuple(room[1:-1] for room in rooms), indices, values, kinds, num_warps=2)
    for kind, room in zip(kinds, rooms, strict=True):
        expected = np.ones(bins + 2, dtype)
        UFUNCS[kind].at(expected, indices[indices >= 0] + 1, values[indices >= 0])
        np.testing.assert_array_equal(room, expected, kind)


@pytest.mark.parametrize("dtype", [np.int16, np.float16, np.int32, np.float32, np.int64])
def test_compare_exchange_has_one_winner_for_each_element(device, programs, dtype):
    @triton.jit
    def claim(owners, seen):
        slots, kind = tl.arange(0, 8), owners.dtype.element_ty
        mine = tl.full((8,), tl.program_id(0) + 1, tl.int32).to(kind)
        old = tl.atomic_cas(owners + slots, tl.zeros((8,), kind), mine)
        tl.store(seen + tl.program_id(0) * 8 + slots, old)

    owners, seen = np.zeros(10, dtype), np.zeros((programs, 8), dtype)
    claim[(programs,)](owners[1:], seen)
    assert owners[0] == owners[9] == 0
    winner = np.arange(1, programs + 1)[:, None] == owners[1:9]
    assert winner.any(0).all()
    np.testing.assert_array_equal(seen, np.where(winner, 0, owners[1:9]))


@pytest.mark.parametrize("dtype", [np.int8, np.float16])
def test_narrow_loads_and_stores_leave_their_neighbours(device, dtype):
    @triton.jit
    def copy(source, target):
        offsets = tl.program_id(0) + 3 * tl.arange(0, 16)
        tl.atomic_store(target + offsets, tl.atomic_load(source + offsets))

    source, target = np.arange(-24, 24).astype(dtype), np.full(48, 99, dtype)
    copy[(2,)](source, target, num_warps=1)
    np.testing.assert_array_equal(target, np.where(np.arange(48) % 3 == 2, 99, source))


def test_exchange_loses_no_value(device, programs):
    @triton.jit
    def swap(slot, taken):
        tl.store(taken + tl.program_id(0), tl.atomic_xchg(slot, tl.program_id(0) + 1))

    slot, taken = np.zeros(1, np.int32), np.zeros(programs, np.int32)
    swap[(programs,)](slot, taken)
    assert sorted([*taken, *slot]) == list(range(programs + 1))


@pytest.mark.parametrize("dtype", [np.int32, np.float32, ml_dtypes.bfloat16])
def test_an_update_gives_the_old_value_or_zero_behind_its_mask(device, dtype):
    @triton.jit
    def kernel(x, old):
        offsets = tl.arange(0, 32)
        tl.store(old + offsets, tl.atomic_add(x + offsets, 3, offsets % 3 != 0))

    first, inside = np.arange(-16, 16), np.arange(32) % 3 != 0
    x, old = first.astype(dtype), np.ones(32, dtype)
    kernel[(1,)](x, old, num_warps=1)
    np.testing.assert_array_equal(x, first + 3 * inside)
    np.testing.assert_array_equal(old, first * inside)


def test_a_program_acquires_what_it_has_released(device):
    @triton.jit
    def kernel(x, out):
        offsets = tl.arange(0, 64)
        tl.atomic_store(x + offsets, offsets + 1, sem="release")
        tl.store(out + offsets, tl.atomic_load(x + 63 - offsets, sem="acquire"))

    out = np.zeros(64, np.int32)
    kernel[(1,)](np.zeros(64, np.int32), out, num_warps=4)
    np.testing.assert_array_equal(out, 64 - np.arange(64))


def test_a_volatile_load_sees_another_program_write(device, programs):
    @triton.jit
    def queue(tickets, serving):
        turn = tl.atomic_add(tickets, 1, sem="relaxed")
        while tl.load(serving, volatile=True) != turn:
            pass
        tl.atomic_add(serving, 1, sem="relaxed")

    serving = np.zeros(1, np.int32)
    queue[(programs // 8,)](np.zeros(1, np.int32), serving, num_warps=2)
    assert serving[0] == programs // 8


def test_message_passing(device, programs):
    @triton.jit
    def relay(tickets, ready, tiles, POLL: tl.constexpr):
        # A ticket makes sure that the program waited for has started.
        turn, offsets = tl.atomic_add(tickets, 1, sem="relaxed"), tl.arange(0, 256)
        if POLL:
            tl.atomic_poll(ready + turn, 1, sem="acquire")
        else:
            while tl.atomic_load(ready + turn, sem="acquire") == 0:
                pass
        # Reversed, so that each warp reads what another wrote.
        received = tl.load(tiles + turn * 256 + 255 - offsets)
        tl.store(tiles + (turn + 1) * 256 + offsets, received + 1)
        tl.atomic_store(ready + turn + 1, 1, sem="release")

    for poll in (False, True):
        ready, tiles = np.zeros(programs + 1, np.int32), np.zeros((programs + 1, 256), np.int32)
        ready[0], tiles[0] = 1, np.arange(256)
        relay[(programs,)](np.zeros(1, np.int32), ready, tiles, poll)
        np.testing.assert_array_equal(tiles[-1], np.arange(256) + programs)


def test_a_lock_around_a_tile_of_several_warps(device, programs):
    @triton.jit
    def add_under_lock(lock, total):
        offsets = tl.arange(0, 512)
        while tl.atomic_cas(lock, 0, 1, sem="acquire") != 0:
            pass
        tl.store(total + offsets, tl.load(total + offsets) + offsets)
        tl.atomic_xchg(lock, 0, sem="release")

    lock, total = np.zeros(1, np.int32), np.zeros(512, np.int32)
    add_under_lock[(programs,)](lock, total, num_warps=4)
    np.testing.assert_array_equal(total, programs * np.arange(512))
    assert lock[0] == 0


def test_replicated_elements_are_updated_once_and_every_copy_sees_it(device):
    @triton.jit
    def kernel(x, sums, counter, out):
        rows, columns = tl.arange(0, 4), tl.arange(0, 64)
        offsets = rows[:, None] * 64 + columns
        before = tl.atomic_add(sums + rows, tl.sum(tl.load(x + offsets), 1))
        old = tl.atomic_add(counter + tl.arange(0, 1), 1)
        tl.store(out + offsets, before[:, None] + old[:, None] + columns)

    x, out = np.arange(256, dtype=np.int32).reshape(4, 64), np.zeros((4, 64), np.int32)
    sums, counter = np.int32([10, 20, 30, 40]), np.int32([700])
    kernel[(1,)](x, sums, counter, out)
    np.testing.assert_array_equal(sums, x.sum(1) + np.int32([10, 20, 30, 40]))
    np.testing.assert_array_equal(out, np.c_[[710, 720, 730, 740]] + np.arange(64))
    assert counter[0] == 701


def test_float_extremes_are_ordered_by_value(device):
    @triton.jit
    def kernel(least, most, values, old):
        offsets = tl.arange(0, 64)
        tl.store(old + offsets, tl.atomic_min(least + offsets, tl.load(values + offsets)))
        tl.atomic_max(most + offsets, tl.load(values + offsets))

    ascending = np.float32([-np.inf, -2, -1e-40, -0.0, 0.0, 1e-40, 3, np.inf])
    stored, given = np.divmod(np.arange(64), 8)
    least, most, old = ascending[stored], ascending[stored], np.zeros(64, np.float32)
    kernel[(1,)](least, most, ascending[given], old)
    assert least.tobytes() == ascending[np.minimum(stored, given)].tobytes()
    assert most.tobytes() == ascending[np.maximum(stored, given)].tobytes()
    assert old.tobytes() == ascending[stored].tobytes()


def test_descriptor_atomics_stay_inside_the_matrix(device):
    @triton.jit
    def kernel(out):
        matrix = tl.make_tensor_descriptor(out, (5, 12), (16, 1), (8, 16))
        matrix.atomic_add((0, 0), tl.full((8, 16), 2, tl.int32))

    out = np.zeros((8, 16), np.int32)
    kernel[(3,)](out)
    np.testing.assert_array_equal(out, np.pad(np.full((5, 12), 6), [(0, 3), (0, 4)]))


@pytest.mark.parametrize("dtype", [np.uint32, np.float16, ml_dtypes.bfloat16])
def test_descriptor_extremes_follow_the_type(device, dtype):
    @triton.jit
    def kernel(least, most, values):
        given = tl.load(values + tl.arange(0, 64))
        tl.make_tensor_descriptor(least, (64,), (1,), (64,)).atomic_min((0,), given)
        tl.make_tensor_descriptor(most, (64,), (1,), (64,)).atomic_max((0,), given)

    words = [0, 1, 2, 9, 2**31 - 1, 2**31, 2**31 + 1, 2**32 - 1]
    floats = [-np.inf, -2, -1, -0.0, 0.0, 1, 3, np.inf]
    ascending = np.array(words if dtype is np.uint32 else floats, dtype)
    stored, given = np.divmod(np.arange(64), 8)
    least, most = ascending[stored], ascending[stored]
    kernel[(1,)](least, most, ascending[given], num_warps=4)
    assert least.tobytes() == ascending[np.minimum(stored, given)].tobytes()
    assert most.tobytes() == ascending[np.maximum(stored, given)].tobytes()


def test_a_poll_with_a_timeout_tells_which_flags_came(device):
    @triton.jit
    def kernel(flags, out, long):
        i = tl.arange(0, 4)
        tl.store(out + i, tl.atomic_poll(flags + i, 9, timeout_ns=1000))
        tl.store(out + 4, tl.atomic_poll(flags, 9, timeout_ns=0))
        tl.store(out + 5, tl.atomic_poll(flags + 1, 9, timeout_ns=long))

    kernel[(1,)](np.int32([0, 9, 9, 1]), out := np.full(6, -1, np.int32), 2**63)
    assert out.tolist() == [0, 1, 1, 0, 0, 1]


@pytest.mark.devices("interpret")
@pytest.mark.parametrize(
    ("dtype", "sem", "expected"),
    [(ml_dtypes.float8_e5m2, "relaxed", "fp8e5|float8"), (np.int32, "seq_cst", "acq_rel")],
)
def test_a_bad_type_or_order_is_refused_at_the_call(device, dtype, sem, expected):
    @triton.jit
    def kernel(x, SEM: tl.constexpr):
        tl.atomic_add(x, tl.load(x), sem=SEM)

    with pytest.raises(CompilationError, match=expected) as caught:
        kernel[(1,)](np.zeros(4, dtype), sem)
    assert "tl.atomic_add" in caught.value.spans[0].excerpt()[0]


@pytest.mark.devices("cpu", "simulate:pvc")
@pytest.mark.parametrize("user", ["map_elementwise", "reduce", "scan"])
def test_an_atomic_in_a_function_of_elements_is_refused(device, user):
    """A GPU would run it in one lane only, as it does any scalar atomic."""

    @triton.jit
    def count(address, other):
        return other + tl.atomic_add(address.to(tl.pointer_type(tl.int64)), 1, sem="relaxed")

    @triton.jit
    def kernel(x, USER: tl.constexpr):
        addresses = (x + tl.arange(0, 32)).to(tl.int64)
        if USER == "map_elementwise":
            tl.map_elementwise(count, addresses, addresses)
        else:
            (tl.reduce if USER == "reduce" else tl.associative_scan)(addresses, 0, count)

    with pytest.raises(UnsupportedError, match=f"given to {user} cannot have") as caught:
        kernel[(1,)](np.zeros(32, np.int64), user)
    assert "tl.atomic_add" in caught.value.spans[0].excerpt()[0]
