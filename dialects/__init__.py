"""The IR: its ops, types, layouts and text."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

from xdsl.ir import Dialect

__all__ = ["get_all_dialects"]

_NAMES = ("arith", "cf", "llvm", "math", "plan", "scf", "spirv", "tt", "ttg", "ttig", "ub", "xe")
_MODULES = ("arith", "cf", "encodings", "input_only", "plan", "scf", "tt", "ttg", "ttig", "xe")


def get_all_dialects() -> dict[str, Callable[[], Dialect]]:
    """Each dialect's name and factory, for `Context.register_dialect`."""
    return {name: partial(_dialect, name) for name in _NAMES}


def _dialect(name: str) -> Dialect:
    from .attributes import ATTRIBUTES
    from .base import OPS

    # A module may define ops of several dialects, as arith.py does those of `math`.
    for module in _MODULES:
        import_module(f".{module}", __name__)
    if name == "spirv":
        import_module(".spirv", __name__).define_all()
    ops = [kind for kind in OPS.values() if kind.name.startswith(f"{name}.")]
    attributes = [kind for kind in ATTRIBUTES.values() if kind.name.startswith(f"{name}.")]
    return Dialect(name, [*ops], [*attributes])
