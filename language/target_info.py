"""Triton's questions about the target."""

from collections.abc import Callable
from typing import Any

from .reads import setting


def _no_device() -> None:
    return None


#: The runtime, which the language does not import, puts its answer here.
device_target: Callable[[], Any] = _no_device


def _ask_the_runtime() -> Any:
    return device_target()


def current_target() -> Any:
    """The `backend`, `arch` and `warp_size` of the current device."""
    return setting(_ask_the_runtime)


def is_xpu() -> bool:
    """Whether kernels run on a real GPU. One that is simulated or emulated is "cpu"."""
    return (target := current_target()) is not None and target.backend == "xpu"


def is_xpu_cri() -> bool:
    return is_xpu() and current_target().arch["arch"] == "cri"


def is_cuda() -> bool:
    return False


def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    return False


is_hip = is_hip_cdna3 = is_hip_cdna4 = is_hip_gfx1250 = is_cuda
