"""A kernel for launches in which an array that it writes overlaps another argument."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..core.options import Options
from .cache import digest
from .source import Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


@dataclass(frozen=True)
class OverlappingSource:
    """On a GPU it gets barriers between its parameters' accesses, as if they were one array."""

    whole: Source

    @property
    def original(self) -> Source:
        return getattr(self.whole, "original", self.whole)

    def hash(self, debug: bool = False, num_warps: int = Options.num_warps) -> str:
        return digest("overlapping", self.whole.hash(debug, num_warps))

    def make_module(self, debug: bool = False, num_warps: int = Options.num_warps) -> ModuleOp:
        from ..dialects.module import MAY_OVERLAP, set_setting

        set_setting(module := self.whole.make_module(debug, num_warps), MAY_OVERLAP, 1)
        return module
