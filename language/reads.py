"""All that the front end reads from outside a kernel's text, recorded as it happens.

The record has two uses. Its `watch` tells a warm launch that the kernel must be translated again.
And another process can repeat the reads: if each gives the same result, so would the translation.
"""

from __future__ import annotations

import io
import operator
import pickle
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import getattr_static
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from ..core.dtypes import dtype
from .aggregates import is_aggregate
from .constants import PropagateNan, constexpr
from .dependencies import MISSING, PACKAGE, SCALARS, is_plain
from .kernel import KernelFunction
from .watch import Watch

T = TypeVar("T")
_MOST_STEPS = 10_000  # beyond which repeating the reads saves no time
_RECORDING: ContextVar[Reads | None] = ContextVar("reads", default=None)
#: Of plain arguments, these give the same result in every process.
_PURE = frozenset(
    id(function)
    for function in (
        *(getattr(operator, name) for name in dir(operator) if name[0] != "_" and name != "call"),
        *(bool, int, float, str, tuple, list, range, zip, enumerate, reversed, sorted, type),
        *(len, abs, min, max, sum, all, any, pow, round, divmod, isinstance, hasattr, getattr),
    )
)


class _NotRepeatable(Exception):
    pass


def setting(question: Callable[..., T], *arguments: Any) -> T:
    """How a builtin of the language reads anything but its arguments."""
    return (
        question(*arguments)
        if (reads := _RECORDING.get()) is None
        else reads.ask(question, arguments)
    )


def _is_pure(function: Any) -> bool:
    """Of a function or its argument."""
    if type(function) is BuiltinFunctionType and not isinstance(function.__self__, ModuleType):
        return is_plain(function.__self__)  # a method of a string or a number
    return is_plain(function) or id(function) in _PURE


def _is_ours(module: Any) -> bool:
    return isinstance(module, ModuleType) and module.__name__.partition(".")[0] == PACKAGE


class Reads:
    """The program's objects are known by number, in the order in which reads first gave them."""

    def __init__(self, given: Any) -> None:
        """`given` is what the translation starts from: the kernel, its types and its constants."""
        self.watch = Watch()
        self.calls = 0  # that may have run the program's code
        self._steps: list[tuple[bytes, str]] | None = []  # None if they cannot be repeated
        self._objects: list[Any] = []
        self._numbers: dict[int, int] = {}
        #: Objects that outlive the translation. The others were made, or found, by a watched call.
        self._outside: set[int] = set()
        #: Reads that need no second record, until the program's code runs and may change them.
        self._done: dict[tuple[int, str], Any] = {}
        self._kernels: dict[int, str] = {}
        self._depth = 0  # of calls that are being recorded
        #: The same in any process in which these steps are worth trying.
        self.start = self._describe(given, outside=True)

    @contextmanager
    def recording(self) -> Generator[None]:
        token = _RECORDING.set(self)
        try:
            yield
        finally:
            _RECORDING.reset(token)
        self.watch.start()

    def saved(self) -> bytes | None:
        """None if a read involved a tensor, which only a translation can make."""
        return None if self._steps is None else pickle.dumps(self._steps)

    def repeat(self, saved: bytes) -> bool:
        """Whether each read of an earlier translation gives now what it gave then."""
        try:
            with self.recording():
                for step, expected in pickle.loads(saved):
                    unpickler = _Unpickler(io.BytesIO(step))
                    unpickler.objects = self._objects
                    method, operands = unpickler.load()
                    if self._describe(getattr(self, method)(*operands)) != expected:
                        return False
        except Exception:  # from the program's code. A translation will say where
            return False
        return self._steps is not None

    # ---- The reads ----

    def name(self, kernel: KernelFunction, name: str) -> Any:
        """A global or a captured variable."""
        value = kernel.captured(name)
        is_ours = id(kernel) not in self._numbers and kernel.__module__.startswith(f"{PACKAGE}.")
        if not is_ours and self._is_new(kernel, name, value):
            if (cell := kernel.cell(name)) is not None:
                self.watch.cell(cell)
            else:
                self.watch.name(kernel.__globals__, name)
            self._record("name", (kernel, name), value, outside=True)
        return value

    def attribute(self, owner: Any, name: str) -> Any:
        """Gives MISSING if there is none."""
        cls = cast(Any, type(owner))
        if is_plain(owner) or (tuple in cls.__mro__ and name in getattr(cls, "_fields", ())):
            return getattr(owner, name, MISSING)
        with self._calling():
            value = getattr(owner, name, MISSING)
        if not self._is_new(owner, name, value):
            return value
        outside = isinstance(owner, ModuleType | type) or id(owner) in self._outside
        if isinstance(owner, ModuleType) and name in vars(owner):
            if not _is_ours(owner):
                self.watch.name(vars(owner), name)
        elif getattr_static(owner, name, MISSING) is value:
            if outside:
                self.watch.attribute(owner, name, value)
        else:  # a method or a property, which may read all of its object
            self._watch_reachable(owner)
            outside = False
        self._record("attribute", (owner, name), value, outside)
        return value

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Of any function but a @jit one, operators included."""
        operands = (*args, *kwargs.values())
        if is_plain(function):  # a builtin only inlines a @jit function, as a reduction does
            operands = tuple(x for x in operands if not isinstance(x, KernelFunction))
        if _is_pure(function) and all(map(_is_pure, operands)):
            return function(*args, **kwargs)
        with self._calling():
            value = function(*args, **kwargs)
        self.calls += 1
        self._done.clear()
        self._watch_reachable((function, *operands))
        self._record("call", (function, tuple(args), dict(kwargs)), value)
        return value

    def ask(self, question: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        """A question that is cheap enough to ask again at each launch."""
        value = question(*arguments)
        self.watch.answer(question, arguments, value)
        if not self._depth:
            self._record("_answer", (question, arguments), (value, repr(value)))
        return value

    def _answer(self, question: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """Builtins read an answer's parts unrecorded, so its text must agree too."""
        return (value := self.ask(question, arguments)), repr(value)

    def entered(self, kernel: KernelFunction) -> None:
        """For a @jit function that no recorded read gave, but a Python function called."""
        if id(kernel) not in self._numbers and not kernel.__module__.startswith(f"{PACKAGE}."):
            self.cannot_repeat()
            self._describe(kernel, outside=True)

    def cannot_repeat(self) -> None:
        self._steps = None

    # ---- The record ----

    @contextmanager
    def _calling(self) -> Generator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def _is_new(self, owner: Any, name: str, value: Any) -> bool:
        is_new = self._done.get(key := (id(owner), name), (None, self))[1] is not value
        self._done[key] = owner, value
        return is_new

    def _watch_reachable(self, value: Any) -> None:
        if isinstance(value, tuple):
            for part in cast(tuple[Any, ...], value):
                self._watch_reachable(part)
            self.watch.reachable(cast(Any, type(value)))  # pyright: ignore[reportUnknownArgumentType]
        elif id(value) in self._outside or isinstance(value, ModuleType | type | FunctionType):
            self.watch.reachable(value)
        elif not is_plain(value):
            self.watch.reachable(cast(Any, type(value)))

    def _record(self, method: str, operands: Any, value: Any, outside: bool = False) -> None:
        pickler = _Pickler(step := io.BytesIO())
        pickler.numbers = self._numbers
        if self._steps is not None:
            try:
                pickler.dump((method, operands))
            except (_NotRepeatable, pickle.PicklingError, AttributeError, TypeError):
                self._steps = None
        described = self._describe(value, outside)
        if self._steps is not None and len(self._steps) < _MOST_STEPS:
            self._steps.append((step.getvalue(), described))
        else:
            self._steps = None

    def _describe(self, value: Any, outside: bool = False) -> str:
        """All that the front end may take from a value without another recorded read."""
        cls = cast(Any, type(value))
        if value is MISSING:
            return "?"
        if cls in SCALARS or issubclass(cls, np.generic | dtype | PropagateNan):
            return f"{cls.__name__} {value!r}"
        if cls is slice:
            return f"slice{self._describe((value.start, value.stop, value.step), outside)}"
        if issubclass(cls, constexpr):
            if outside:
                self.watch.name(value.__dict__, "value")
            return self._describe(value.value, outside)
        if issubclass(cls, tuple | list):
            if outside and issubclass(cls, list):
                self.watch.reachable(value)
            kind = "" if cls in (tuple, list) else self._describe(cls, outside)
            parts = ",".join(self._describe(part, outside) for part in value)
            return f"{kind}{getattr(cls, '_fields', '')}({parts})"
        if is_plain(value):
            name = getattr(value, "__qualname__", "<")
            if "<" in name:  # a tensor, or a function that is one of many of its name
                self._steps = None
            return f"{value.__module__}.{name}"
        is_new = id(value) not in self._numbers
        number = self._numbers.setdefault(id(value), len(self._objects))
        self._objects += [value] * is_new
        if outside and id(value) not in self._outside:
            self._outside.add(id(value))
            if is_aggregate(value):  # loops and branches copy its fields
                self.watch.reachable(value)
        if isinstance(value, KernelFunction):
            return f"@{number}{self._describe_kernel(value, is_new)}"
        if cls is MethodType and isinstance(value.__func__, KernelFunction):  # it is inlined
            return (
                f"@{number}{self._describe(value.__func__, True)}{self._describe(value.__self__)}"
            )
        bases = [base for base in (int, float, str) if issubclass(cls, base)]
        name = value.__name__ if _is_ours(value) else ""
        return f"@{number}{name}{[base.__repr__(value) for base in bases]}"

    def _describe_kernel(self, kernel: KernelFunction, is_new: bool) -> str:
        if is_new:
            self._kernels[id(kernel)] = ""  # for a default that leads back to it
            kernel.record(self.watch)
            parameters = [(each.name, each.annotation) for each in kernel.params]
            optional = [(each.name, each.default) for each in kernel.params if each.has_default]
            defaults = self._describe(tuple(optional), outside=True)
            kinds = [each.kind for each in kernel.signature.parameters.values()]
            about = kernel.text, kernel.__name__, parameters, kinds, defaults, kernel.names_itself
            self._kernels[id(kernel)] = repr((*about, kernel.debug, kernel.is_gluon()))
        return self._kernels[id(kernel)]


class _Pickler(pickle.Pickler):
    numbers: Mapping[int, int]

    def persistent_id(self, obj: Any) -> int | None:
        if (number := self.numbers.get(id(obj))) is not None:
            return number
        cls = cast(Any, type(obj))
        is_named = cls in (type, FunctionType, BuiltinFunctionType) or cls is type(PropagateNan)
        if cls in SCALARS or is_named or cls is dict or isinstance(obj, _BY_VALUE):
            return None
        raise _NotRepeatable


_BY_VALUE = (tuple, slice, dtype, PropagateNan)


class _Unpickler(pickle.Unpickler):
    objects: Sequence[Any]

    def persistent_load(self, pid: Any) -> Any:
        return self.objects[pid]
