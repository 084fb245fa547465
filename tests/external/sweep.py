"""Compiles a library's kernels to SPIR-V for pvc, with guessed arguments. Nothing is run.

    python tests/external/sweep.py PACKAGE [PART_OF_A_NAME ...]

A line for each kernel says `compiled`, `refused` (an UnsupportedError), `unguessed` (the front end
took none of the guesses: read why), `slow` (given up) or `FAILED` (a fault of ours, and the exit
status is then 1).
"""

import ast
import os
import re
import signal
import sys
import time
from collections import Counter
from importlib import import_module
from importlib.util import find_spec
from inspect import getattr_static
from pathlib import Path

import xdsl_xpu
from signatures import candidates, names_in, uses_of
from stand_ins import standing_in_for_cuda
from xdsl_xpu.compiler import ocloc
from xdsl_xpu.compiler.driver import make_binary
from xdsl_xpu.core.options import Options
from xdsl_xpu.core.targets import find_target

MOST_GUESSES, MOST_SECONDS = 30, 8
OTHER_VENDORS = re.compile(r"runtime/backend/|third_party/triton_kernels/")


def kernels_of(package, wanted):
    """Each @jit function that no other calls, with its tuner's smallest config."""
    root = Path(find_spec(package).origin).parent
    for path in sorted(root.rglob("*.py")):
        text = path.read_text()
        name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        if not re.search(r"@triton\.jit", text) or OTHER_VENDORS.search(path.as_posix()):
            continue
        if wanted and not any(part.partition(":")[0] in name or part in text for part in wanted):
            continue
        try:
            module = import_module(name.removesuffix(".__init__"))
        except Exception as error:
            print(f"unimported {name}: {error!r:.200}", flush=True)
            continue
        for label, (kernel, configs) in dict(defined_in(module)).items():
            is_entry = re.search(rf"\b{kernel.__name__}\)?\[", text) or (
                "program_id" in kernel.src and not re.search(rf"(?<!def ){kernel.__name__}\(", text)
            )
            if is_entry and any(part in f"{name}:{label}" for part in wanted or [""]):
                tuned = min((each.kwargs for each in configs), key=size_of, default={})
                yield f"{name}:{label}", kernel, tuned


def defined_in(module):
    """Its @jit functions and those of its classes, out of their wrappers, with their configs."""
    members = list(vars(module).values())
    for kind in [each for each in members if isinstance(each, type)]:
        members += vars(kind).values()
    for kernel in members:
        configs = []
        while not isinstance(kernel, xdsl_xpu.JITFunction | None):
            configs = configs or getattr_static(kernel, "configs", [])
            is_wrapper = isinstance(kernel, xdsl_xpu.KernelInterface | staticmethod)
            inner = getattr(kernel, "fn", None) or kernel.__func__ if is_wrapper else None
            kernel = inner or getattr_static(kernel, "kernel", None)
        if kernel and kernel.file_name == module.__file__:
            yield kernel.__qualname__, (kernel, configs)


def size_of(constants):
    return sum(value for value in constants.values() if isinstance(value, int))


def translate(kernel, guess):
    constants = {p.name: guess[p.name] for p in kernel.params if p.is_constexpr}
    types = {name: kind for name, kind in guess.items() if name not in constants}
    hints = {name: [["tt.divisibility", 16]] for name, kind in types.items() if kind[0] == "*"}
    return xdsl_xpu.ASTSource(kernel, types, constants, hints).make_module()


def suspects(kernel, error):
    """The parameters that the statement of an error depends on, the direct ones first."""
    line = error.spans[-1].line - kernel.starting_line_number + 2
    inside = [n for n in ast.walk(kernel.tree) if isinstance(n, ast.stmt) and n is not kernel.tree]
    inside = [n for n in inside if n.lineno <= line <= n.end_lineno] or [kernel.tree]
    guards = {name for n in inside if isinstance(n, ast.If) for name in names_in(n.test)}
    direct = names_in(inside[-1])
    ranked = [direct, guards, uses_of(kernel).behind(direct | guards), kernel.arg_names]
    return [*dict.fromkeys(name for names in ranked for name in kernel.arg_names if name in names)]


def translate_by_guessing(kernel, tuned):
    """Changes one guess at a time, and keeps the change if the front end then gets further."""
    choices = {param.name: candidates(kernel, param, tuned) for param in kernel.params}
    best = {name: values[0] for name, values in choices.items()}
    queue, failure, refusal = [best], None, None
    for _ in range(MOST_GUESSES):
        if not queue:
            break
        try:
            return translate(kernel, guess := queue.pop(0)), guess
        except xdsl_xpu.CompilationError as error:
            if error.spans and (failure is None or progress(error) > progress(failure)):
                best, failure, names = guess, error, suspects(kernel, error)
                changes = [
                    (rank + 1.5 * number, name, value)
                    for rank, name in enumerate(names)
                    for number, value in enumerate(choices[name])
                    if value != best[name]
                ]
                changes.sort(key=lambda change: change[0])
                queue = [best | {name: value} for _, name, value in changes]
                queue[2:2] = all_at_once(best, names)
            failure = failure or error
            refusal = error if isinstance(error, xdsl_xpu.UnsupportedError) else refusal
    raise refusal or failure


def all_at_once(guess, names):
    """For arrays that must have one type, as a dot's operands, and sizes that must be equal."""
    floats = [name for name in names if guess[name] in ("*fp16", "*fp32")]
    sizes = [name for name in names if type(guess[name]) is int]
    changes = [dict.fromkeys(floats, kind) for kind in ("*fp32", "*bf16", "*i8")]
    changes += [dict.fromkeys(sizes, size) for size in (32, 128)]
    return [guess | change for change in changes if guess | change != guess]


def progress(error):
    return [(span.line, span.column) for span in reversed(error.spans)]


class TooSlow(BaseException):
    pass


def give_up(*_):
    raise TooSlow


def outcome(kernel, tuned):
    guess = None
    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    try:
        module, guess = translate_by_guessing(kernel, tuned)
        binary = make_binary(module, find_target("pvc"), Options(), False)
        if ocloc.available():
            ocloc.validate(binary.spirv)
    except TooSlow:
        return "slow", str(guess)
    except (xdsl_xpu.UnsupportedError, xdsl_xpu.OutOfResources) as error:
        return "refused", f"{error}\n{guess or ''}"
    except Exception as error:
        is_theirs = guess is None and isinstance(error, xdsl_xpu.CompilationError)
        return "unguessed" if is_theirs else "FAILED", f"{error}\n{guess or ''}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "compiled", ""


def main(package, *wanted):
    xdsl_xpu.as_triton()
    os.environ["GEMS_VENDOR"] = "nvidia"
    counts = Counter()
    with standing_in_for_cuda():
        for name, kernel, tuned in kernels_of(package, wanted):
            start = time.process_time()
            verdict, reason = outcome(kernel, tuned)
            counts[verdict] += 1
            print(f"{verdict} {name} {time.process_time() - start:.1f} s", flush=True)
            print("".join(f"    {line}\n" for line in reason.splitlines()), end="")
    print(f"{package}: {counts.total()} tried, {dict(counts)}")
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
