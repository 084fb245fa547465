"""Gluon, as far as importing a library needs it. A Gluon kernel is refused when it is compiled.

Libraries keep Gluon kernels for other vendors' GPUs beside their Triton ones, and name layouts and
intrinsics at the top of those files.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from .. import language
from ..compiler.source import ASTSource
from ..language.context import ACTIVE, callee, unsupported
from ..runtime.jit import JITFunction


class GluonJITFunction(JITFunction):
    def is_gluon(self) -> bool:
        return True

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """Lets the front end refuse the kernel, before an argument of Gluon's can be blamed."""
        ASTSource(self, dict.fromkeys(self.arg_names, "i32")).make_module()


def jit(fn: Callable[..., Any] | None = None, **settings: Any) -> Any:
    return partial(GluonJITFunction, **settings) if fn is None else GluonJITFunction(fn, **settings)


class _Name(type):
    """A name of Gluon's. It is a class, so that it serves in annotations and as a base."""

    def __getattr__(cls, name: str) -> Any:
        return _member(name)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if ACTIVE.get() is not None:
            raise unsupported(f"{callee()} is not supported: it is part of Gluon")
        return cls


def _member(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"Gluon is not supported, and has no {name!r} here")
    return _Name(name, (), {})


def _in_language(name: str) -> Any:
    """Dtypes and `constexpr` are Triton's own, in Gluon too."""
    shared = None if name.startswith("_") else vars(language).get(name)
    return shared if isinstance(shared, language.dtype | type) else _member(name)


_ROOT = "experimental.gluon"
_ARCHITECTURES = {
    "nvidia": ("ampere", "hopper", "blackwell"),
    "amd": ("cdna3", "cdna4", "rdna3", "rdna4", "gfx1250"),
    "intel": ("xe", "xpu"),
}
_VENDORS = [
    path
    for vendor, architectures in _ARCHITECTURES.items()
    for path in (vendor, *(f"{vendor}.{each}" for each in architectures))
]

#: The modules under `triton`, as in `paths.py`.
MODULES: dict[str, dict[str, Any]] = {
    "experimental": {},
    _ROOT: {
        "GluonJITFunction": GluonJITFunction,
        "jit": jit,
        **{
            name: getattr(language, name)
            for name in ("aggregate", "constexpr_function", "must_use_result")
        },
    },
    f"{_ROOT}.language": {"__getattr__": _in_language},
    **{
        f"{_ROOT}.{path}": {"__getattr__": _member}
        for path in (*_VENDORS, "language.extra", *(f"language.{each}" for each in _VENDORS))
    },
}
