"""Rewrites of tiles that both back ends want."""

from xdsl.passes import ModulePass

#: The stage's passes, in the order in which they run.
PIPELINE: tuple[ModulePass, ...] = ()
#: These come first, and need no target.
CLEAN_UP: tuple[ModulePass, ...] = ()
