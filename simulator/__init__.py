"""Executes Xe machine code. It imports only `core`, so that it shares no mistake with a pass."""

from .execution import Execution
from .kernel import Kernel
from .memory import Buffer
from .payload import LocalMemory
from .timing.estimate import Estimate

__all__ = ["Buffer", "Estimate", "Execution", "Kernel", "LocalMemory"]
