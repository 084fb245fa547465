"""From a source to a binary: pipelines, the SPIR-V writer, ocloc and the disk cache."""

from typing import TYPE_CHECKING

from ..core.errors import CompilationError
from ..core.lazy import lazy_names

if TYPE_CHECKING:
    from .source import ASTSource, IRSource
else:
    __getattr__ = lazy_names(__name__, {".source": "ASTSource IRSource"})

__all__ = ["ASTSource", "CompilationError", "IRSource"]
