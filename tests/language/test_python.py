"""Python in kernels. Where it can, a test runs the same function as plain Python for reference."""

import importlib.util
import itertools
import linecache
import runpy
import types
from typing import NamedTuple

import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl

on_the_interpreter = pytest.mark.devices("interpret")


@triton.jit
def on_rows(function: tl.constexpr, rows, out, WIDTH: tl.constexpr):
    row = tl.program_id(0)
    tl.store(out + row, function(*[tl.load(rows + row * WIDTH + n) for n in range(WIDTH)]))


def check_against_python(function, rows, dtype=np.int32):
    rows = np.array(list(rows), dtype)
    out = np.zeros(len(rows), np.int64)
    on_rows[(len(rows),)](triton.jit(function), rows, out, rows.shape[1])
    np.testing.assert_array_equal(out, [function(*row) for row in rows.tolist()])


def branches(a, b, c):
    total = 1
    if a > 0:
        if b > 0:
            return 7
        extra = a * 3
        total += 1
    elif c > 0:
        extra = c
    else:
        return b
    for n in (1, 2):
        if c == n and not a == n:  # noqa: SIM201
            return total * 100
        total += extra
    if 0 < a < 2 or b == 2:
        if c == 0:
            return -total
        total, extra = extra, total
    return total - extra if c < 0 else total * extra


def loops(a, b, c):
    x, y, last = 0, 1, -1
    for last in range(a + 2):
        for j in range(last, b + 4, 2):
            x, y = y, x + y + j
        while x > c + 5:
            x -= 3
            if x & 1:
                y += 1
    for _ in range(5, a, -2):
        y += c
    return x * 1000 + y * 10 + last


@pytest.mark.parametrize("function", [branches, loops])
def test_control_flow_is_pythons(device, function):
    check_against_python(function, itertools.product(range(-1, 3), repeat=3))


def trip_count(start, end, step):
    count, last = 0, start
    for last in range(start, end, step):  # noqa: B007
        count += 1
    return count * 1000 + (last & 0xFF)


def falling(start, end):
    count, last = 0, start
    for last in range(start, end, -(2**29)):  # noqa: B007
        count += 1
    for _ in range(start, end, -(2**31)):
        count += 10
    return count * 1000 + (last & 0xFF)


def test_loops_never_overflow(device):
    low, high = -(2**31), 2**31 - 1
    ends = list(itertools.product([low, low + 5, -3, 88, high - 1, high], repeat=2))
    steps = [low, -(2**30), 2**29 + 1, high]
    near = [(88, -1, -8), (high - 3, high, 2), (low + 3, low, -2), (0, 10, 3), (5, 5, 1)]
    check_against_python(trip_count, [(*pair, step) for pair in ends for step in steps] + near)
    check_against_python(falling, ends)


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_unsigned_loops(device, dtype):
    top = int(np.iinfo(dtype).max)
    rows = [(0, top, top // 3), (top - 9, top, 4), (top, 5, 2), (1, top // 2 + 9, top // 2 + 1)]
    check_against_python(trip_count, rows, dtype)


def test_early_return_from_a_kernel_with_pointers(device):
    @triton.jit
    def kernel(x, out, n):
        row = tl.program_id(0)
        if row >= n:
            return
        if row % 2 == 0:
            if row == 2:
                return
            source = tl.make_block_ptr(x, (8,), (1,), (0,), (4,), (0,))
            target = out + 4 * row
        else:
            source = tl.make_block_ptr(x, (8,), (1,), (row,), (4,), (0,))
            target = out + 4 * row
        tl.store(target + tl.arange(0, 4), tl.load(source))

    x, out = np.arange(1, 9, dtype=np.int32), np.zeros((6, 4), np.int32)
    kernel[(6,)](x, out, 4)
    np.testing.assert_array_equal(out, [x[:4], x[1:5], [0] * 4, x[3:7], [0] * 4, [0] * 4])


@pytest.mark.parametrize(
    "row",
    [
        "if key == {k}: return total + {k} ** 2\n    total += 1",
        "elif {k} % 7 != 3 and key <= {k}:\n     if key == 20: return 0\n     total = {k} * key",
    ],
    ids=["returns", "elifs"],
)
def test_a_generated_table_of_many_rows(device, row, tmp_path):
    count = 200 if device == "interpret" else 24
    rows = ["total = key", "if key < 0: total = 5", *(row.format(k=k) for k in range(count))]
    (path := tmp_path / "table.py").write_text(
        "\n    ".join(["def f(key):", *rows, "return total"])
    )
    check_against_python(runpy.run_path(path)["f"], [(key,) for key in range(-1, count + 2)])


def test_a_zero_step_at_run_time_makes_no_iteration(device):
    on_rows[(2,)](
        triton.jit(trip_count), np.int32([[3, 9, 0], [9, 3, 0]]), out := np.zeros(2, "i8"), 3
    )
    np.testing.assert_array_equal(out, [3, 9])


@on_the_interpreter
def test_constants_stay_constant_past_an_early_return(device):
    @triton.jit
    def kernel(out):
        row, size = tl.program_id(0), 1
        if row > 0:
            for size in tl.static_range(1, 3):
                if row == size:
                    return
            tl.store(out + 2 * row + tl.arange(0, size), row)

    kernel[(4,)](out := np.zeros(8, np.int32))
    np.testing.assert_array_equal(out, [0] * 6 + [3, 3])


@on_the_interpreter
def test_a_known_variable_stays_known_past_many_returns(device):
    @triton.jit
    def kernel(out, n):
        if n < 0:
            return
        size = 4
        for k in tl.static_range(40):
            if n == k:
                return
        tl.store(out + tl.arange(0, size), n)

    kernel[(1,)](out := np.zeros(4, np.int32), 50)
    np.testing.assert_array_equal(out, [50] * 4)


class Window(NamedTuple):
    pointer: object
    bounds: tuple


@triton.jit
def weighted(first, *rest, weight=2, bias=None):
    total = first
    for value in rest:
        total += value * weight
    return total if bias is None else total + bias


@triton.constexpr_function
def doubled(size):
    return [size, size * 2][-1]


def test_tuples_calls_and_constants(device):
    shift = tl.constexpr(100)

    @triton.jit
    def kernel(window, out, nothing, MODE: tl.constexpr, reduce: tl.constexpr, B: tl.constexpr = 2):
        half = doubled(B)
        i = tl.arange(0, half)
        low, *others = window.bounds
        parts = [tl.load(window.pointer + n * half + i) for n in range(3) if n != 1]
        state = Window(out, (parts[0], 0))
        for _ in range(low, others[-1]):
            state = Window(state.pointer + half, (state.bounds[0] * 2, state.bounds[1] + 1))
        if nothing is None and MODE in ("sum", "mean") and len(parts) == 2:
            tl.store(out + i, weighted(*parts, parts[1], weight=3) + weighted(i, bias=shift))
        tl.store(state.pointer + i, state.bounds[0] + reduce(parts[1]) + max(low, 0, state[1][1]))

    x, out = np.arange(12, dtype=np.int32), np.zeros((3, 4), np.int32)
    kernel[(1,)](Window(x, (1, 9, 3)), out, None, "sum", tl.sum)
    expected = [x[:4] + 6 * x[8:] + np.arange(4) + 100, [0] * 4, 4 * x[:4] + x[8:].sum() + 2]
    np.testing.assert_array_equal(out, expected)


@triton.aggregate
class Running:
    total: tl.tensor
    count: tl.tensor
    LIMIT: tl.constexpr = 3

    @triton.jit
    def __add__(self, values):
        return Running(self.total + values, self.count + 1, self.LIMIT)

    @triton.jit
    def is_full(self):
        return self.count >= self.LIMIT


def test_aggregates(device):
    @triton.jit
    def kernel(x, out, n):
        i = tl.arange(0, 4)
        state = Running(tl.zeros((4,), tl.int32), count=tl.to_tensor(0))
        for row in range(n):
            if not state.is_full():
                state += tl.load(x + row * 4 + i)
        state = tl.aggregate_replace(state, total=state.total * state.count)
        tl.static_assert(isinstance(state.LIMIT, tl.constexpr))
        tl.store(out + i, state.total)

    x, out = np.arange(20, dtype=np.int32).reshape(5, 4), np.zeros(4, np.int32)
    kernel[(1,)](x, out, 5)
    np.testing.assert_array_equal(out, x[:3].sum(0) * 3)


@on_the_interpreter
def test_a_variable_is_a_run_time_value_and_a_constexpr_is_pythons(device):
    @triton.jit
    def kernel(out, one, A: tl.constexpr):
        variable = A
        constant: tl.constexpr = A
        for n, value in enumerate((variable // 2, constant // 2, A.value % 2, one.to(tl.int64))):
            tl.store(out + n, value)
        tl.static_assert(variable.dtype == tl.int32 and tl.cdiv(7, 2) == 4)

    out = np.zeros(4, np.int32)
    kernel[(1,)](out, 1, -7)
    np.testing.assert_array_equal(out, [-3, -4, 1, 1])


@triton.jit
def step_for(direction):
    if direction < 0:
        return -9
    return 9


@triton.jit
def steps_unless(flag):
    if flag:
        return 9, 9
    return -9, -7


def test_a_choice_between_equal_constants_is_a_variable(device):
    @triton.jit
    def either(flag):
        if flag:
            return -7
        return -7

    @triton.jit
    def kernel(out, given):
        tl.store(out, either(given) // 2)
        tl.store(out + 1, (-7 if given else 1 - 8) // 2)

    kernel[(1,)](out := np.zeros(2, np.int32), 5)
    np.testing.assert_array_equal(out, [-3, -3])


def test_a_choice_by_a_variable_is_a_variable_even_if_it_is_known(device):
    @triton.jit
    def kernel(out, given):
        held = -2
        for at, variable in enumerate((given, held)):
            found = step_for(variable), steps_unless(variable > 0)[1], -9 if variable else 9
            for n, value in enumerate(found):
                tl.store(out + 4 * at + n, value // 2)
        tl.store(out + 3, step_for(-2) // 2)
        tl.store(out + 7 + tl.arange(0, 2 ** (0 if held < 0 else 1)), 1)

    kernel[(1,)](out := np.zeros(8, np.int32), -2)
    np.testing.assert_array_equal(out, [-4, -3, -4, -5, -4, -3, -4, 1])


@on_the_interpreter
def test_a_name_may_change_its_type_in_a_loop_if_nothing_reads_it(device):
    @triton.jit
    def kernel(out, n):
        x = 1.5
        tl.store(out, x)
        for row in range(1, n):
            x = tl.arange(0, 2) + row
            tl.store(out + row, tl.sum(x))

    out = np.zeros(3, np.float32)
    kernel[(1,)](out, 3)
    np.testing.assert_array_equal(out, [1.5, 3, 5])


@on_the_interpreter
def test_annotations_specialization_and_heuristics(device):
    @triton.heuristics({"EVEN": lambda args: args["free"] % 2 == 0})
    @triton.jit(do_not_specialize=["free"])
    def kernel(out, wide: tl.int64, real: "tl.float64", free, one, EVEN: "tl.constexpr"):
        tl.static_assert(wide.dtype is tl.int64 and real.dtype is out.dtype.element_ty)
        tl.static_assert(isinstance(free, tl.tensor) and not isinstance(one, tl.tensor))
        tl.store(out, real + (wide << 40) + EVEN)

    out = np.zeros(1)
    kernel[(1,)](out, 1, 0.1, 1, 1)
    assert out[0] == 2**40 + 0.1


@triton.jit
def power(x, N: tl.constexpr):
    if N == 0:
        return 1
    return x * power(x, N - 1)


@on_the_interpreter
def test_recursion_that_ends_at_compile_time(device):
    out = np.zeros(1)
    on_rows[(1,)](lambda x: power(x, 40), np.array([2.0]), out, 1)
    assert out[0] == 2.0**40


SOURCE = """\
import xdsl_xpu as triton
import xdsl_xpu.language as tl
if True:
\t@triton.jit
\tdef größe(出力, FAIL: tl.constexpr):
\t\t'''A docstring
that is not indented.'''
\t\té = 'ü'; tl.static_assert(not FAIL)
\t\ttl.store(出力, 42)
"""


def from_a_file(folder):
    path = folder / "naïve.py"
    path.write_bytes(SOURCE.replace("\n", "\r\n").encode())
    spec = importlib.util.spec_from_file_location("naive", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.größe


def from_a_notebook(_):
    name, namespace = "<ipython-input-1-abc>", {"__name__": "__main__"}
    linecache.cache[name] = len(SOURCE), None, SOURCE.splitlines(keepends=True), name
    exec(compile(SOURCE, name, "exec"), namespace)
    return namespace["größe"]


@pytest.mark.parametrize("load", [from_a_file, from_a_notebook])
def test_tabs_crlf_and_other_alphabets(device, load, tmp_path):
    kernel, out = load(tmp_path), np.zeros(1, np.int32)
    kernel[(1,)](out, False)
    assert out[0] == 42
    with pytest.raises(triton.CompilationError) as caught:
        kernel[(1,)](out, True)
    assert ":8:12: error" in str(caught.value)
    assert "\n\t\t" + " " * 9 + "^" * 26 in str(caught.value)


class Settings:
    scale = 2


TABLE = {"shift": 1}
OFFSET = tl.constexpr(10)


def plain_helper(x):
    return x + TABLE["shift"]


@on_the_interpreter
def test_whatever_a_kernel_reads_is_watched(device, monkeypatch):
    captured = 0

    @triton.jit
    def kernel(out):
        tl.store(out, plain_helper(OFFSET) * Settings.scale + captured)

    def result():
        kernel[(1,)](out := np.zeros(1, np.int32))
        return out[0]

    assert result() == 22
    assert not kernel.globals_changed()
    monkeypatch.setitem(globals(), "OFFSET", tl.constexpr(20))
    assert result() == 42
    monkeypatch.setitem(TABLE, "shift", 2)
    assert result() == 44
    monkeypatch.setattr(Settings, "scale", 3)
    assert result() == 66
    captured = 1
    assert result() == 67
    monkeypatch.setitem(globals(), "plain_helper", lambda x: x)
    assert result() == 61


def test_the_default_precision_is_part_of_the_key(monkeypatch):
    @triton.jit
    def kernel(x):
        at = x + tl.arange(0, 256).reshape(16, 16)
        tl.store(at, tl.dot(tl.load(at), tl.load(at)))

    def text():
        return triton.compile(triton.ASTSource(kernel, {"x": "*fp32"}), target="pvc").asm["ttir"]

    monkeypatch.delenv("TRITON_F32_DEFAULT", raising=False)
    assert "tf32" in text()
    monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
    assert "tf32" not in text()


def test_a_constexpr_acts_like_its_value_on_the_host():
    size = tl.constexpr(8)
    assert [size * 2 + 1 == 17, 20 // size == 2, size < 9, -size == -8] == [True] * 4
    assert list(range(size))[-1] == 7 and {size: 1}[8] == 1 and tl.cdiv(20, size) == 3
    assert tl.constexpr(tl.float16) == tl.float16 == tl.constexpr(tl.float16)
    assert tl.constexpr(tl.float16).is_fp16() and doubled(size) == 16


def test_repr_names_the_compiled_kernel(device):
    @triton.jit(repr=lambda of: f"fill_{of.signature['out'][1:]}_{of.constants['VALUE']}")
    def kernel(out, VALUE: tl.constexpr):
        tl.store(out, VALUE)

    out = np.zeros(1, np.float32)
    assert kernel[(1,)](out, 7).name == "fill_fp32_7" and out[0] == 7
    with pytest.raises(triton.CompilationError, match="must give an identifier"):
        kernel[(1,)](out, 0.5)


def test_the_current_target_follows_the_device():
    @triton.jit
    def kernel(out):
        tl.store(out, tl.target_info.current_target().arch == "pvc")

    for name in ("cpu", "emulate:pvc", "cpu"):
        with triton.use_device(name):
            kernel[(1,)](out := np.full(1, 9, np.int32))
        assert out[0] == (name != "cpu")


def test_a_constant_range_is_a_sequence(device):
    @triton.jit
    def kernel(out):
        for at, value in enumerate(reversed(range(1, 8, 2))):
            tl.store(out + at, value * 10 + (tl.program_id(0) + value in range(3, 6)))

    kernel[(1,)](out := np.zeros(4, np.int32))
    np.testing.assert_array_equal(out, [70, 51, 31, 10])


@on_the_interpreter
def test_a_global_that_is_defined_after_a_failed_launch_is_watched(device, monkeypatch):
    @triton.jit
    def kernel(out):
        tl.store(out, LATE)  # noqa: F821

    with pytest.raises(triton.CompilationError, match="not defined"):
        kernel[(1,)](out := np.zeros(1, np.int32))
    for value in (2, 3):
        monkeypatch.setitem(globals(), "LATE", value)
        kernel[(1,)](out)
        assert out[0] == value


@on_the_interpreter
def test_whole_modules_and_foreign_arrays_are_watched(device):
    settings, table = types.ModuleType("settings"), pytest.importorskip("torch").zeros(2000)
    settings.np = np

    @triton.jit
    def kernel(out, SETTINGS: tl.constexpr, NAME: tl.constexpr):
        tl.store(out, getattr(settings, NAME) * 100 + table[999].item())
        tl.store(out + 1, SETTINGS.size)

    for settings.size, table[999] in [(1, 5), (2, 5), (2, 6)]:
        kernel[(1,)](out := np.zeros(2, np.int32), settings, "size")
        assert list(out) == [settings.size * 100 + table[999], settings.size]


@on_the_interpreter
def test_tritons_rarer_spellings(device):
    @triton.jit
    def kernel(out, n):
        a: tl.constexpr
        a, b = -7, -7
        tl.static_assert(a.type == tl.constexpr_type(-7), f"never made of {n}")
        tl.store(out, a // 2, cache_modifier="wb", eviction_policy="evict_normal")
        tl.store(out + 1, b // 2, cache_modifier="none")
        assert tl.randint(7, n * 1.0) == tl.randint(7, n)
        if n > 5:
            return 0
        tl.store(out + 2, 3 in (2, n))

    kernel[(1,)](out := np.zeros(3, np.int32), 3)
    np.testing.assert_array_equal(out, [-4, -3, 1])


@tl.core.builtin
def ramp(start, length, *, _semantic):
    first = _semantic.to_tensor(start).to(tl.int32, _semantic=_semantic)
    return tl.arange(0, length.value, _semantic=_semantic).__add__(first, _semantic=_semantic)


def test_spellings_of_libraries_and_generators(device):
    @triton.jit
    def kernel(out, _7):
        WIDTH: tl.constexpr
        if (WIDTH := 4) > 0:
            tl.static_assert(WIDTH.type == tl.constexpr_type(4))
        tl.static_assert((_7, 4).type == tl.tuple_type([tl.int32, WIDTH.type]))
        tl.static_assert(_7[:, None].shape == _7[None, :].shape == (1,))
        tl.store(out + ramp(0, WIDTH), ramp(10, WIDTH)[slice(None), :] + _7[:, None])

    kernel[(1,)](out := np.zeros(4, np.int32), 42)
    np.testing.assert_array_equal(out, [52, 53, 54, 55])


def test_types_and_constant_fields_on_the_host():
    assert tl.str_to_ty(("*bf16", "i32"), None) == tl.tuple_type(
        [tl.pointer_type(tl.bfloat16), tl.int32]
    )
    state = Running(None, None, 16)
    assert isinstance(state.LIMIT, tl.constexpr) and np.zeros(state.LIMIT).size == 16
    assert state.LIMIT.value == 16 and isinstance(state.LIMIT, int) and f"{state.LIMIT}" == "16"
    assert tl.aggregate_replace(state, LIMIT="wide").LIMIT.value == "wide"
