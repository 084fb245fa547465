"""What a user must supply to libraries that ask `torch.cuda` or a server about their device."""

import sys
from contextlib import nullcontext
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import Mock, patch

import torch


def standing_in_for_cuda():
    properties = SimpleNamespace(multi_processor_count=4, L2_cache_size=1 << 20, major=0, minor=0)
    return patch.multiple(
        torch.cuda,
        device_count=lambda: 1,
        current_device=lambda: 0,
        device=nullcontext,
        get_device_name=lambda device=None: "xdsl-xpu",
        get_device_capability=lambda device=None: (0, 0),
        get_device_properties=lambda device=None: properties,
    )


def sglang_importer():
    """Gives what imports one file. Its packages' `__init__`s need the server, and do not run."""
    root = Path(PathFinder.find_spec("sglang").origin).parents[1]
    folders = "kernels kernels.ops kernels.ops.attention kernels.ops.quantization srt"
    for name in ["sglang", *[f"sglang.{each}" for each in folders.split()]]:
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(root.joinpath(*name.split(".")))]
    # These modules only tell the kernel files which vendor's hardware there is: none.
    questions = "cpu cuda hip musa xpu gfx95_supported gfx1250_supported"
    questions += " hip_runtime musa_runtime arch_support_pdl"
    answers = {f"is_{each}": lambda: False for each in questions.split()}
    for name in ("srt.utils", "srt.utils.patch_torch", "kernels.jit", "kernels.jit.utils"):
        sys.modules[f"sglang.{name}"] = Mock(**answers)
    return lambda name: import_module(f"sglang.kernels.ops.{name}")
