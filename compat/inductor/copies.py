"""Second copies of the modules that run Inductor's kernels, for a process with a real Triton.

In these, `import triton` gives this package. PyTorch's own copies, and that Triton, are untouched.
"""

import builtins
import sys
from collections.abc import Sequence
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from types import ModuleType, SimpleNamespace
from typing import Any

from ..imports import alias_package

_HOME = "torch._inductor.runtime"
_ALIAS = "_xdsl_xpu_as_triton"
_copies: dict[str, ModuleType] = {}


def _import(
    name: str, scope: Any = None, _: Any = None, fromlist: Sequence[str] = (), level: int = 0
) -> Any:
    if level == 1 and name in _copies:
        return _copies[name]
    if level == 1 and not name and fromlist[0] in _copies:
        return SimpleNamespace(**_copies)
    if not level and name.partition(".")[0] == "triton":
        name = _ALIAS + name.removeprefix("triton")
    return __import__(name, {"__package__": _HOME}, None, fromlist, level)


def _copy(name: str) -> Any:
    """Under a name of ours, so that what a compile worker pickles is found again."""
    original: Any = find_spec(f"{_HOME}.{name}")
    spec: Any = spec_from_file_location(f"{__name__}.{name}", original.origin)
    module = _copies[name] = sys.modules[spec.name] = module_from_spec(spec)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
    spec.loader.exec_module(module)
    return module


alias_package(_ALIAS)
triton_compat = _copy("triton_compat")
triton_helpers = _copy("triton_helpers")
triton_heuristics = _copy("triton_heuristics")
libdevice, tl_math = triton_helpers.libdevice, triton_helpers.math
