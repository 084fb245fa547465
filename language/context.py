"""How a builtin finds the kernel that is being compiled, and refuses its arguments."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterable
from contextvars import ContextVar
from functools import wraps
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ..core.errors import CompilationError, UnsupportedError

if TYPE_CHECKING:
    from ..dialects.builder import Builder
    from .frontend.translation import Translation

F = TypeVar("F", bound=Callable[..., Any])
ACTIVE: ContextVar[Translation | None] = ContextVar("translation", default=None)
_WARNED: dict[Any, Any] = {}


def translation() -> Translation:
    if (found := ACTIVE.get()) is None:
        raise CompilationError("the functions of `tl` can only be called inside a @jit kernel")
    return found


def builder() -> Builder:
    return translation().builder


def builtin(function: F) -> F:
    """Lets it take the `_semantic` or `_builder` that a library's own builtins pass on."""

    @wraps(function)
    def call(
        *args: Any,
        _semantic: Any = None,
        _builder: Any = None,
        _generator: Any = None,
        **kwargs: Any,
    ) -> Any:
        return function(*args, **kwargs)

    return cast(F, call)


def definition_of(function: Any) -> Any:
    """A builtin as it was written, so that wrong arguments fail at the call. Else `function`."""
    if isinstance(function, MethodType):
        return MethodType(definition_of(function.__func__), function.__self__)
    is_ours = type(function) is FunctionType and function.__globals__ is globals()
    return vars(function).get("__wrapped__", function) if is_ours else function


def error(message: str, *notes: str) -> CompilationError:
    """The front end adds the place."""
    return CompilationError(message, notes=notes)


def unsupported(message: str, *notes: str) -> UnsupportedError:
    return UnsupportedError(message, notes=notes)


def warn(message: str) -> None:
    """Shows once for each line of a kernel."""
    span = translation().functions[-1].span()
    warnings.warn_explicit(message, UserWarning, span.file, span.line, registry=_WARNED)


def callee() -> str:
    """What the user's line calls, such as `tl.softmax` while that calls `tl.max`."""
    return translation().callee


def needs(wanted: str, found: str, *notes: str) -> CompilationError:
    return error(f"{callee()} needs {wanted}, but {found}", *notes)


def refused(name: str, reason: str, *notes: str) -> Callable[..., Any]:
    """A builtin that can be imported, and be called in a branch that is not compiled."""

    def function(*args: Any, **kwargs: Any) -> Any:
        raise unsupported(f"{callee()} is not supported: {reason}", *notes)

    function.__name__ = function.__qualname__ = name
    return function


def suggest(name: str, names: Iterable[str]) -> list[str]:
    """A note that names the likeliest meaning of a misspelt name, if there is one."""
    from difflib import get_close_matches

    known = [each for each in names if each != name and not each.startswith("__")]
    matches = [each for each in known if {name, each} == {"dim", "axis"}]
    return [f"did you mean `{match}`?" for match in matches or get_close_matches(name, known, 1)]


def one_of(value: Any, options: Collection[str], parameter: str) -> str:
    if isinstance(value, str) and value in options:
        return value
    wanted = f"`{parameter}` to be one of {', '.join(map(repr, options))}"
    raise needs(wanted, f"got {value!r}", *suggest(str(value), options))
