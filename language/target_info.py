"""Triton's questions about the target. A kernel's `tt` is the same for all of ours."""


def current_target() -> None:
    """No target has been chosen yet when a kernel is translated."""


def is_cuda() -> bool:
    return False


def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    return False


is_hip = is_hip_cdna3 = is_hip_cdna4 = is_hip_gfx1250 = is_cuda
