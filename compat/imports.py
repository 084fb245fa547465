"""`as_triton()`: from then on, `import triton` and its submodules give this package."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

_PACKAGE = __name__.partition(".")[0]
FOR_CHILDREN = str(Path(__file__).with_name("children"))  # has a module `triton`


def _release() -> Any:
    """What `importlib.metadata.version("triton")` reads."""
    from importlib.metadata import Distribution  # slow to import, and few programs ask

    class Release(Distribution):
        def read_text(self, filename: str) -> str | None:
            version = sys.modules[_PACKAGE].__version__
            return f"Name: triton\nVersion: {version}\n" if filename == "METADATA" else None

        def locate_file(self, path: Any) -> Any:
            return Path(__file__).parents[1] / path

    return Release()


class _Aliases(MetaPathFinder, Loader):
    """Gives our module for each of Triton's names that we share, and for no other."""

    def __init__(self, top: str, shared: Sequence[str]) -> None:
        self.top, self.shared = top, shared

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        top, _, rest = fullname.partition(".")
        if top != self.top:
            return None
        if rest in self.shared:
            return ModuleSpec(fullname, self)
        if path and PathFinder.find_spec(fullname, path):  # Python would load a second copy of it
            raise ModuleNotFoundError(f"No module named {fullname!r}", name=fullname)
        return None

    def find_distributions(self, context: Any = None) -> list[Any]:
        return [_release()] if context and context.name == self.top else []

    def exec_module(self, module: ModuleType) -> None:
        # The import system hands out what is in sys.modules afterwards, and leaves that untouched.
        sys.modules[module.__name__] = import_module(_PACKAGE + module.__name__[len(self.top) :])


class _Absent(MetaPathFinder):
    """Is asked last. `from triton.tools import x` looks for x under our package's own name."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> None:
        if fullname.startswith(f"{_PACKAGE}."):
            name = "triton" + fullname.removeprefix(_PACKAGE)
            raise ModuleNotFoundError(f"No module named {name!r} in {_PACKAGE}", name=name)


def as_triton() -> None:
    """Makes `import triton` give this package, in this process. Call it before that import."""
    package, present = sys.modules[_PACKAGE], sys.modules.get("triton")
    if present is package:
        return
    if present is not None:
        raise ImportError(
            f"the real Triton is already imported, from {getattr(present, '__file__', None)}, and "
            "kernels made with it cannot be taken over. Call xdsl_xpu.as_triton() before importing "
            "anything that uses Triton, or start the program with `python -m xdsl_xpu`"
        )
    from .inductor import patches

    alias_package("triton")
    sys.path.insert(1, FOR_CHILDREN)  # for those that are given our path, as PyTorch's workers are
    sys.meta_path.append(_Absent())
    patches.forget_absence()
    patches.install()


def alias_package(top: str) -> None:
    """Makes this package importable under another name, with Triton's module paths."""
    from .paths import MODULES, SHARED

    sys.modules[top] = sys.modules[_PACKAGE]
    sys.meta_path.insert(0, _Aliases(top, SHARED))
    for path, contents in MODULES.items():
        name = f"{top}.{path}"
        if path in SHARED:
            module = import_module(name)
        else:
            module = sys.modules[name] = ModuleType(name)
            module.__path__, module.__spec__ = [], ModuleSpec(name, None, is_package=True)
        parent, _, child = name.rpartition(".")
        setattr(sys.modules[parent], child, module)
        vars(module).update(contents)
