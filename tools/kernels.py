"""A kernel named on a command line: `FILE.py:kernel` and a signature like `*fp32:16, i32, 64`."""

import ast
import re
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from .. import language
from ..compat.imports import as_triton
from ..compiler.source import ASTSource
from ..core.errors import Span, TritonError
from ..language.kernel import KernelFunction
from .command import UsageError

_TYPE = re.compile(r"(\*?k?(?:[iu]\d+|bf16|fp\d\w*)|tensordesc<.*>)(?::(\d{1,9}))?")
_NAMED = re.compile(r"([A-Za-z_]\w*)\s*=\s*(.*)", re.DOTALL)
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|.""", re.DOTALL)


def _load(path: str) -> dict[str, Any]:
    """Runs a file as an import would, with `triton` standing for this package."""
    if not Path(path).is_file():
        raise UsageError(f"cannot read {path}: there is no such file")
    as_triton()
    sys.path.insert(0, folder := str(Path(path).resolve().parent))
    try:
        with redirect_stdout(sys.stderr):
            return runpy.run_path(path, run_name=Path(path).stem + "_")
    except TritonError:
        raise
    except SyntaxError as error:
        at = Span(error.filename or path, error.lineno or 1, error.offset or 1)
        raise UsageError(error.msg, [at]) from None
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
        spans = [Span(path, frame.lineno or 1, (frame.colno or 0) + 1) for frame in frames[::-1]]
        raise UsageError(f"{type(error).__name__}: {error}", spans) from None
    finally:
        sys.path.remove(folder)


def _find(path: str, name: str) -> KernelFunction:
    kernels: dict[str, KernelFunction] = {}
    for key, value in _load(path).items():
        while not isinstance(value, KernelFunction) and "fn" in getattr(value, "__dict__", ()):
            value = value.fn  # under `autotune` or `heuristics`
        if isinstance(value, KernelFunction):
            kernels[key] = value
    if name not in kernels and (name or len(kernels) != 1):
        wanted = f"{path} has no kernel {name!r}" if name else f"name a kernel, as {path}:NAME"
        raise UsageError(wanted, notes=[f"its @jit functions are: {', '.join(kernels) or 'none'}"])
    return kernels[name or next(iter(kernels))]


def _entries(signature: str) -> Iterator[str]:
    entry, depth = "", 0
    for token in _TOKEN.findall(signature):
        depth += (token in "([<") - (token in ")]>")
        if token == "," and not depth:
            yield entry.strip()
            entry = ""
        else:
            entry += token
    if entry.strip():
        yield entry.strip()


def _constant(name: str, text: str) -> Any:
    if text.startswith("tl.") and hasattr(language, text[3:]):
        return getattr(language, text[3:])
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        message = f"{text!r}, given for {name}, is neither a type such as *fp16:16 nor a constant"
        raise UsageError(message) from None


def kernel_source(path: str, name: str, signature: str) -> ASTSource:
    kernel = _find(path, name)
    types: dict[str, str] = {}
    constants: dict[str, Any] = {}
    hints: dict[str, list[list[Any]]] = {}
    for position, entry in enumerate(_entries(signature)):
        if named := _NAMED.fullmatch(entry):
            argument, entry = named.groups()
        elif position < len(kernel.arg_names):
            argument = kernel.arg_names[position]
        else:
            raise UsageError(f"the signature is too long for ({', '.join(kernel.arg_names)})")
        if argument in types or argument in constants:
            raise UsageError(f"the signature gives {argument} twice")
        if typed := _TYPE.fullmatch(entry):
            types[argument] = typed[1]
            if typed[2] and int(typed[2]) > 1:
                hints[argument] = [["tt.divisibility", int(typed[2])]]
        else:
            constants[argument] = _constant(argument, entry)
    for param in kernel.params:
        if param.is_constexpr and param.name in types:
            raise UsageError(f"{param.name} is a constexpr, so it needs a value and not a type")
    return ASTSource(kernel, types, constants, hints)
