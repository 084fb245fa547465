"""Every error that the package raises on purpose, and how it is shown."""

import linecache
import os
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """A place in a source file. Lines and columns count from 1; `length` is in characters."""

    file: str
    line: int
    column: int
    length: int = 1
    text: str | None = None  # the source line, when it cannot be read from the file

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def excerpt(self) -> list[str]:
        """The source line with a caret under the span, or nothing if the line is unknown."""
        text = self.text or ""
        # IR can name any path, and reading a device or a pipe would never end.
        if self.text is None and (self.file in linecache.cache or os.path.isfile(self.file)):
            text = linecache.getline(self.file, self.line)
        text = text.rstrip("\r\n")
        if not text.strip():
            return []
        indent = "".join(c if c == "\t" else " " for c in text[: max(self.column - 1, 0)])
        return [text, indent + "^" * max(1, min(self.length, len(text) - len(indent)))]


class TritonError(Exception):
    """The base of our errors. `spans` has the place of the fault, then the calls that led there."""

    def __init__(self, message: str, spans: Sequence[Span] = (), notes: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.spans = tuple(spans)
        self.notes = tuple(notes)

    def __str__(self) -> str:
        lines = [self.message]
        if self.spans:
            lines = [f"{self.spans[0]}: error: {self.message}", *self.spans[0].excerpt()]
        for caller in self.spans[1:]:
            lines += [f"{caller}: note: called from here", *caller.excerpt()]
        return "\n".join(lines + [f"note: {note}" for note in self.notes])


class CompilationError(TritonError):
    """A kernel or an IR file is wrong."""

    @property
    def error_message(self) -> str:
        """Triton's name for `message`."""
        return self.message


class UnsupportedError(CompilationError):
    """A kernel is valid, but asks for something that this compiler or the target lacks."""


class OutOfResources(TritonError):
    """A kernel needs more of something, such as local memory, than the target has."""


class InternalError(TritonError):
    """A bug in the compiler."""


class DeviceError(TritonError):
    """A device is missing, or its driver refused to build or run a kernel."""


class LaunchError(TritonError):
    """The grid, an argument or an option of a launch is wrong. Nothing has run."""


class InterpreterError(TritonError):
    """The interpreter caught a kernel doing something undefined."""


class KernelAssertionError(TritonError, AssertionError, RuntimeError):
    """An assertion failed inside a kernel. With Triton, PyTorch raises a `RuntimeError` for it."""


class SimulationError(TritonError):
    """The simulator caught machine code doing something undefined, or cannot execute it."""
