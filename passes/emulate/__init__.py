"""Swaps the hardware's own operations for software, so that the CPU runs a GPU's code."""

from xdsl.passes import ModulePass

#: The stage's passes, in the order in which they run.
PIPELINE: tuple[ModulePass, ...] = ()
