"""What a launcher needs to know about a binary."""

import json
from collections.abc import Iterable
from dataclasses import astuple
from typing import NamedTuple

from ..core.conditions import Condition, conditions_from
from ..core.errors import KernelAssertionError, Span

Failure = tuple[str, tuple[Span, ...]]


class Parameter(NamedTuple):
    type: str  # as in signatures; integers are signless, so always "i32" and never "u32"
    divisibility: int = 1  # what the kernel assumes of the value, or of the address
    written: bool = False  # whether the kernel may store through this pointer


class Metadata(NamedTuple):
    name: str
    target: str
    num_warps: int
    num_stages: int
    threads_per_warp: int
    shared: int  # bytes of local memory, which the binary declares itself
    build_flags: str
    parameters: tuple[Parameter, ...]
    prints: bool = False
    #: Whether a last parameter points to four zeroed i32 words. A program that fails writes its
    #: index in `failures` plus one there, then its x, y and z.
    status_buffer: bool = False
    failures: tuple[Failure, ...] = ()
    #: What the compiler knew of the launch. It is right only for launches that these allow.
    conditions: tuple[Condition, ...] = ()

    @property
    def assumes_disjoint(self) -> bool:
        """Whether it is right only if an array that it writes overlaps no other argument."""
        return any(steps[0][0] == "overlap" and not verdict for steps, verdict in self.conditions)

    def failure_in(self, status: Iterable[int] | None) -> KernelAssertionError | None:
        """The assertion that a launch's status buffer records."""
        number, x, y, z = map(int, (0, 0, 0, 0) if status is None else status)
        if not number:
            return None
        message, spans = self.failures[number - 1]
        return KernelAssertionError(message, spans, [f"in program ({x}, {y}, {z}) of {self.name}"])


class Binary(NamedTuple):
    spirv: bytes
    metadata: Metadata

    def to_bytes(self) -> bytes:
        return json.dumps(self.metadata._asdict(), default=astuple).encode() + b"\n" + self.spirv

    @staticmethod
    def from_bytes(data: bytes) -> "Binary":
        header, _, spirv = data.partition(b"\n")
        fields = json.loads(header)
        fields["parameters"] = tuple(Parameter(*parameter) for parameter in fields["parameters"])
        fields["failures"] = tuple(
            (message, tuple(Span(*span) for span in spans)) for message, spans in fields["failures"]
        )
        fields["conditions"] = conditions_from(fields["conditions"])
        return Binary(spirv, Metadata(**fields))
