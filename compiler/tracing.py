"""Keys a kernel function by the IR that it gives, which covers whatever the front end read.

A translation's reads are stored with that key. A later process repeats them, and if they give the
same results it has the key without translating, or importing xDSL.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from ..core.errors import CompilationError
from ..core.options import Options
from ..language.reads import Reads
from ..language.watch import Watch
from . import cache

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from ..language.frontend.debugging import Interpreted

Settings = tuple[bool, int]  # what a translation is told: `debug` and `num_warps`


class TracedSource:
    """An ASTSource as it was when it was first asked for. It refuses to give any other module."""

    #: The module that the last hash was made of, which a miss in the cache asks for next.
    _spare: ClassVar[dict[tuple[TracedSource, Settings], ModuleOp]] = {}

    def __init__(self, original: Any) -> None:
        self.original = original
        self.watch: Watch | None = None  # from the first translation, or its repeated reads
        self._hashes: dict[Settings, str] = {}

    def hash(self, debug: bool = False, num_warps: int = Options.num_warps) -> str:
        if (settings := (debug, num_warps)) not in self._hashes:
            reads, key = self._start(settings)
            found, _, steps = (cache.load(key) or b"").partition(b"\n")
            if found and reads.repeat(steps):
                self._note(settings, found.decode(), reads)
            else:
                TracedSource._spare = {(self, settings): self._translate(settings)}
        return self._hashes[settings]

    def make_module(self, debug: bool = False, num_warps: int = Options.num_warps) -> ModuleOp:
        settings = debug, num_warps
        return self._spare.pop((self, settings), None) or self._translate(settings)

    def for_interpreter(self, num_warps: int, interpreted: Interpreted) -> ModuleOp:
        """With its asserts. It may call back into Python, so it has no text and no hash."""
        from ..language.frontend import build_module

        of, (reads, _) = self.original, self._start((True, num_warps))
        given = of.fn, of.signature, of.constants, of.attrs
        module = build_module(*given, True, num_warps, reads, interpreted)
        self._join(reads)
        return module

    def _start(self, settings: Settings) -> tuple[Reads, str]:
        of = self.original
        types, constants = tuple(of.signature.values()), sorted(of.constants.items())
        reads = Reads((of.fn, types, tuple(constants)))
        hints = repr((sorted(of.attrs.items()), settings))
        return reads, cache.digest("reads", cache.compiler_digest(), reads.start, hints)

    def _translate(self, settings: Settings) -> ModuleOp:
        from ..dialects.text import print_module
        from ..language.frontend import build_module

        of, (reads, key) = self.original, self._start(settings)
        module = build_module(of.fn, of.signature, of.constants, of.attrs, *settings, reads)
        is_new = settings not in self._hashes
        self._note(settings, found := cache.digest(print_module(module, debug_info=True)), reads)
        if is_new and (steps := reads.saved()):
            cache.store(key, f"{found}\n".encode() + steps)
        return module

    def _note(self, settings: Settings, found: str, reads: Reads) -> None:
        if settings not in self._hashes:
            self._join(reads)
        if self._hashes.setdefault(settings, found) != found:
            raise _changed()

    def _join(self, reads: Reads) -> None:
        """A translation of a new kind must be of the same kernel as the first one."""
        if self.watch is None:
            self.watch = reads.watch
        elif self.watch.changed():
            if not self._hashes:
                raise _changed()
            self._translate(next(iter(self._hashes)))  # which raises if the change matters


def _changed() -> CompilationError:
    message = "a global or a constant that the kernel reads has changed since its launch"
    return CompilationError(message, notes=["launch or compile it again"])
