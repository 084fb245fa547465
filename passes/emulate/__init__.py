"""Runs a GPU's code on the CPU device, with software in place of the hardware's own operations.

It shares no layout code with the compiler, so that a mistake there cannot cancel one here.
"""

from ..lane import PORTABLE
from .emulation import Emulate

#: The stage's passes, in the order in which they run.
PASSES = PIPELINE = (Emulate(), *PORTABLE)
