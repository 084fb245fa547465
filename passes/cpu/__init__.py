"""From tiles to loops over vectors, one work-item to a program."""

from xdsl.passes import ModulePass

#: The stage's passes, in the order in which they run.
PIPELINE: tuple[ModulePass, ...] = ()
