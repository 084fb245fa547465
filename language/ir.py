"""The dialects, imported on first use: a launch that finds its binary cached needs no xDSL."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["arith", "base", "cf", "tt", "types"]

if TYPE_CHECKING:
    from ..dialects import arith, base, cf, tt, types
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(name)
        globals()[name] = import_module(f"..dialects.{name}", __package__)
        return globals()[name]
