"""The text of a @jit function, and the proof that it is the function's own."""

from __future__ import annotations

import ast
import dis
import inspect
import linecache
import textwrap
import warnings
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any

from ..core.errors import CompilationError, Span
from .dependencies import PACKAGE

_NO_MEANING = ("NOP", "EXTENDED_ARG", "PUSH_NULL")
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


@dataclass(frozen=True)
class SourceText:
    name: str
    file: str
    first_line: int
    lines: tuple[str, ...]  # as the file has them, decorators included

    @cached_property
    def tree(self) -> ast.FunctionDef:
        """Its lines count from 2, and its columns are those of the file."""
        text = "".join(self.lines)
        try:
            body = ast.parse(("if 1:\n" if text.lstrip("\n")[0].isspace() else "\n") + text).body
            node = body[0].body[0] if isinstance(body[0], ast.If) else body[0]
        except (SyntaxError, IndexError):
            node = None
        if not isinstance(node, ast.FunctionDef):
            note = "a kernel is a plain `def`; if its file has changed, import it again"
            raise CompilationError(f"cannot read the source of `{self.name}`", notes=[note])
        return node

    @property
    def from_def(self) -> str:
        return textwrap.dedent("".join(self.lines[self.tree.lineno - 2 :]))

    def span(self, node: Any) -> Span:
        text = self.lines[int(node.lineno) - 2]
        encoded = text.encode()  # the tree's columns count bytes
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        column = len(encoded[: node.col_offset].decode()) + 1
        length = len(encoded[node.col_offset : end].decode().rstrip())
        return Span(self.file, self.first_line + node.lineno - 2, column, length, text)

    def check_parameters(self, signature: inspect.Signature) -> None:
        """Arguments are matched by the signature, so a new text must not disagree with that."""
        given = self.tree.args
        named = [*given.posonlyargs, *given.args]
        defaults = [None] * (len(named) - len(given.defaults)) + [
            *given.defaults,
            *given.kw_defaults,
        ]
        every = [*named, given.vararg, *given.kwonlyargs, given.kwarg]
        agrees = [each.arg for each in every if each] == [*signature.parameters]
        for each, default in (
            zip([*named, *given.kwonlyargs], defaults, strict=True) if agrees else ()
        ):
            old = signature.parameters[each.arg]
            if isinstance(default, ast.Constant | ast.UnaryOp) and "value" in ast.dump(default):
                agrees &= bool(ast.literal_eval(default) == old.default)
            if each.annotation and "constexpr" in ast.unparse(each.annotation):
                agrees &= "constexpr" in str(old.annotation)
        if not agrees:
            message = f"the new source of `{self.name}` has other parameters than {signature}"
            raise CompilationError(message, [self.span(self.tree)], ["make a new kernel instead"])


def file_lines(function: FunctionType) -> list[str]:
    try:
        return inspect.findsource(function)[0]
    except OSError:
        note = "define it in a file or a notebook, not at a prompt or through exec"
        message = f"the source of `{function.__name__}` is lost"
        raise CompilationError(message, notes=[note]) from None


def text_of(function: FunctionType, lines: Sequence[str]) -> SourceText:
    """Finds a function among the lines of its file, which may have been edited since its import."""
    code = function.__code__
    start = code.co_firstlineno
    entry: Any = linecache.cache.get(code.co_filename)
    is_cell = bool(entry) and len(entry) > 1 and entry[1] is None  # which has no file to edit
    if not is_cell and not str(function.__globals__.get("__name__")).startswith(f"{PACKAGE}."):
        every = _functions_in("".join(lines), code.co_filename)
        found = [each for each in every if each.co_name == code.co_name]
        found = found or [each for each in every if each.co_firstlineno == start]  # renamed
        same = [each for each in found if each == code]
        same = same or [each for each in found if _meaning(each) == _meaning(code)]
        loader = function.__globals__.get("__loader__")
        if not same and loader is not None and type(loader) is not SourceFileLoader:
            # An import hook, such as pytest's, has rewritten the code.
            same = [each for each in found if _place(each) == _place(code)]
        if not same:
            message = f"{code.co_filename} has changed since `{code.co_name}` was imported from it"
            raise CompilationError(message, notes=["import it again"])
        start = min((each.co_firstlineno for each in same), key=lambda line: abs(line - start))
    block = inspect.getblock(list(lines[start - 1 :]))
    return SourceText(code.co_name, code.co_filename, start, tuple(block))


@lru_cache(maxsize=32)
def _functions_in(text: str, file: str) -> list[CodeType]:
    def within(code: CodeType) -> Iterator[CodeType]:
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                yield from (inner, *within(inner))

    with warnings.catch_warnings(action="ignore"):  # the import has shown them
        try:
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT  # as a cell may
            return [*within(compile(text, file, "exec", flags, dont_inherit=True))]
        except SyntaxError:  # an edit that is half done
            return []


def _meaning(code: CodeType) -> Any:
    """The same wherever in its file a function stands, and whatever was compiled with it.

    Python calls `tl.load` by other instructions if it has seen that `tl` is imported. It has not
    when an editor runs one part of a file.
    """
    kept = [each for each in dis.get_instructions(code) if each.opname not in _NO_MEANING]
    offsets = [each.offset for each in kept]

    def operand(each: dis.Instruction) -> Any:
        if each.opcode in _JUMPS:
            return bisect_left(offsets, each.argval)
        return _shown(code.co_consts[each.arg or 0] if each.opcode in dis.hasconst else each.argval)

    steps = [(each.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand(each)) for each in kept]
    return steps, code.co_varnames, code.co_freevars


def _shown(constant: Any) -> Any:
    if isinstance(constant, CodeType):
        return _meaning(constant)
    return constant if isinstance(constant, frozenset) else repr(constant)  # pyright: ignore[reportUnknownVariableType]


def _place(code: CodeType) -> Any:
    return code.co_firstlineno, code.co_qualname, code.co_varnames[: code.co_argcount]
