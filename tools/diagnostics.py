"""Matches an error against the `expected-error {{...}}` comments of a test."""

import re
from typing import NamedTuple

from ..core.errors import CompilationError, Span, TritonError

_COMMENT = re.compile(
    r"//.*?(expected-(error|note|warning|remark)(-re)?\s*(?:@([-+]\d{1,9}|above|below))?\s*"
    r"\{\{(.*)\}\})"
)
_LONGEST_COMMENT = 2000  # characters of a line that are searched


class _Expectation(NamedTuple):
    kind: str
    line: int
    text: str
    is_pattern: bool
    span: Span

    def matches(self, message: str) -> bool:
        if not self.is_pattern:
            return self.text in message
        parts = re.split(r"\{\{(.*?)\}\}", self.text)
        pattern = "".join(f"(?:{p})" if n % 2 else re.escape(p) for n, p in enumerate(parts))
        try:
            return re.search(pattern, message) is not None
        except re.error as error:
            raise CompilationError(f"this pattern is wrong: {error}", [self.span]) from None


def _expectations(text: str, name: str, first_line: int) -> list[_Expectation]:
    lines = dict(enumerate(text.split("\n"), first_line))
    comments = {
        n: found
        for n, line in lines.items()
        if "expected-" in line and (found := _COMMENT.search(line[:_LONGEST_COMMENT]))
    }
    expectations: list[_Expectation] = []
    for number, found in comments.items():
        whole, kind, is_pattern, where, message = found.groups()
        step = {"above": -1, "below": 1}.get(where, 0)
        line = number + (step or int(where or 0))
        while step and line in comments:
            line += step
        span = Span(name, number, found.start(1) + 1, len(whole), lines[number])
        expectations.append(_Expectation(kind, line, message, bool(is_pattern), span))
    return expectations


def mismatches(
    text: str, name: str, first_line: int, error: TritonError | None
) -> list[TritonError]:
    """An error that was not expected, and each expectation that was not met."""
    unmet = _expectations(text, name, first_line)
    problems: list[TritonError] = []
    if error is not None:
        places = [(span.file, span.line) for span in error.spans]
        here = [wanted for wanted in unmet if (name, wanted.line) in places]
        met = [w for w in here if w.kind == "error" and w.matches(error.message)][:1]
        if not met:
            problems.append(TritonError(f"unexpected error: {error.message}", error.spans))
        met += [w for w in here if w.kind == "note" and any(map(w.matches, error.notes))]
        unmet = [wanted for wanted in unmet if wanted not in met]
    return problems + [
        TritonError(f'expected {wanted.kind} "{wanted.text}" was not produced', [wanted.span])
        for wanted in unmet
    ]
