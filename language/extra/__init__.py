"""Functions beyond the core language, under the paths where Triton's back ends keep them."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from ..context import refused, translation
from . import libdevice

__all__ = ["cuda", "hip", "intel", "libdevice"]


def num_warps() -> int:
    translation().has_read_warps = True
    return translation().num_warps


def num_threads() -> int:
    """Counts 32 to a warp whatever the target's width, as Intel's back end does."""
    return 32 * num_warps()


def thread_pause(units: int = 31) -> None:
    """A hint to a spin loop, which Intel's back end also drops on some GPUs."""


def thread_pause_duration_ns(units: int = 31) -> int:
    """Zero tells a kernel that `thread_pause` does not wait."""
    return 0


def gdc_wait() -> None:
    """Waits for the launch before this one. That has always ended, as `launch_pdl` is ignored."""


def gdc_launch_dependents() -> None:
    """Permits the next launch to start early, which none does."""


def _refusing(names: str, reason: str) -> list[Callable[..., Any]]:
    return [refused(name, reason) for name in names.split()]


def _vendor(name: str, *functions: Callable[..., Any]) -> ModuleType:
    """A package with our `libdevice` and these functions."""
    package = module_from_spec(ModuleSpec(f"{__name__}.{name}", None, is_package=True))
    vars(package).update({each.__name__: each for each in functions}, libdevice=libdevice)
    sys.modules |= {package.__name__: package, f"{package.__name__}.libdevice": libdevice}
    return package


_FOREIGN = "it is for another GPU"
cuda = _vendor(
    "cuda",
    *(num_warps, num_threads, gdc_wait, gdc_launch_dependents),
    *_refusing("globaltimer smid", _FOREIGN),
)
hip = _vendor("hip", *_refusing("memrealtime", _FOREIGN))
intel = _vendor(
    "intel",
    *(num_warps, num_threads, thread_pause, thread_pause_duration_ns),
    *_refusing("globaltimer smid", "kernels cannot read the GPU's clock or the id of a core"),
    *_refusing("convert_custom_float8", "it converts tl.float8e4b15"),
)
