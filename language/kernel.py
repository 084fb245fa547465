"""A @jit function before any launch: its parameters, its source, and the names that it sees."""

from __future__ import annotations

import ast
import hashlib
import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

from ..core.dtypes import SCALARS, dtype
from ..core.errors import CompilationError, Span
from .constants import constexpr, plain
from .context import ACTIVE
from .dependencies import MISSING, Inlined, is_plain
from .source_text import SourceText, file_lines, text_of
from .watch import Watch

_FOR_KERNELS = (constexpr, dtype, Inlined, FunctionType, ModuleType)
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


class KernelFunction(Inlined):
    """Called from a kernel, it is inlined. `noinline` is accepted and changes nothing."""

    def __init__(
        self,
        fn: Callable[..., Any],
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
        self._repr = repr
        self.repr: Callable[[Any], str] = repr or self._own_name
        self.launch_metadata = launch_metadata
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())

        self.file_name: str = self._function.__code__.co_filename
        self._file_lines = file_lines(self._function)
        self.hash = None  # Triton's programs clear this after an edit, which is noticed anyway

        self.signature = self.__signature__ = inspect.signature(fn)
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

    def is_gluon(self) -> bool:
        return False

    def _own_name(self, specialization: Any) -> str:
        return self.__name__

    @property
    def names_itself(self) -> bool:
        """Whether `repr` is a function of the program's."""
        return self.repr != self._own_name

    # ---- Source ----

    @cached_property
    def text(self) -> SourceText:
        """What is compiled. Assigning to `raw_src` or to the line numbers does not change it."""
        return text_of(self._function, self._file_lines)

    def record(self, dependencies: Watch) -> None:
        """Has a watch notice a new text."""
        _ = self.text
        dependencies.name(vars(self), "text")

    @property
    def src(self) -> str:
        return self.text.from_def

    def _unsafe_update_src(self, new_src: str) -> None:
        old: SourceText | None = vars(self).get("text")
        first_line = old.first_line if old else self._function.__code__.co_firstlineno
        text = SourceText(self.__name__, self.file_name, first_line, (*new_src.splitlines(True),))
        text.check_parameters(self.signature)
        self.text = text
        vars(self).pop("raw_src", None)

    _src = property(src.fget, _unsafe_update_src)

    @cached_property
    def raw_src(self) -> list[str]:
        return list(self.text.lines)

    @cached_property
    def starting_line_number(self) -> int:
        return self.text.first_line

    @cached_property
    def def_file_line_number(self) -> int:
        return self.span(self.tree).line

    @cached_property
    def def_file_col_number(self) -> int:
        return self.span(self.tree).column

    @property
    def tree(self) -> ast.FunctionDef:
        return self.text.tree

    def parse(self) -> ast.Module:
        return ast.parse(self.src)

    def span(self, node: Any) -> Span:
        return self.text.span(node)

    # ---- The names that it sees ----

    def cell(self, name: str) -> CellType | None:
        free = self._function.__code__.co_freevars
        return self._function.__closure__[free.index(name)] if name in free else None

    def captured(self, name: str) -> Any:
        """The value of a name that is not its own, or MISSING."""
        if (cell := self.cell(name)) is not None:
            try:
                return cell.cell_contents
            except ValueError:
                return MISSING
        code, value = self._function.__code__, self.__globals__.get(name, MISSING)
        # Until a local is assigned it shows a global of its name, if that is meant for kernels.
        is_local = name in code.co_varnames or name in code.co_cellvars
        return value if not is_local or isinstance(value, _FOR_KERNELS) else MISSING

    def get_capture_scope(self) -> dict[str, Any]:
        cells = {name: self.captured(name) for name in self._function.__code__.co_freevars}
        return self.__globals__ | cells if cells else self.__globals__

    @property
    def cache_key(self) -> str:
        """For libraries' own caches: covers the source, and the kernels and constants it names."""
        kernels: list[KernelFunction] = [self]
        words: list[Any] = []
        for kernel in kernels:  # which grows
            words += kernel.text.first_line, kernel.src
            for node in ast.walk(kernel.tree):
                value = plain(kernel._named_by(node))
                if isinstance(value, KernelFunction) and value not in kernels:
                    kernels.append(value)
                elif is_plain(value) and not callable(value):
                    words.append(value)
        return hashlib.sha256(str(words).encode()).hexdigest()

    def _named_by(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Attribute):
            owner = self._named_by(node.value)
            return getattr(owner, node.attr, MISSING) if isinstance(owner, ModuleType) else MISSING
        return self.captured(node.id) if isinstance(node, ast.Name) else MISSING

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
