"""`print` and `breakpoint()` in interpreted kernels."""

import bdb
import inspect
import io
import linecache
import pdb
import re
import sys
import threading

import ml_dtypes
import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl

pytestmark = [pytest.mark.devices("interpret"), pytest.mark.usefixtures("device")]


@pytest.fixture
def debug(monkeypatch):
    """Runs a launch with pdb given these commands, and gives what pdb wrote."""

    def run(launch, commands):
        typed, shown = io.StringIO(commands.replace("; ", "\n") + "\n"), io.StringIO()
        debugger = pdb.Pdb(stdin=typed, stdout=shown, nosigint=True, readrc=False)
        monkeypatch.setattr(sys, "breakpointhook", lambda: debugger.set_trace(sys._getframe(1)))
        before = sys.gettrace()
        try:
            launch()
        finally:
            sys.settrace(before)
            debugger.clear_all_breaks()
        return shown.getvalue()

    return run


@pytest.fixture
def stops(monkeypatch):
    """The frame's line and variables at each breakpoint()."""
    seen = []

    def hook():
        frame = sys._getframe(1)
        line = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()
        seen.append((frame.f_code.co_name, line, dict(frame.f_locals)))

    monkeypatch.setattr(sys, "breakpointhook", hook)
    return seen


@triton.jit
def twice(v):
    doubled = v * 2
    return doubled


@triton.jit
def walk(x, n, B: tl.constexpr):
    i = tl.arange(0, B)
    tile = tl.load(x + i)
    breakpoint()
    for j in range(n):
        if j == 1:
            tile = twice(tile)
        else:
            tile += tl.sum(tile)
    tl.store(x + i, tile)


def test_pdb_steps_by_line_through_loops_branches_and_calls(debug):
    x = np.arange(2, dtype=np.int32)
    commands = f"p tile; b {line_of('v * 2')}; c; where; up; p int(j); down; n; p doubled; l; c"
    shown = debug(lambda: walk[1,](x, 2, 2), commands)
    assert "array([0, 1], dtype=int32)" in shown and "array([2, 4], dtype=int32)" in shown
    assert re.search(r"walk\(\)\n-> tile = twice\(tile\)\n> .*twice\(\)\n-> doubled", shown)
    assert "(Pdb) 1\n" in shown and re.search(r"->\s+return doubled", shown)
    assert x.tolist() == [2, 4]


def line_of(text):
    return next(n for n, line in enumerate(linecache.getlines(__file__), 1) if text in line)


def test_next_passes_over_a_call_and_step_enters_only_the_users(debug):
    def visited(command):
        launch = lambda: walk[1,](np.ones(2, np.int32), 2, 2)  # noqa: E731
        shown = debug(launch, f"{command}; " * 8 + "c")
        return set(re.findall(r"(?m)\(\d+\)(\w+)\(\)", shown))

    assert visited("step") == {"walk", "twice"} and visited("next") - {"run"} == {"walk"}


@triton.jit
def clipped(v):
    """Returns from three places."""
    if v > 5:
        return 5
    elif v < 0:
        return 0
    return v


@triton.jit
def winding(n):
    total = 0
    for j in range(n):
        for k in (3, -9):
            total += clipped(j * k) + clipped(k)
        if j % 2 == 0:
            pass
    while total > 10:
        total -= 7
    else:
        total = -total
    last = twice(twice(total))  # noqa: F841


def traced(call):
    """All that Python tells a debugger about this file's kernels."""
    events, names = [], ("winding", "clipped", "twice")

    def trace(frame, event, argument):
        if frame.f_code.co_name in names:
            variables = {name: int(value) for name, value in frame.f_locals.items()}
            events.append((event, frame.f_lineno, variables, argument))
            return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(before)
    return events


def test_an_attached_debugger_sees_what_python_would_show_it(monkeypatch):
    found = traced(lambda: winding[1,](3))
    for function in (clipped, twice):
        monkeypatch.setitem(globals(), function.__name__, function.fn)
    expected = traced(lambda: winding.fn(3))
    assert [event[:2] for event in found] == [event[:2] for event in expected]
    for (*_, ours, result), (*_, pythons, right) in zip(found, expected, strict=True):
        # A loop's own variables end with it.
        assert ours.items() <= pythons.items() and pythons.keys() - ours.keys() <= {"j", "k"}
        assert result == right


@triton.aggregate
class Window:
    start: tl.tensor
    size: tl.constexpr


def test_variables_are_arrays_of_their_own_types(stops):
    @triton.jit
    def kernel(x, NAME: tl.constexpr):
        i = tl.arange(0, 2)
        bits = (i - 1).to(tl.uint8)
        pair = tl.load(x + i), (i > 0)[:, None]
        window = Window(tl.program_id(0), 8)
        block = tl.make_block_ptr(x, (2,), (1,), (0,), (2,), (0,))
        matrix = tl.make_tensor_descriptor(x, (8,), (1,), (8,))
        if tl.program_id(0) == 2:
            breakpoint()
        tl.static_assert((bits, pair, window, block, matrix) is not None)

    kernel[4,](x := np.array([1.5, -3] * 4, ml_dtypes.bfloat16), "text")
    ((name, line, seen),) = stops
    assert (name, line, seen["NAME"], seen["x"]) == (
        "kernel",
        "breakpoint()",
        "text",
        x.ctypes.data,
    )
    for found, expected in [
        (seen["bits"], np.array([255, 0], np.uint8)),
        (seen["pair"][0], x[:2]),
        (seen["pair"][1], np.array([[False], [True]])),
        (seen["window"].start, np.int32(2)),
    ]:
        np.testing.assert_array_equal(found, expected, strict=True)
    with pytest.raises(ValueError, match="read-only"):
        seen["i"][0] = 1


def test_a_combiner_stops_for_each_pair(stops):
    @triton.jit
    def add(a, b):
        breakpoint()
        return a + b

    @triton.jit
    def kernel(out):
        tl.store(out, tl.reduce(tl.arange(0, 4), 0, add))

    kernel[1,](out := np.zeros(1, np.int32))
    assert [(seen["a"], seen["b"]) for *_, seen in stops] == [(0, 1), (2, 3), (1, 5)] and out == 6


def test_set_trace_and_pythonbreakpoint(monkeypatch):
    @triton.jit
    def kernel(n):
        breakpoint()
        import pdb

        pdb.set_trace(header="here")

    calls = []

    def set_trace(header):
        calls.append((header, inspect.currentframe().f_back.f_locals["n"]))

    monkeypatch.setattr(pdb, "set_trace", set_trace)
    monkeypatch.setattr(sys, "breakpointhook", sys.__breakpointhook__)
    monkeypatch.setenv("PYTHONBREAKPOINT", "0")
    kernel[1,](7)
    assert calls == [("here", 7)]


def test_quitting_ends_the_launch_and_a_fault_is_still_located(debug):
    x, threads = np.ones(2, np.int32), threading.active_count()
    with pytest.raises(bdb.BdbQuit):
        debug(lambda: walk[1,](x, 2, 2), "n; q; y")
    assert x.tolist() == [1, 1] and threading.active_count() == threads
    with pytest.raises(triton.InterpreterError, match=r"(?s)out of bounds.*tile = tl.load"):
        debug(lambda: walk[1,](x, 2, 4), "c")


def test_a_search_does_not_stop_or_print(stops, capsys, tmp_path):
    @triton.autotune([triton.Config({"B": 2}), triton.Config({"B": 4})], key=[])
    @triton.jit
    def kernel(x, B: tl.constexpr):
        tl.static_print("built")
        print("ran")
        breakpoint()

    with triton.dump_launches(tmp_path):
        kernel[1,](np.ones(4, np.float32))
    assert len(stops) == 1 and capsys.readouterr().out == "built\nbuilt\nran\n"


def test_print_is_pythons_with_arrays_for_tiles(capsys):
    def body(x, tile, n):
        print("tile", tile, n, sep=" | ", end=";\n")
        print(f"{n:03d} {tile} {n + 1!s:>4}", (tile, None), *(1, 2.5))
        print("sum=%d" % n + " and " + str(tile), "{}-{last}".format(n, last=tile), n % 2)  # noqa
        print()

    @triton.jit
    def kernel(x):
        tile = tl.load(x + tl.arange(0, 2))
        for n in range(2):
            shown(x, tile, n)
        print(f"{tile:.2f} {n_programs()=}", file=sys.stderr)

    shown, n_programs = triton.jit(body), triton.jit(programs)
    kernel[1,](x := np.array([0.1, 2], np.float32))
    found = capsys.readouterr()
    body(None, x, 0), body(None, x, 1)
    assert found == (capsys.readouterr().out, "[0.10 2.00] n_programs()=1\n")


def programs():
    return tl.num_programs(0)


def test_a_format_that_does_not_fit_is_a_located_error():
    @triton.jit
    def kernel(x):
        print(f"{x:d}")

    with pytest.raises(triton.InterpreterError, match=r'(?s)cannot print.*print\(f"\{x:d'):
        kernel[1,](0.5)


@pytest.mark.devices("cpu")
def test_elsewhere_print_is_device_print_and_a_breakpoint_is_refused(capfd, monkeypatch):
    @triton.jit
    def kernel(n):
        print("n", n)

    kernel[1,](5)
    assert capfd.readouterr().out == "pid (0, 0, 0) idx () n: 5\n"
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)
    with pytest.raises(triton.UnsupportedError, match=r"(?s):\d+:5: .*TRITON_INTERPRET=1"):
        walk[1,](np.ones(2, np.int32), 2, 2)
