"""Upstream's ops that only IR from a file holds. Compiling a kernel function never loads them."""

from .compute import *  # noqa: F403
from .control import *  # noqa: F403
