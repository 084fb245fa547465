"""What can be compiled: a kernel function with the types of its arguments, or IR as text."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, cast

from ..core.errors import CompilationError
from ..core.options import Options
from ..language.kernel import KernelFunction
from .cache import digest
from .tracing import TracedSource

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

ArgumentPath = tuple[int, ...]  # an argument's position, then its place in each tuple


class Source(Protocol):
    def hash(self, debug: bool = False, num_warps: int = Options.num_warps) -> str:
        """Differs between any two sources that give different modules."""
        ...

    def make_module(self, debug: bool = False, num_warps: int = Options.num_warps) -> ModuleOp:
        """A new module of `tt`. `debug` says whether a kernel function's asserts are kept."""
        ...


class ASTSource:
    """A kernel function, its arguments' types, the values of the constant ones, and hints.

    `constexprs` and `attrs` are keyed by an argument's name, position or path.
    """

    def __init__(
        self,
        fn: KernelFunction,
        signature: Mapping[str, Any],
        constexprs: Mapping[Any, Any] | None = None,
        attrs: Mapping[Any, Sequence[Sequence[Any]]] | None = None,
    ) -> None:
        if not isinstance(fn, KernelFunction):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise CompilationError(f"ASTSource needs a @jit function, not {type(fn).__name__}")
        self.fn = fn
        self.name: str = fn.fn.__name__
        self.constants = {self._path(key): value for key, value in (constexprs or {}).items()}
        self.attrs = {self._path(key): hints for key, hints in (attrs or {}).items()}
        types = {self._path(key)[0]: kind for key, kind in signature.items()}
        self.signature: dict[str, Any] = {}
        for param in fn.params:
            path = (param.num,)
            if path not in self.constants and param.is_constexpr and param.has_default:
                self.constants[path] = param.default
            if path in self.constants:
                types[param.num] = "constexpr"
            elif param.num not in types:
                raise CompilationError(f"the signature of {self.name} lacks {param.name!r}")
            elif types[param.num] == "constexpr":
                raise CompilationError(f"constexprs has no value for {param.name!r} of {self.name}")
            self.signature[param.name] = types[param.num]

    def _path(self, key: Any) -> ArgumentPath:
        names = self.fn.arg_names
        path: Any = (names.index(key),) if key in names else (key,) if type(key) is int else key
        if type(path) is not tuple or not path or path[0] not in range(len(names)):
            raise CompilationError(
                f"{self.name} has no argument {key!r}: it has {', '.join(names)}"
            )
        return cast(ArgumentPath, path)

    def hash(self, debug: bool = False, num_warps: int = Options.num_warps) -> str:
        return TracedSource(self).hash(debug, num_warps)

    def make_module(self, debug: bool = False, num_warps: int = Options.num_warps) -> ModuleOp:
        from ..language.frontend import build_module

        return build_module(self.fn, self.signature, self.constants, self.attrs, debug, num_warps)


class IRSource:
    """MLIR text. `name` is what errors call it; `key` replaces its hash."""

    def __init__(self, text: str, name: str = "<text>", key: str | None = None) -> None:
        self.text, self.name, self._key = text, name, key

    @staticmethod
    def read(path: str | os.PathLike[str]) -> IRSource:
        from ..dialects.text import read_text

        return IRSource(read_text(path), os.fspath(path))

    def hash(self, debug: bool = False, num_warps: int = Options.num_warps) -> str:
        return self._key or digest(self.name, self.text)

    def make_module(self, debug: bool = False, num_warps: int = Options.num_warps) -> ModuleOp:
        from xdsl.context import Context

        from ..dialects.text import parse_module, refuse_log
        from ..passes.legalize import Legalize

        refuse_log(self.text, self.name)
        Legalize().apply(Context(), module := parse_module(self.text, self.name))
        return module
