"""Functions beyond the core language, under the paths where Triton's back ends keep them."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType

from ..context import refused
from . import libdevice

__all__ = ["cuda", "hip", "intel", "libdevice"]


def _vendor(name: str, intrinsics: str = "") -> ModuleType:
    """A package with our `libdevice`, and with the vendor's own intrinsics refused."""
    package = module_from_spec(ModuleSpec(f"{__name__}.{name}", None, is_package=True))
    members = {each: refused(each, "it is for another GPU") for each in intrinsics.split()}
    vars(package).update(members, libdevice=libdevice)
    sys.modules |= {package.__name__: package, f"{package.__name__}.libdevice": libdevice}
    return package


cuda = _vendor("cuda", "gdc_wait gdc_launch_dependents globaltimer smid num_threads num_warps")
hip = _vendor("hip", "memrealtime")
intel = _vendor("intel")
