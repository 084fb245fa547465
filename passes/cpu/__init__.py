"""From tiles to loops over vectors, one work-item to a program."""

from .buffers import ShareBuffers
from .dots import ThinDotsToSums
from .lowering import LowerToLoops
from .pool import pool_module

__all__ = ["PIPELINE", "pool_module"]

#: The stage's passes, in the order in which they run.
PASSES = PIPELINE = (ThinDotsToSums(), LowerToLoops(), ShareBuffers())
