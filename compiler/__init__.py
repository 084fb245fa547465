"""From a source to a binary: pipelines, the SPIR-V writer, ocloc and the disk cache."""

from ..core.errors import CompilationError
from ..core.lazy import lazy_names

__all__ = ["CompilationError"]
__getattr__ = lazy_names(__name__, {".source": "ASTSource IRSource"})
