"""The meaning of every tile-level op, in NumPy, with checks for what is undefined. Private."""

from .launch import execute

__all__ = ["execute"]
