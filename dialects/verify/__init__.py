"""Checks IR."""

from xdsl.ir import Operation


def verify(root: Operation) -> None:
    root.verify()
