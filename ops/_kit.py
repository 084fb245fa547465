"""The language, as kernels import it. Only the compiler can check their types."""

from typing import TYPE_CHECKING, Any, TypeAlias

from .. import language
from ..language import extra

tl: Any = language
libdevice: Any = extra.libdevice
#: A tile, a scalar or a tuple of them.
Value: TypeAlias = Any
if TYPE_CHECKING:
    constexpr: TypeAlias = Any
else:
    constexpr = language.constexpr

INFINITY = float("inf")
