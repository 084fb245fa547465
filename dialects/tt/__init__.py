"""Triton's `tt` dialect: a program that works on whole tiles."""

from .compute import *  # noqa: F403
from .descriptors import *  # noqa: F403
from .dots import *  # noqa: F403
from .memory import *  # noqa: F403
from .program import *  # noqa: F403
from .shapes import *  # noqa: F403
