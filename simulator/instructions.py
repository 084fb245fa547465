"""Decodes machine code by parsing the listing of iga64, Intel's disassembler."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ..core.toolchain import run_tool, scratch_folder

_PLATFORMS = {
    "dg2": "xehpg",
    "pvc": "xehpc",
    "bmg": "xe2",
    "lnl": "xe2",
    "ptl": "xe3",
    "cri": "xe3pxpc",
}
_INTEGERS = {"b": "i1", "w": "i2", "d": "i4", "q": "i8", "v": "i2"}
FLOATS: dict[str, Any] = {
    **{"hf": "f2", "f": "f4", "df": "f8", "tf32": "f4", "vf": "f4", "bf": ml_dtypes.bfloat16},
    **{"bf8": ml_dtypes.float8_e5m2, "hf8": ml_dtypes.float8_e4m3fn},
}
TYPES: dict[str, np.dtype[Any]] = {
    **{name: np.dtype(code) for name, code in (_INTEGERS | FLOATS).items()},
    **{f"u{name}": np.dtype(f"u{code[1]}") for name, code in _INTEGERS.items()},
}
BRANCHES = {"jmpi", "goto", "join", "while", "call", "ret"}

_INSTRUCTION = re.compile(
    r"(?:\((?P<no_mask>W)?&?(?P<inverted>~)?(?:f(?P<predicate>\d\.\d)(?P<combine>\.\w+)?)?\))?\s*"
    r"(?P<opcode>\w+)(?:\.(?P<function>[\w.]+))?\s*(?:\((?P<size>\d+)\|M(?P<offset>\d+)\))?\s*"
    r"(?:\((?P<condition>\w\w)\)f(?P<flag>\d\.\d))?\s*(?P<saturates>\(sat\))?"
    r"(?P<operands>[^{/]*)(?:\{(?P<options>.*?)\})?\s*(?://(?P<comment>.*))?"
)
_REGISTER = re.compile(
    r"([-~])?(\(abs\))?"
    r"(?:(r|acc|f|a|cr|sr|ce|s|null)(\d*)(?:\.(\d+))?(?:\.(?:no)?mme\d?)?"
    r"|r\[(a|s)0\.(\d+)(?:,(-?\w+))?\])"
    r"(?:<([\d;,]+)>)?(?::(\w+))?"
)


class Fault(Exception):
    """What a thread did wrong, or what the simulator lacks."""

    def __init__(self, message: str, thread: int | None = None) -> None:
        super().__init__(message)
        self.message, self.thread, self.notes = message, thread, list[str]()
        #: The instructions to blame, each with what it did. The first is the error's place.
        self.culprits: list[tuple[Instruction, str]] = []


def unknown(what: str) -> Fault:
    return Fault(f"the simulator does not know {what}")


class Operand(NamedTuple):
    file: str  # "r", "acc", "f" and so on, "null", or "immediate"
    type: str  # in a message, the payload's length
    number: int = 0  # of the register, or an immediate's bits
    subregister: int = 0
    region: str = ""  # between the angle brackets
    sign: str = ""
    absolute: bool = False
    #: If not None, the named register holds the operand's address, to which this is added.
    indirect: int | None = None


@lru_cache(maxsize=1 << 14)
def _operand(text: str) -> Operand:
    if found := _REGISTER.fullmatch(text):
        sign, absolute, file, number, sub, pointer, index, offset, region, kind = found.groups("")
        indirect = int(offset or "0", 0) if pointer else None
        place = int(number or 0), int(sub or index or 0)
        return Operand(file or pointer, kind, *place, region, sign, bool(absolute), indirect)
    number, _, kind = text.partition(":")
    try:
        return Operand("immediate", kind, int(number.removeprefix("L"), 0))  # L: a label's address
    except ValueError:
        raise unknown(f"the operand {text}") from None


@dataclass(eq=False)
class Instruction:
    """Parsed when it is first reached, since much of a kernel is fallbacks that never run."""

    address: int
    text: str

    def parse(self) -> None:
        if (found := _INSTRUCTION.fullmatch(self.text)) is None:
            raise unknown("this form of an instruction")
        self.opcode: str = found["opcode"]
        self.function: str = found["function"] or ""
        #: The execution size, and the first of the thread's channels that it uses.
        self.size, self.offset = int(found["size"] or 1), int(found["offset"] or 0)
        self.no_mask, self.inverted = bool(found["no_mask"]), bool(found["inverted"])
        self.predicate, self.flag = self._bit(found["predicate"]), self._bit(found["flag"])
        self.combine: str = found["combine"] or ""  # of the predicate's bits, as in ".any16h"
        self.condition: str = found["condition"] or ""
        self.saturates = bool(found["saturates"])
        self.options: str = found["options"] or ""
        self.comment: str = found["comment"] or ""
        words = found["operands"].replace(", ", ",").split()
        self.operands = [] if self.opcode == "sync" else [_operand(word) for word in words]

    def _bit(self, flag: str | None) -> int | None:
        return None if flag is None else 32 * int(flag[0]) + 16 * int(flag[2]) + self.offset

    @property
    def is_send(self) -> bool:
        return self.opcode.startswith("send")

    @property
    def message(self) -> str:
        """A send's descriptor, which iga64 spells out in a comment."""
        return self.comment.rpartition(";")[2].strip()

    @property
    def accesses_global_memory(self) -> bool:
        return self.is_send and ".a64" in self.message

    def __str__(self) -> str:
        return " ".join(self.text.split())


class Program:
    """A kernel's instructions, in basic blocks that are named by their addresses."""

    def __init__(self, text: bytes, target: str) -> None:
        self.register_bytes = 32 if target == "dg2" else 64
        flags = ["-Xprint-pc", "-Xprint-hex-floats", "-Xno-print-bfnexprs"]
        with scratch_folder({"text": text}) as folder:
            listing = run_tool(["iga64", "-d", "-p", _PLATFORMS[target], *flags, "text"], folder)
        lines = re.findall(r"^/\* \[(\w+)\] *\*/\s*(.*)", listing, re.MULTILINE)
        self.instructions = [Instruction(int(at, 16), line.rstrip()) for at, line in lines]
        self._indices = {each.address: index for index, each in enumerate(self.instructions)}
        self._labels = set(map(int, re.findall(r"^L(\d+):", listing, re.MULTILINE)))
        self._blocks: dict[int, tuple[list[Instruction], int]] = {}

    def block_at(self, address: int) -> tuple[list[Instruction], int]:
        """The block, and the address after it. A wait at a barrier starts a block."""
        if address not in self._blocks:
            first = index = self._indices[address]
            while True:
                last, following = self.instructions[index], self.instructions[index := index + 1]
                try:
                    last.parse()
                except Fault as fault:
                    fault.culprits.append((last, ""))
                    raise
                ends = last.opcode in BRANCHES or "EOT" in last.options
                if ends or following.address in self._labels or "sync.bar" in following.text:
                    break
            self._blocks[address] = self.instructions[first:index], following.address
        return self._blocks[address]
