"""What a release made public stays. Each `released-*.txt` lists one release, a name to a line.

    python tests/surface/test_surface.py > tests/surface/released-COMMIT.txt

writes that list. Names, optional parameters, flags and pass options may be added at any time.
"""

import argparse
import contextlib
import dis
import inspect
import io
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pytest

#: Their `__all__` is public.
MODULES = """xdsl_xpu xdsl_xpu.compiler xdsl_xpu.runtime xdsl_xpu.testing xdsl_xpu.ops
    xdsl_xpu.language xdsl_xpu.language.core xdsl_xpu.language.math xdsl_xpu.language.random
    xdsl_xpu.language.standard xdsl_xpu.language.extra xdsl_xpu.language.extra.libdevice
    xdsl_xpu.dialects.text"""
#: What the manual imports, or gets from a public function.
NAMES = """xdsl_xpu.dialects.builder:Builder xdsl_xpu.dialects.arith:BinaryOp
    xdsl_xpu.passes.rewriting:Rules xdsl_xpu.passes.rewriting:Replacement
    xdsl_xpu.compiler.report:Report xdsl_xpu.compiler.report:Remark
    triton.runtime.autotuner:Autotuner triton.runtime.autotuner:Heuristics
    triton.runtime.autotuner:autotune triton.runtime.autotuner:heuristics
    triton.runtime.driver:driver triton.runtime.driver:active triton.runtime.jit:JITFunction
    triton.runtime.jit:KernelInterface triton.runtime.jit:jit
    triton.language.target_info:current_target triton.language.target_info:is_cuda
    triton.language.target_info:is_hip triton.language.extra.cuda.libdevice:pow
    triton.language.extra.hip.libdevice:pow triton.language.extra.intel.libdevice:pow"""
COMMANDS = ("opt", "compile", "run", "layout", "info")
PLAIN = (bool, int, float, str, type(None))


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("xdsl_xpu")


def members(kind):
    """Those that our classes define, declare or assign."""
    found = set()
    for base in filter(is_ours, kind.__mro__):
        found |= {*vars(base), *vars(base).get("__annotations__", ())}
        if inspect.isfunction(init := vars(base).get("__init__")):
            found |= {i.argval for i in dis.get_instructions(init) if i.opname == "STORE_ATTR"}
    return {name for name in found if not name.startswith("_")} - vars(object).keys()


def parameters(thing):
    """As in a `def`, with "..." for a default that is no plain value."""
    if not (callable(thing) and is_ours(thing)):
        return []
    try:
        signature = inspect.signature(thing)
    except ValueError:
        return []
    found = []
    for each in signature.parameters.values():
        if each.kind is each.KEYWORD_ONLY and not any(name[0] == "*" for name in found):
            found.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind)
        shown = repr(each.default) if type(each.default) in PLAIN else "..."
        default = "" if each.default is each.empty else f"={shown}".replace(" ", "_")
        found.append(f"{stars}rest" if stars else each.name + default)
    return found


def accepts(new, old):
    """Whether each call that fits the parameters `old` means the same with `new`."""

    def positional(names):
        return names[: next((n for n, name in enumerate(names) if name[0] == "*"), len(names))]

    def kept(was, now):
        return was in (now, now.partition("=")[0])

    before, after = positional(old), positional(new)
    in_order = len(before) <= len(after) and all(map(kept, before, after))
    present = all(was == "*" or any(kept(was, now) for now in new) for was in old)
    return in_order and present and all(now in old for now in new if now.isidentifier())


def describe(path):
    """The parameters of `module:name.member`. Raises if it is not there."""
    module, _, names = path.partition(":")
    thing = import_module(module)
    for name in filter(None, names.split(".")):
        if inspect.isclass(thing) and not hasattr(thing, name) and name in members(thing):
            return []
        thing = getattr(thing, name)
    return parameters(thing)


def commands():
    """Each command with its flags, and each pass with its options."""
    found, add = {}, argparse.ArgumentParser.add_argument
    for name in COMMANDS:
        flags = found[f"xpu-{name}"] = []

        def noting(parser, *names, flags=flags, **settings):
            flags += [flag for flag in names if flag[0] == "-"]
            flags += [f"{names[0]}={choice}" for choice in settings.get("choices", ())]
            return add(parser, *names, **settings)

        out = io.TextIOWrapper(io.BytesIO(), write_through=True)
        with (
            patch.object(argparse.ArgumentParser, "add_argument", noting),
            contextlib.redirect_stdout(out),
            contextlib.suppress(SystemExit),
        ):
            import_module(f"xdsl_xpu.tools.{name}").main(["--help"])
        passes = out.buffer.getvalue().decode().partition("\npasses:\n")[2]
        for flag, options in re.findall(r"(?m)^  (--\S+) .*?(?:\[(.*)\])?$", passes):
            found[f"xpu-{name}{flag}"] = options.split()
    return found


def todays_lines():
    from xdsl_xpu.compat.paths import MODULES as TRITON

    paths = [f"{m}:{name}" for m in MODULES.split() for name in import_module(m).__all__]
    paths += [m.replace("xdsl_xpu", "triton") for m in MODULES.split() if "dialects" not in m]
    paths += [f"triton.{m}:{name}" for m, names in TRITON.items() for name in ["", *names]]
    seen = set()
    for path in [*paths, *NAMES.split()]:
        yield [path.rstrip(":"), *describe(path)]
        module, _, name = path.partition(":")
        thing = getattr(import_module(module), name, None)
        if inspect.isclass(thing) and thing not in seen:
            seen.add(thing)
            yield from ([f"{path}.{m}", *describe(f"{path}.{m}")] for m in sorted(members(thing)))
    yield from ([name, *flags] for name, flags in commands().items())


def broken(lines):
    offered = commands()
    for path, *old in map(str.split, lines):
        try:
            new = offered[path] if path.startswith("xpu-") else describe(path)
        except (KeyError, ImportError, AttributeError) as error:
            yield f"{path} is gone: {error}"
            continue
        if not (set(old) <= set(new) if path in offered else accepts(new, old)):
            yield f"{path} took {' '.join(old)}, and now takes {' '.join(new)}"


def check(text):
    """In a process of its own, because `as_triton()` cannot be undone."""
    command = [sys.executable, __file__, "--check"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_all_that_was_released_is_there():
    released = [path.read_text() for path in Path(__file__).parent.glob("released-*.txt")]
    never = ["xdsl_xpu:absent", "xdsl_xpu:Config.absent", "xpu-opt--cse absent=1"]
    found = check("".join(released) + "\n".join(never))
    assert released and [line.split()[0] for line in found] == [n.split()[0] for n in never], found


@pytest.mark.parametrize(
    ("new", "fine"),
    [
        ("a b=1 c=2 * d=3 e=4", True),
        ("a=0 b=1 d=3", True),
        ("b=1 a * d=3", False),
        ("a b=2 * d=3", False),
        ("a b=1", False),
        ("a b=1 * d=3 e", False),
    ],
)
def test_only_optional_parameters_may_be_added(new, fine):
    assert accepts(new.split(), ["a", "b=1", "*", "d=3"]) == fine


if __name__ == "__main__":
    import_module("xdsl_xpu").as_triton()
    for line in broken(sys.stdin) if sys.argv[1:] else map(" ".join, todays_lines()):
        print(line)
