"""A @jit function before any launch: its parameters, its source, and what it depends on."""

from __future__ import annotations

import ast
import hashlib
import inspect
import re
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from types import MethodType
from typing import Any

from ..core.dtypes import SCALARS, dtype
from ..core.errors import CompilationError, Span
from .context import ACTIVE
from .dependencies import Dependencies, Tracked, captured, fingerprint

__all__ = ["KernelFunction", "KernelParam", "fingerprint"]

_TYPE_NAMES = {"bool": "i1", "float": "fp32", "double": "fp64", "half": "fp16"} | {
    name: scalar.mangle()
    for short, scalar in SCALARS.items()
    for name in (short, scalar.name, scalar.codegen_name(), scalar.numpy_name)
}


def _annotation_text(annotation: Any) -> str:
    """A type as a signature spells it, or else the annotation's own words."""
    if isinstance(annotation, dtype):
        return annotation.mangle()
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    text = re.sub(r"\b(tl|[\w.]*language(\.\w+)?)\.", "", text).strip(" '\"")
    if found := re.fullmatch(r"(const )? *(\w+) *\*|(\*k|\*)(\w+)|pointer_type\((\w+)\)", text):
        name = found[2] or found[4] or found[5]
        return ("*k" if found[1] or found[3] == "*k" else "*") + _TYPE_NAMES.get(name, name)
    return _TYPE_NAMES.get(text, text)


@dataclass(frozen=True)
class KernelParam:
    num: int
    name: str
    annotation: str
    default: Any
    do_not_specialize: bool
    do_not_specialize_on_alignment: bool

    @property
    def has_default(self) -> bool:
        return self.default is not inspect.Parameter.empty

    @cached_property
    def is_constexpr(self) -> bool:
        return "constexpr" in self.annotation

    @cached_property
    def is_const(self) -> bool:
        return self.annotation == "const" or self.annotation.startswith("*k")

    @cached_property
    def annotation_type(self) -> str:
        """The type that the annotation fixes, such as "i64" or "*fp16", or else ""."""
        return self.annotation if re.sub(r"^\*k?", "", self.annotation) in SCALARS else ""


class KernelFunction(Tracked):
    """Called from a kernel, it is inlined. `noinline` is accepted and changes nothing."""

    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        version: Any = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[..., str] | None = None,
        launch_metadata: Callable[..., Any] | None = None,
    ) -> None:
        self.fn = fn
        self._function: Any = inspect.unwrap(fn)
        if not inspect.isfunction(self._function) or self._function.__name__ == "<lambda>":
            raise CompilationError(f"@jit needs a function defined with `def`, but got {fn!r}")
        self.__name__, self.__qualname__ = fn.__name__, fn.__qualname__
        self.__module__, self.__doc__ = fn.__module__, fn.__doc__
        self.__globals__: dict[str, Any] = self._function.__globals__
        self.version, self.debug, self.noinline = version, debug, noinline
        self.repr: Callable[[Any], str] = repr or (lambda _: fn.__name__)
        self.launch_metadata = launch_metadata
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())

        self.file_name: str = self._function.__code__.co_filename
        try:
            lines, start = inspect.findsource(self._function)
        except OSError:
            note = "define it in a file or a notebook, not at a prompt or through exec"
            raise CompilationError(f"the source of `{fn.__name__}` is lost", notes=[note]) from None
        self.starting_line_number = start + 1
        self._file_lines = lines

        self.signature = inspect.signature(fn)
        self.arg_names = list(self.signature.parameters)
        self.params = [
            KernelParam(
                num,
                name,
                "" if given.annotation is given.empty else _annotation_text(given.annotation),
                given.default,
                not {num, name}.isdisjoint(self.do_not_specialize),
                not {num, name}.isdisjoint(self.do_not_specialize_on_alignment),
            )
            for num, (name, given) in enumerate(self.signature.parameters.items())
        ]
        self.constexprs = [param.num for param in self.params if param.is_constexpr]
        self._keyed: tuple[str, Dependencies] | None = None
        self._changed = False

    def is_gluon(self) -> bool:
        return False

    # ---- Source ----

    @cached_property
    def raw_src(self) -> list[str]:
        """The lines as the file has them, decorators included."""
        return inspect.getblock(self._file_lines[self.starting_line_number - 1 :])

    @cached_property
    def tree(self) -> ast.FunctionDef:
        """Its lines count from 2, and its columns are those of the file."""
        text = "".join(self.raw_src)
        try:
            node = ast.parse(("if 1:\n" if text[0].isspace() else "\n") + text).body[0]
        except (SyntaxError, IndexError):
            node = None
        node = node.body[0] if isinstance(node, ast.If) else node
        if not isinstance(node, ast.FunctionDef):
            note = "a kernel is a plain `def`; if its file has changed, import it again"
            raise CompilationError(f"cannot read the source of `{self.__name__}`", notes=[note])
        return node

    @property
    def src(self) -> str:
        return textwrap.dedent("".join(self.raw_src[self.tree.lineno - 2 :]))

    def _unsafe_update_src(self, new_src: str) -> None:
        vars(self).pop("tree", None)
        self.raw_src = new_src.splitlines(keepends=True)
        self._keyed, self._changed = None, True

    def span(self, node: Any) -> Span:
        text = self.raw_src[int(node.lineno) - 2]
        encoded = text.encode()  # the tree's columns count bytes
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        column = len(encoded[: node.col_offset].decode()) + 1
        length = len(encoded[node.col_offset : end].decode().rstrip())
        return Span(
            self.file_name, self.starting_line_number + node.lineno - 2, column, length, text
        )

    # ---- What the compiled code depends on ----

    def captured(self, name: str) -> Any:
        return captured(self._function, name)

    def record(self, dependencies: Dependencies) -> None:
        dependencies.note(f"{self.file_name}:{self.starting_line_number}", *self.raw_src)
        dependencies.read_by(self._function)
        dependencies.add(self.repr)

    @property
    def cache_key(self) -> str:
        """Covers the source and its place, the functions it calls and the globals that all read."""
        self._drop_stale_key()
        if self._keyed is None:
            dependencies = Dependencies()
            text = dependencies.describe(self)
            self._keyed = hashlib.sha256(text.encode()).hexdigest(), dependencies
        return self._keyed[0]

    def globals_changed(self) -> bool:
        """Whether a key that was given out has gone stale since this was last asked."""
        self._drop_stale_key()
        changed, self._changed = self._changed, False
        return changed

    def _drop_stale_key(self) -> None:
        if self._keyed is not None and self._keyed[1].changed():
            self._keyed, self._changed = None, True

    # ---- Calls from kernels ----

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (translation := ACTIVE.get()) is None:
            note = f"launch it as {self.__name__}[grid](...)"
            raise CompilationError("only a kernel can call a @jit function", notes=[note])
        return translation.call(self, args, kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """In an aggregate it is a method. In any other class it is not bound."""
        return MethodType(self, instance) if hasattr(instance, "__triton_aggregate__") else self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.__module__}:{self.__qualname__})"
