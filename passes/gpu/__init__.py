"""From tiles to the lanes of an Xe GPU."""

from xdsl.passes import ModulePass

LAYOUTS: tuple[ModulePass, ...] = ()
PLANNING: tuple[ModulePass, ...] = ()
DISTRIBUTION: tuple[ModulePass, ...] = ()
