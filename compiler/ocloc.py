"""Checks SPIR-V with spirv-val, and builds it for a GPU with Intel's offline compiler.

The figures here are counts from the assembly, not timings.
"""

import os
import re
from dataclasses import dataclass
from functools import cached_property

from ..core.errors import InternalError, UnsupportedError
from ..core.targets import Target, find_target
from ..core.toolchain import find_tool, require_tool, run_tool, scratch_folder
from . import cache

__all__ = ["Build", "Counts", "available", "build", "validate", "zebin_of"]

_TOOLS = ("ocloc", "spirv-val")


@dataclass(frozen=True)
class Counts:
    """Of some lines of assembly."""

    instructions: int
    dpas: int
    loads: int  # from global memory
    prefetches: int
    local_accesses: int

    @classmethod
    def of(cls, code: list[str]) -> "Counts":
        reads = [line for line in code if re.search(r"load\w*\.ugm", line)]
        prefetches = _count(reads, r"\)\s+null\s")
        local = _count(code, r"\.slm\b.*(load|store)")
        return cls(len(code), _count(code, "dpas"), len(reads) - prefetches, prefetches, local)


@dataclass(frozen=True)
class Build:
    zebin: bytes
    assembly: str
    registers: int
    spills: int  # bytes, private memory included
    simd: int

    @cached_property
    def _listing(self) -> tuple[list[str], list[range]]:
        code: list[str] = []
        labels: dict[str, int] = {}
        loops: list[range] = []
        for line in map(str.strip, self.assembly.splitlines()):
            if re.fullmatch(r"\w+:", line):
                labels[line[:-1]] = len(code)
            elif line and not line.startswith(("//", "illegal")):
                code.append(line)
                jump = re.search(r"\b(?:jmpi|goto\.b|while)\b.*\b(L\d+)\b", line)
                if jump and jump[1] in labels:
                    loops.append(range(labels[jump[1]], len(code)))
        return code, loops

    @property
    def code(self) -> list[str]:
        """One line for each instruction."""
        return self._listing[0]

    @property
    def loops(self) -> list[list[str]]:
        return [self.code[loop.start : loop.stop] for loop in self._listing[1]]

    @property
    def main_loop(self) -> list[str]:
        """Of the innermost loops with DPAS, the shortest that has the most; or nothing."""
        code, loops = self._listing
        dpas = {loop: n for loop in loops if (n := _count(code[loop.start : loop.stop], "dpas"))}
        innermost = [
            loop
            for loop in dpas
            if not any(other != loop and other[0] in loop and other[-1] in loop for other in dpas)
        ]
        best = max(innermost, key=lambda loop: (dpas[loop], -len(loop)), default=range(0))
        return code[best.start : best.stop]

    @property
    def counts(self) -> Counts:
        return Counts.of(self.code)

    @property
    def loop_counts(self) -> Counts:
        return Counts.of(self.main_loop)


def available() -> bool:
    return all(map(find_tool, _TOOLS))


def validate(spirv: bytes) -> None:
    with scratch_folder({"k.spv": spirv}) as folder:
        run_tool(["spirv-val", "--target-env", "spv1.4", "k.spv"], folder, InternalError)


def zebin_of(spirv: bytes, target: Target) -> bytes:
    """The binary that a GPU's driver would build too."""
    if not target.is_gpu:
        raise UnsupportedError(f"ocloc builds for GPUs, and {target.name} is none")
    flags = [
        "-device",
        target.ocloc_device,
        *(["-options", target.build_flags] * bool(target.build_flags)),
    ]
    keys = sorted(item for item in os.environ.items() if item[0].startswith("IGC_"))
    compiler = (path := require_tool("ocloc")), os.stat(path).st_mtime_ns, keys
    if stored := cache.load(key := cache.digest(repr(compiler), *flags, spirv)):
        return stored
    files = ["-file", "k.spv", "-spirv_input", "-output", "k", "-output_no_suffix"]
    with scratch_folder({"k.spv": spirv}) as folder:
        run_tool(["ocloc", "compile", *files, *flags], folder)
        cache.store(key, zebin := (folder / "k.bin").read_bytes())
    return zebin


def build(spirv: bytes, target: Target | str) -> Build:
    target = find_target(target) if isinstance(target, str) else target
    with scratch_folder({"k.bin": (zebin := zebin_of(spirv, target))}) as folder:
        run_tool(
            ["ocloc", "disasm", "-file", "k.bin", "-dump", "dump", "-device", target.ocloc_device],
            folder,
        )
        text = max(folder.glob("dump/.text.*.asm"), key=lambda path: path.stat().st_size)
        info = (folder / "dump" / ".ze_info").read_text()
        spills = _field(info, "spill_size") + _field(info, "private_size")
        registers, simd = _field(info, "grf_count"), _field(info, "simd_size")
        return Build(zebin, text.read_text(), registers, spills, simd)


def _count(lines: list[str], pattern: str) -> int:
    return sum(1 for line in lines if re.search(pattern, line))


def _field(info: str, name: str) -> int:
    return max(map(int, re.findall(rf"\b{name}:\s*(\d+)", info)), default=0)
