"""One source, compiled for one target. Nothing is made until it is asked for."""

import copy
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from ..core import knobs
from ..core.collecting import not_collecting
from ..core.conditions import ANY_LAUNCH, LaunchFacts, agree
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
    is_saved = False  # then it was loaded as a binary, and its process must need no compiler

    def __init__(
        self, source: Source, target: Target, options: Options, emulated: bool = False
    ) -> None:
        self.options, self.emulated = options, emulated
        self._asked = options  # as they were before any spill changed them
        self._spills: Callable[[Binary], bool] | None = None
        self._fixed = TracedSource(source) if isinstance(source, ASTSource) else source
        self.source: Source = getattr(source, "original", source)  # as the program gave it
        self.launch: LaunchFacts | None = None  # the one that it is compiled for
        self.retarget(target)

    def retarget(self, target: Target) -> None:
        self.target = target
        self.asm = StageTexts(self)
        self._binary: Binary | None = None

    def for_launch(self, launch: LaunchFacts | None) -> "Compilation":
        """The same source, without the code that such a launch has no use for."""
        self.unchanged_source()  # a kernel that was loaded as a binary refuses here
        other = copy.copy(self)
        other.launch, other.options = launch, self._asked
        other.retarget(self.target)
        return other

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

    def rebuild_if(self, spills: Callable[[Binary], bool]) -> None:
        """Has the binary made again with 256 registers, if that is open and it spills."""
        if self.target.is_gpu and not self.emulated and self.options.grf_mode == "default":
            self._spills = spills

    @property
    def binary(self) -> Binary:
        with COMPILING:
            if self._binary is None:
                self._binary = self._load_or_make()
            spills, first = self._spills, self._binary
            if spills and first.metadata.num_warps <= self.target.max_large_warps and spills(first):
                self.options, self.asm = replace(self.options, grf_mode="256"), StageTexts(self)
                self._binary = self._load_or_make()
            self._spills = None
            return self._binary

    @property
    def key(self) -> str:
        """Differs between any two compilations that give different binaries."""
        if self.launch in (None, ANY_LAUNCH):
            return self._entry(self._asked, self.launch)
        return self._entry(self._asked, self.binary.metadata.conditions)

    def _entry(self, options: Options, which: object) -> str:
        choices = repr((self.target.spec, options, self.emulated, which))
        return cache.digest(cache.compiler_digest(), self.source_hash(), choices)

    def _load_or_make(self) -> Binary:
        """The binaries for launches are numbered as they are made, and their conditions decide."""
        launch = None if self.launch == ANY_LAUNCH else self.launch

        def stored(key: str) -> Binary | None:
            data = None if knobs.compilation.always_compile else cache.load(key)
            return Binary.from_bytes(data) if data else None

        for number in itertools.count():
            key = self._entry(self.options, number if launch else self.launch)
            if (binary := stored(key)) is None:
                with cache.making(key), not_collecting():
                    if (binary := stored(key)) is None:  # by the process that we waited for
                        cache.store(key, (binary := self._make()).to_bytes())
                        return binary
            if not launch or agree(binary.metadata.conditions, launch):
                return binary
        raise AssertionError("the numbers do not end")

    def _make(self) -> Binary:
        from .driver import make_binary

        module = self.make_module()
        return make_binary(module, self.target, self.options, self.emulated, self.launch)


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
                launch = None if name == "ttgir" else of.launch  # users store that, and run it
                for stage in lower(module, of.target, of.options, of.emulated, launch=launch):
                    if stage == name:
                        break
                self._texts[name] = print_module(module)
            return self._texts[name]
