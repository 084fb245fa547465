"""After any change to what a kernel read, a warm process and a warm disk cache see it."""

import dataclasses
import enum
import functools
import importlib.util
import logging
import math
import os
import sys
import types
import typing

import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from launch_kit import fresh, python
from xdsl_xpu.language import frontend

pytestmark = [pytest.mark.devices("cpu"), pytest.mark.usefixtures("device")]
HEADER = "import numpy as np, xdsl_xpu as xpu, xdsl_xpu.language as tl\n"


def stored_by(kernel, *arguments):
    kernel[1,](out := np.zeros(1, np.int32), *arguments)
    return int(out[0])


@pytest.fixture
def translations(monkeypatch):
    made, build = [], frontend.build_module
    monkeypatch.setattr(frontend, "build_module", lambda *x: made.append(x[0]) or build(*x))
    return made


def load(path, text):
    path.write_text(HEADER + text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_keywords_from_a_mapping_are_read():
    settings = {"value": 1}

    @xpu.jit
    def kernel(out):
        tl.store(out, **settings)

    for settings["value"] in (2, 3):
        assert stored_by(kernel) == stored_by(fresh(kernel)) == settings["value"]


# ---- Constants that are objects ----


@xpu.jit
def store_size(out, SETTINGS: tl.constexpr):
    tl.store(out, SETTINGS.size() if hasattr(SETTINGS, "size") else SETTINGS.n)


def method_of_a_named_tuple(n):
    class Tile(typing.NamedTuple):
        rows: int

        def size(self):
            return self.rows * n

    return Tile(1)


def method_of_an_enum(n):
    class Tile(enum.Enum):
        SMALL = 1

        def size(self):
            return self.value * n

    return Tile.SMALL


class Slotted:
    __slots__ = ("n",)


class MoreSlotted(Slotted):
    __slots__ = ("other",)


class Table(dict):
    pass


class Number(int):
    pass


def with_n(make):
    def made(n):
        settings = make()
        settings.n = n
        return settings

    return made


OBJECTS = {
    "method of a named tuple": method_of_a_named_tuple,
    "method of an enum": method_of_an_enum,
    "closure in a namespace": lambda n: types.SimpleNamespace(size=lambda: n),
    "default": lambda n: types.SimpleNamespace(size=lambda n=n: n),
    "partial": lambda n: types.SimpleNamespace(size=functools.partial(abs, -n)),
    "method of a list": lambda n: types.SimpleNamespace(size=([0] * n).__len__),
    "method of an array": lambda n: types.SimpleNamespace(size=np.full(1, n).item),
    "inherited slot": with_n(MoreSlotted),
    "attribute of a dict": with_n(Table),
    "attribute of a number": with_n(Number),
    "attribute of a function": with_n(lambda: lambda: None),
    "attribute of a kernel": with_n(lambda: fresh(store_size)),
    "attribute of a class": with_n(lambda: type("Settings", (), {})),
}


@pytest.mark.parametrize("name", OBJECTS)
def test_constants_that_differ_in_any_part_give_different_kernels(name):
    make = OBJECTS[name]
    assert [stored_by(store_size, make(n)) for n in (2, 3, 2)] == [2, 3, 2]


def test_an_equal_constant_is_not_translated_again(translations, cold_cache):
    @dataclasses.dataclass
    class Settings:
        n: int
        tiles: list

    kernel = fresh(store_size)
    assert [stored_by(kernel, Settings(4, [1.5])) for _ in range(3)] == [4] * 3
    assert stored_by(fresh(store_size), Settings(4, [])) == 4
    assert len(translations) == 1


# ---- Globals, and what Python functions reach ----


class Proxy:
    __slots__ = ("unset",)

    def __getattr__(self, name):
        return Proxy()


STATE = {"n": 0}
SIZE = tl.constexpr(0)


def from_a_global(monkeypatch):
    return lambda: STATE["n"], lambda n: monkeypatch.setitem(STATE, "n", n)


def from_a_key(monkeypatch):
    table = {0: None}
    return lambda: next(iter(table)), lambda n: table.clear() or table.update({n: None})


def from_a_constexpr(monkeypatch):
    return lambda: SIZE + 0, lambda n: monkeypatch.setattr(SIZE, "value", n)


def from_the_environment(monkeypatch):
    return lambda: int(os.getenv("SPLITS")), lambda n: monkeypatch.setenv("SPLITS", str(n))


def from_an_import(monkeypatch):
    def read():
        import late_settings

        return late_settings.n

    monkeypatch.setitem(sys.modules, "late_settings", module := types.ModuleType("late_settings"))
    return read, functools.partial(setattr, module, "n")


def from_a_long_chain(monkeypatch):
    proxy, chain = Proxy(), (last := [0])
    for _ in range(5000):
        chain = [chain]

    def read():
        link = proxy and chain
        while isinstance(link, list):
            link = link[0]
        return link

    return read, functools.partial(last.__setitem__, 0)


def from_a_buffer(monkeypatch):
    data = bytearray(1)
    return lambda: data[0], functools.partial(data.__setitem__, 0)


def from_new_code(monkeypatch):
    def read():
        pass

    return read, lambda n: setattr(read, "__code__", eval(f"lambda: {n}").__code__)


@pytest.mark.parametrize(
    "case",
    [
        *(from_a_global, from_a_key, from_a_constexpr, from_the_environment, from_an_import),
        *(from_a_long_chain, from_a_buffer, from_new_code),
    ],
)
def test_what_a_python_function_reads_is_seen(case, monkeypatch):
    read, change = case(monkeypatch)

    @xpu.jit
    def kernel(out):
        tl.store(out, read())

    for n in (2, 3):
        change(n)
        assert [stored_by(kernel), stored_by(fresh(kernel))] == [n, n]


def test_a_name_that_a_module_gets_later_is_seen():
    settings = types.ModuleType("settings")

    @xpu.jit
    def kernel(out):
        tl.store(out, getattr(settings, "n", 1))

    assert stored_by(kernel) == 1
    settings.n = 2
    assert stored_by(kernel) == 2


def test_a_read_is_repeated_after_a_call_that_may_change_it():
    settings = types.SimpleNamespace(n=1, wanted=1)

    def configure():
        settings.n = settings.wanted

    @xpu.jit
    def kernel(out):
        tl.static_assert(settings.n > 0)
        configure()
        tl.store(out, settings.n)

    assert stored_by(kernel) == 1
    settings.wanted = 2
    assert stored_by(fresh(kernel)) == 2


def test_a_method_that_begins_to_change_its_aggregate_in_a_loop(monkeypatch):
    @xpu.aggregate
    class Steps:
        n: int

        def advance(self):
            self.n += STATE["n"]

    @xpu.jit
    def kernel(out, n):
        steps = Steps(1)
        for _ in range(n):
            tl.store(out, steps.n)
            Steps.advance(steps)

    assert stored_by(kernel, 3) == 1
    monkeypatch.setitem(STATE, "n", 2)
    assert stored_by(fresh(kernel), 3) == 5


def test_objects_that_a_branch_took_for_equal_are_compared_again():
    first, second = types.SimpleNamespace(n=1), types.SimpleNamespace(n=1)

    @xpu.jit
    def kernel(out, n):
        tl.store(out, (first if n > 5 else second).n)

    assert stored_by(kernel, 3) == 1
    second.n = 2
    for each in (kernel, fresh(kernel)):
        with pytest.raises(xpu.CompilationError, match="need one type"):
            stored_by(each, 3)


def test_a_jit_method_that_is_replaced_with_a_known_kernel():
    one, two = xpu.jit(give_one), xpu.jit(give_two)
    operation = xpu.aggregate(type("Operation", (), {"apply": one}))()

    @xpu.jit
    def kernel(out):
        tl.store(out, (one(0) + two(0)) * 10 + operation.apply())

    assert stored_by(kernel) == 31
    type(operation).apply = two
    assert [stored_by(kernel), stored_by(fresh(kernel))] == [32, 32]


def give_one(_):
    return 1


def give_two(_):
    return 2


def test_a_function_of_tensors_is_translated_in_each_process(translations, compiles, cold_cache):
    def shifted(x):
        return x + STATE["n"]

    @xpu.jit
    def kernel(out):
        tl.store(out, shifted(tl.load(out)))

    assert [stored_by(kernel), stored_by(kernel), stored_by(fresh(kernel))] == [0] * 3
    assert (len(translations), len(compiles)) == (2, 1)


def test_a_warm_launch_runs_none_of_the_programs_functions(translations, cold_cache, capsys):
    log = logging.getLogger("tiles")

    @xpu.constexpr_function
    def bits(n):
        print("asked")
        log.debug("asked")
        return int(math.log2(n))

    @xpu.jit
    def kernel(out, N: tl.constexpr):
        tl.store(out, bits(N) + xpu.next_power_of_2(N) + tl.target_info.is_xpu())

    for _ in range(3):
        assert stored_by(kernel, 8) == 11
        logging.getLogger("other").debug("in between")
    assert capsys.readouterr().out == "asked\n"
    assert stored_by(fresh(kernel), 8) == 11
    assert len(translations) == 1


def test_a_users_file_may_have_the_name_of_a_standard_module(tmp_path):
    script = """
        import numpy as np, sched, xdsl_xpu as xpu, xdsl_xpu.language as tl
        @xpu.jit
        def kernel(out):
            tl.store(out, sched.stages())
        for _ in range(2):
            kernel[1,](out := np.zeros(1, np.int32))
            print(out[0])
            sched.MORE = 1
    """
    (tmp_path / "main.py").write_text(script.replace("\n        ", "\n"))
    for stages in (2, 30):
        (tmp_path / "sched.py").write_text(f"MORE = 0\ndef stages():\n    return {stages} + MORE\n")
        out, _ = python(tmp_path, "import main", XPU_DEVICE="cpu", PYTHONDONTWRITEBYTECODE=1)
        assert out.split() == [str(stages), str(stages + 1)]


# ---- The source ----


def test_an_edited_callee_is_compiled_and_poisons_no_other():
    def make():
        @xpu.jit
        def bump(x, by=10):
            return x + by + 100

        @xpu.jit
        def caller(out):
            tl.store(out, bump(5))

        return bump, caller

    bump, caller = make()
    before = caller.cache_key
    assert stored_by(caller) == 115
    bump._unsafe_update_src(bump.src.replace("100", "STATE['n'] + 200"))
    assert [stored_by(caller), stored_by(make()[1])] == [215, 115]
    assert caller.cache_key != before
    for old, new in [("by=10", "by=20"), ("by=10", "step=10"), ("(x", "(x: tl.constexpr")]:
        with pytest.raises(xpu.CompilationError, match="other parameters"):
            bump._unsafe_update_src(bump.src.replace(old, new))


def test_raw_src_is_not_what_is_compiled():
    @xpu.jit
    def kernel(out):
        tl.store(out, 1)

    kernel._unsafe_update_src(kernel.src.replace("1", "2"))
    kernel.raw_src, kernel.starting_line_number = store_size.raw_src, 1
    assert stored_by(kernel) == 2 and "out, 2" in kernel.src


MAKER = (
    "def {}():\n    @xpu.jit\n    def kernel(out):\n        tl.store(out, {})\n    return kernel\n"
)


def test_a_kernel_that_has_moved_in_its_file_is_found(tmp_path):
    module = load(path := tmp_path / "edited.py", MAKER.format("make", 1))
    path.write_text(HEADER + MAKER.format("other", 2) + MAKER.format("make", 1))
    assert stored_by(module.make()) == 1


CELL = """@xpu.jit
def kernel(out):
    for k in range(2):
        if k > 0:
            tl.store(out, k + 6, mask=None)
"""


def test_an_editor_may_run_one_part_of_a_file(tmp_path):
    (path := tmp_path / "cells.py").write_text(HEADER + CELL)
    exec(compile("\n" + CELL, str(path), "exec"), names := {"xpu": xpu, "tl": tl})
    assert stored_by(names["kernel"]) == 7


def test_a_kernels_code_may_be_renamed():
    def template(out):
        tl.store(out, 7)

    template.__code__ = template.__code__.replace(co_name="variant")
    assert stored_by(xpu.jit(template)) == 7


@pytest.mark.parametrize("value", ["20", "1.0", "-1", "1 +"])
def test_a_kernel_that_was_edited_since_its_import_is_refused(tmp_path, value):
    module = load(path := tmp_path / "edited.py", MAKER.format("make", 1))
    path.write_text(HEADER + MAKER.format("make", value))
    with pytest.raises(xpu.CompilationError, match="has changed since `kernel` was imported"):
        stored_by(module.make())
