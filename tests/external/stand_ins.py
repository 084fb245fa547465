"""What a user must supply to libraries that ask `torch.cuda` about their device, whatever it is."""

from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import patch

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
