"""A position in MLIR text, and the smallest things that can be read there."""

import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import cached_property
from math import prod
from typing import NoReturn, TypeVar

from xdsl.ir import Attribute

from ..core.errors import CompilationError, Span
from ..core.limits import MAX_IR_NESTING, MAX_IR_TENSOR_ELEMENTS

T = TypeVar("T")

NAME = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII)
SUFFIX = r"(?:[0-9]++|[A-Za-z$._-][A-Za-z0-9$._-]*+)"  # what follows %, ^, # or !
STRING = re.compile(r'"(?:[^"\\\n]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"')
_SPACE = re.compile(r"(?:\s++|//[^\n]*+)*+")
_INTEGER = re.compile(r"-?(?:0x[0-9A-Fa-f]{1,40}|[0-9]{1,40})(?![0-9])")
_DIMENSION = re.compile(r"([0-9]{1,18})\s*+x")
_TOKEN = re.compile(r"[%^#!@]?[\w$.]{1,40}|.", re.DOTALL)
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_ESCAPES = {b"n": b"\n", b"t": b"\t", b"\\": b"\\", b'"': b'"'}
_UNPRINTABLE = re.compile(rb'[^ -~]|["\\]')
_EXCERPT = 1000  # characters of a line that an error shows


class Scanner(ABC):
    """`position` always rests on the start of a token, or at the end."""

    def __init__(self, text: str, file: str, first_line: int = 1) -> None:
        self.text, self.file, self._first_line = text, file, first_line
        self.depth = self.deepest = self.position = 0
        self.seek(0)

    @abstractmethod
    def type(self) -> Attribute: ...

    @abstractmethod
    def attribute(self) -> Attribute: ...

    def seek(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        self.position = space.end() if space else position

    def at(self, prefix: str | tuple[str, ...]) -> bool:
        return self.text.startswith(prefix, self.position)

    def at_end(self) -> bool:
        return self.position >= len(self.text)

    def accept(self, token: str) -> bool:
        """Takes punctuation or a whole word, if it comes next."""
        if not self.text.startswith(token, self.position):
            return False
        end = self.position + len(token)
        word = token[0].isalpha() and NAME.match(self.text, self.position)
        if word and word.end() != end:
            return False
        self.seek(end)
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.expected(f"'{token}'")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.position):
            self.seek(found.end())
        return found

    def take(self, pattern: re.Pattern[str], what: str) -> str:
        return (self.match(pattern) or self.expected(what))[0]

    def integer(self) -> int:
        digits = self.take(_INTEGER, "an integer")
        return int(digits, 16 if "x" in digits else 10)

    def string(self) -> str:
        quoted = self.take(STRING, "a closed string with valid escapes")[1:-1]
        if "\\" not in quoted:
            return quoted
        raw = _ESCAPE.sub(
            lambda escape: _ESCAPES.get(escape[1]) or bytes([int(escape[1], 16)]),
            quoted.encode(errors="surrogateescape"),
        )
        return raw.decode(errors="surrogateescape")

    def shape(self) -> tuple[int, ...]:
        """Sizes that each have an `x` after them."""
        start, shape = self.position, list[int]()
        while found := self.match(_DIMENSION):
            shape.append(int(found[1]))
            if not 0 < prod(shape) <= MAX_IR_TENSOR_ELEMENTS:
                self.fail(f"a shape must have from 1 to {MAX_IR_TENSOR_ELEMENTS} elements", start)
            if len(shape) > MAX_IR_NESTING:
                self.fail(f"a shape may have at most {MAX_IR_NESTING} dimensions", start)
        if self.at(("?", "*")):
            self.fail("every size of a shape must be a number")
        return tuple(shape)

    def name_or_string(self) -> str:
        return self.string() if self.at('"') else self.take(NAME, "a name")

    def separated(self, read: Callable[[], T]) -> list[T]:
        items = [read()]
        while self.accept(","):
            items.append(read())
        return items

    def enclosed(self, brackets: str, read: Callable[[], T]) -> list[T]:
        """A list with commas, perhaps empty, between two brackets."""
        self.expect(brackets[0])
        with self.nested():
            items = [] if self.at(brackets[1]) else self.separated(read)
        self.expect(brackets[1])
        return items

    @contextmanager
    def nested(self, levels: int = 1) -> Generator[None]:
        self.depth += levels
        self.deepest = max(self.deepest, self.depth)
        if self.depth > MAX_IR_NESTING:
            self.fail(f"this is nested more than {MAX_IR_NESTING} deep, which is the limit")
        yield
        self.depth -= levels

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]

    def line_and_column(self, position: int) -> tuple[int, int]:
        index = bisect_right(self._starts, position) - 1
        return index + self._first_line, position - self._starts[index] + 1

    def span(self, position: int) -> Span:
        position = min(position, len(self.text.rstrip()))
        line, column = self.line_and_column(position)
        start = position - column + 1
        shown = self.text[start : start + _EXCERPT].partition("\n")[0] * (column < _EXCERPT)
        shown = "".join(c if c.isprintable() or c == "\t" else " " for c in shown).rstrip()
        token = _TOKEN.match(self.text, position)
        return Span(self.file, line, column, len(token[0]) if token else 1, shown)

    def fail(self, message: str, position: int | None = None, *notes: str) -> NoReturn:
        where = self.span(self.position if position is None else position)
        raise CompilationError(message, [where], notes)

    def expected(self, what: str) -> NoReturn:
        token = _TOKEN.match(self.text, self.position)
        self.fail(f"expected {what}, but " + (f"found {token[0]!r}" if token else "the text ends"))


def quoted(text: str) -> str:
    raw = text.encode(errors="surrogateescape")
    escaped = _UNPRINTABLE.sub(lambda c: b"\\\\" if c[0] == b"\\" else b"\\%02X" % c[0][0], raw)
    return f'"{escaped.decode()}"'
