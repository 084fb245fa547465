"""Gives an interpreted kernel real Python frames, so that any debugger can step through it.

The machine runs in a second thread, and reports each call, line and return of the kernel's source.
The launching thread acts them out in frames that have the kernel's file, lines and variables but
compute nothing. Only one of the two threads runs at a time. Between the frames there are only
functions written in C, which a debugger neither steps into nor shows.
"""

import inspect
import operator
import threading
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import cached_property, partial
from queue import SimpleQueue
from types import CodeType
from typing import Any

# The string stands for the Stepper: a name would show among the kernel's variables.
_STEPPER = "stepper"
_HEAD = """def frame():
    while True:
        match "stepper".receive():
"""
_CASE = """            case {}:
                [*"stepper".map("stepper".call, "stepper".iter("stepper".receive, None))]
                if "stepper".receive(): return "stepper".receive()
"""
_call: Callable[[Any], Any] = operator.call
# Kinds of entries in CPython's table of locations, and the most instructions that one covers.
_LINE_ONLY, _NO_LOCATION, _LONGEST = 13, 15, 8


@dataclass(frozen=True, eq=False)
class SourceFunction:
    name: str
    file: str
    first_line: int
    lines: tuple[int, ...]  # on which its statements start
    globals: dict[str, Any]

    @cached_property
    def code(self) -> CodeType:
        """A loop with a case for each line. Choosing the case has no line, so it is no step."""
        text = _HEAD + "".join(map(_CASE.format, self.lines))
        module = compile(text, self.file, "exec")
        code = next(each for each in module.co_consts if isinstance(each, CodeType))
        lines = [None, self.first_line, None, None]  # what each line of the text stands for
        lines += [each for line in self.lines for each in (None, line, line)]
        runs = [((stop - start) // 2, lines[at or 0]) for start, stop, at in code.co_lines()]
        return code.replace(
            co_name=self.name,
            co_qualname=self.name,
            co_firstlineno=self.first_line,
            co_linetable=bytes(_location_table(runs, self.first_line)),
            co_flags=code.co_flags & ~(inspect.CO_OPTIMIZED | inspect.CO_NEWLOCALS),
        )


def _location_table(runs: list[tuple[int, int | None]], previous: int) -> Iterator[int]:
    """For runs of so many instructions on one line, as CPython's Objects/locations.md gives it."""
    for count, line in runs:
        for done in range(0, count, _LONGEST):
            kind = _NO_LOCATION if line is None else _LINE_ONLY
            yield 0x80 | kind << 3 | min(count - done, _LONGEST) - 1
            if line is not None:
                number, previous = abs(line - previous) << 1 | (line < previous), line
                while number >= 0x40:
                    yield 0x40 | number & 0x3F
                    number >>= 6
                yield number


@dataclass
class _Frame:
    locals: dict[str, Any] = field(default_factory=dict[str, Any])
    shown: frozenset[str] = frozenset()  # the rest of `locals` is the debugger's
    is_on_a_line: bool = False


class _Abandoned(BaseException):
    """Ends the machine's thread when the user quits the debugger."""


def _raise(error: BaseException) -> None:
    raise error


class Stepper:
    """One launch. `run` is for the launching thread, and the other methods for the machine's."""

    map, iter, call = map, iter, operator.call  # for the frames' code

    def __init__(self) -> None:
        # A frame receives a line, then functions to call up to a None, then whether to return.
        messages, self._go_on = SimpleQueue[Any](), SimpleQueue[bool]()
        self._send, self.receive = messages.put, messages.get
        self._frames: list[_Frame] = []

    def run(self, execute: Callable[..., None], *arguments: Any) -> None:
        def machine() -> None:
            STEPPER.set(self)
            try:
                execute(*arguments)
                self._send(None)
            except BaseException as error:
                self._send(partial(_raise, error))

        thread = threading.Thread(target=copy_context().run, args=[machine], daemon=True)
        thread.start()
        try:
            list[Any](map(_call, iter(self.receive, None)))
        finally:
            self._go_on.put(False)
            thread.join()

    def _wait(self) -> None:
        """Until the frames have caught up, and the debugger lets the kernel go on."""
        self._send(partial(self._go_on.put, True))
        if not self._go_on.get():
            raise _Abandoned

    def enter(self, function: SourceFunction, arguments: Mapping[str, Any]) -> None:
        self._frames.append(frame := _Frame())
        self.show(arguments)
        constants = tuple(self if each == _STEPPER else each for each in function.code.co_consts)
        code = function.code.replace(co_consts=constants)
        self._send(partial(eval, code, function.globals, frame.locals))

    def show(self, variables: Mapping[str, Any]) -> None:
        frame = self._frames[-1]
        for name in frame.shown - variables.keys():
            frame.locals.pop(name, None)
        frame.locals.update(variables)
        frame.shown = frozenset(variables)

    def reach(self, line: int, variables: Mapping[str, Any]) -> None:
        self.show(variables)
        if self._frames[-1].is_on_a_line:
            self._send(None)
            self._send(False)
        self._frames[-1].is_on_a_line = True
        self._send(line)
        self._wait()

    def call_from_frame(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self._send(partial(function, *args, **kwargs))
        self._wait()

    def leave(self, result: Any) -> None:
        self._frames.pop()
        for message in (None, True, result):
            self._send(message)
        self._wait()


STEPPER: ContextVar[Stepper] = ContextVar("stepper")
