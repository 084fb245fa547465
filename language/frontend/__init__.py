"""Python syntax to `tt`.

The front end runs a kernel's syntax tree once, like an interpreter. Constants are Python values and
are computed on the spot. Run-time values are `tensor`s, and working on them emits ops.
"""

from .entry import build_module

__all__ = ["build_module"]
