"""From lane-level IR to the spirv dialect."""

from xdsl.passes import ModulePass

#: The stage's passes, in the order in which they run.
PIPELINE: tuple[ModulePass, ...] = ()
