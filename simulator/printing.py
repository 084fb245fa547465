"""Does the driver's part of `printf`.

The buffer's first word is its used length. A call appends the address of its format, and then
each argument after a word that gives its type.
"""

import re
import struct
import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from ..core.formats import hexadecimal
from .instructions import unknown
from .threads import Array
from .zebin import DATA_ADDRESS

_CAPACITY = 4 << 20  # IGC's code writes no call that would end beyond it
_STRING = 5
_TYPES = {1: "<i", 2: "<i", 3: "<i", 4: "<f", _STRING: "<Q", 6: "<q", 7: "<Q", 8: "<d"}
_CONVERSION = re.compile(r"%([\d.#+ -]*)[lh]*(.)")


class _Unwritten(Exception):
    """A call took its place, but had no room, or its thread was stopped."""


def new_print_buffer() -> Array:
    buffer = np.zeros(_CAPACITY, np.uint8)
    buffer[0] = 4
    return buffer


def take_text(buffer: Array, constants: bytes) -> str:
    """Empties the buffer. `constants` is the binary's data, which has the strings."""
    used, at = int(buffer[:4].view("u4")[0]), 4
    calls = buffer[:used].tobytes()
    buffer[:used], buffer[0] = 0, at
    if used > _CAPACITY:
        problem = f"a kernel filled the {_CAPACITY >> 20} MiB that a GPU has for its prints"
        warnings.warn(f"{problem}: the rest is lost", stacklevel=1)

    def take(code: str) -> Any:
        nonlocal at
        at += struct.calcsize(code)
        return struct.unpack_from(code, calls, at - struct.calcsize(code))[0]

    def string(address: int) -> str:
        if not 0 <= (start := address - DATA_ADDRESS) < len(constants):
            raise _Unwritten
        return constants[start : constants.index(0, start)].decode(errors="replace")

    def field(found: re.Match[str]) -> str:
        flags, letter = found.groups()
        if letter == "%":
            return letter
        if (kind := take("<I")) not in _TYPES:
            raise unknown("vectors as arguments of printf") if kind else _Unwritten
        value = take(_TYPES[kind].upper() if letter in "uxXo" else _TYPES[kind])
        if letter == "a":
            return hexadecimal(value)
        return f"%{flags}{letter}" % (string(value) if kind == _STRING else value)

    lines: list[str] = []
    with suppress(_Unwritten):
        while at + 8 <= len(calls):
            lines.append(_CONVERSION.sub(field, string(take("<Q"))))
    return "".join(lines)
