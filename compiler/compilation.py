"""One source, compiled for one target. Nothing is made until it is asked for."""

import threading
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from ..core.collecting import not_collecting
from ..core.errors import CompilationError
from ..core.options import Options
from ..core.targets import Target
from . import cache
from .metadata import Binary
from .source import Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

#: Held while compiling, so that threads that want the same kernel make it once.
COMPILING = threading.RLock()


class Compilation:
    def __init__(
        self, source: Source, target: Target, options: Options, emulated: bool = False
    ) -> None:
        self.source, self.options, self.emulated = source, options, emulated
        self._hash = source.hash()
        self.retarget(target)

    def retarget(self, target: Target) -> None:
        self.target = target
        self.asm = StageTexts(self)
        self._binary: Binary | None = None

    def unchanged_source(self) -> Source:
        """For what is made late, which would otherwise describe another kernel."""
        if self.source.hash() != self._hash:
            message = "a global or a constant that the kernel reads has changed since its launch"
            raise CompilationError(message, notes=["launch or compile it again"])
        return self.source

    def make_module(self, debug: bool = False) -> "ModuleOp":
        """A new module of `tt`. `debug` keeps the asserts whatever the options say."""
        options = self.options
        return self.unchanged_source().make_module(debug or options.debug, options.num_warps)

    @property
    def binary(self) -> Binary:
        with COMPILING:
            if self._binary is None:
                self._binary = self._load_or_make()
            return self._binary

    @property
    def key(self) -> str:
        """Differs between any two compilations that give different binaries."""
        choices = repr((self.target.spec, self.options, self.emulated))
        return cache.digest(cache.compiler_digest(), self._hash, choices)

    def _load_or_make(self) -> Binary:
        if stored := cache.load(key := self.key):
            return Binary.from_bytes(stored)
        with not_collecting():
            from .driver import make_binary

            module = self.make_module()
            binary = make_binary(module, self.target, self.options, self.emulated)
        cache.store(key, binary.to_bytes())
        return binary


class StageTexts(Mapping[str, str]):
    """The IR after each stage, by the stage's name."""

    def __init__(self, compilation: Compilation) -> None:
        self._compilation = compilation
        self._texts: dict[str, str] = {}

    def __iter__(self) -> Iterator[str]:
        from .pipelines import stages

        return (stage.name for stage in stages(self._compilation.target, self._compilation.options))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in [*self]

    def __getitem__(self, name: str) -> str:
        from ..dialects.text import print_module
        from .driver import lower

        if name not in self:
            raise KeyError(f"there is no stage {name!r}; there are {', '.join(self)}")
        with COMPILING:
            if name not in self._texts:
                of = self._compilation
                module = of.make_module()
                for stage in lower(module, of.target, of.options, of.emulated):
                    if stage == name:
                        break
                self._texts[name] = print_module(module)
            return self._texts[name]
