"""What the commands share: errors without tracebacks, input and output."""

import linecache
import os
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Protocol

from ..core.errors import TritonError
from ..dialects.text import read_stream, read_text

STDIN = "<stdin>"


class UsageError(TritonError):
    """The command line is wrong."""


class Main(Protocol):
    def __call__(self, arguments: Sequence[str] | None = None) -> int: ...


def command(body: Callable[[list[str]], int]) -> Main:
    """Makes a `main` that shows our errors as messages, with exit status 1."""

    @wraps(body)
    def main(arguments: Sequence[str] | None = None) -> int:
        try:
            return body(list(sys.argv[1:] if arguments is None else arguments))
        except TritonError as error:
            show(error)
            return 1
        except BrokenPipeError:
            # The reader left, as `head` does. Python would complain again when it flushes.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        except KeyboardInterrupt:
            return 130

    return main


def show(error: TritonError) -> None:
    print(error if error.spans else f"error: {error}", file=sys.stderr)


def read_input(path: str) -> tuple[str, str]:
    """The text of a file, or of standard input for "-", and the name that errors give it."""
    if path != "-":
        return read_text(path), path
    text = read_stream(sys.stdin.buffer, STDIN)
    linecache.cache[STDIN] = (len(text), None, [f"{line}\n" for line in text.split("\n")], STDIN)
    return text, STDIN


def write_output(path: str, content: str | bytes) -> None:
    raw = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    if path == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(raw)
        sys.stdout.buffer.flush()
        return
    try:
        Path(path).write_bytes(raw)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
