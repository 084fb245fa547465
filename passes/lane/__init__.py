"""Lane-level rewrites that both back ends want: number formats, math, atomics, output."""

from xdsl.passes import ModulePass

#: The stage's passes, in the order in which they run.
PIPELINE: tuple[ModulePass, ...] = ()
