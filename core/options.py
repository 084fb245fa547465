"""The choices that a launch or `compile()` hands to the compiler."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    num_warps: int = 4
    num_stages: int = 2
    grf_mode: str = "default"  # "128", "256", or "default" to leave it to the compiler
    debug: bool = False  # whether asserts are live
    enable_fp_fusion: bool = True
    choose_warps: bool = False  # whether the compiler may take another number than `num_warps`
