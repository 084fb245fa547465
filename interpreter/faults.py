"""What an op raises when a kernel does something undefined."""

import numpy as np

from .values import Array

Index = tuple[int, ...]


class Fault(Exception):
    """The machine puts the program before `what_it_did`, and adds the place."""

    def __init__(self, what_it_did: str, index: Index = (), *notes: str) -> None:
        super().__init__(what_it_did + at_index(index))
        self.notes = notes


def at_index(index: Index) -> str:
    return f", at index {list(index)} of the tile" if index else ""


def first_index(flags: Array) -> Index:
    """Where the first true element is."""
    return tuple(int(n) for n in np.unravel_index(np.argmax(flags), np.shape(flags)))
