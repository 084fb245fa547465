"""One source, compiled for one target. Nothing is made until it is asked for."""

import threading
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from ..core import knobs
from ..core.collecting import not_collecting
from ..core.options import Options
from ..core.targets import Target
from ..language.watch import Watch
from . import cache
from .metadata import Binary
from .source import ASTSource, Source
from .tracing import TracedSource

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from ..language.frontend.debugging import Interpreted

#: Held while compiling, so that threads that want the same kernel make it once.
COMPILING = threading.RLock()


class Compilation:
    def __init__(
        self, source: Source, target: Target, options: Options, emulated: bool = False
    ) -> None:
        self.options, self.emulated = options, emulated
        self._fixed = TracedSource(source) if isinstance(source, ASTSource) else source
        self.source: Source = getattr(source, "original", source)  # as the program gave it
        self.retarget(target)

    def retarget(self, target: Target) -> None:
        self.target = target
        self.asm = StageTexts(self)
        self._binary: Binary | None = None

    def unchanged_source(self) -> Source:
        """For what is made late, which would otherwise describe another kernel."""
        return self._fixed

    @property
    def watch(self) -> Watch:
        """Over what a kernel function read, once it has a hash or a module."""
        return (isinstance(self._fixed, TracedSource) and self._fixed.watch) or Watch()

    def source_hash(self) -> str:
        with COMPILING, not_collecting():
            return self._fixed.hash(self.options.debug, self.options.num_warps)

    def make_module(self) -> "ModuleOp":
        """A new module of `tt`."""
        return self._fixed.make_module(self.options.debug, self.options.num_warps)

    def for_interpreter(self, interpreted: "Interpreted") -> "ModuleOp":
        """It keeps the asserts, whatever the options say."""
        if isinstance(self._fixed, TracedSource):
            return self._fixed.for_interpreter(self.options.num_warps, interpreted)
        return self._fixed.make_module(True, self.options.num_warps)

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
        return cache.digest(cache.compiler_digest(), self.source_hash(), choices)

    def _load_or_make(self) -> Binary:
        key = self.key
        if not knobs.compilation.always_compile and (stored := cache.load(key)):
            return Binary.from_bytes(stored)
        with cache.making(key), not_collecting():
            if stored := cache.load(key):  # by the process that we waited for
                return Binary.from_bytes(stored)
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
