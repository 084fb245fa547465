"""Packages whose names are imported at their first use, so that a program pays for those alone."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for a package. `homes` has the names in each module; "." is the module."""
    found: dict[str, tuple[str, str]] = {}
    for home, names in homes.items():
        for name in names.split():
            found[home.rpartition(".")[2] if name == "." else name] = home, name

    def find(name: str) -> Any:
        if name not in found:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        home, attribute = found[name]
        module = import_module(home, package)
        value = module if attribute == "." else getattr(module, attribute)
        setattr(sys.modules[package], name, value)
        return value

    return find
