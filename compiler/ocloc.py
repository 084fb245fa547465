"""Checks SPIR-V with spirv-val, and builds it for a GPU with Intel's offline compiler.

Both are found on PATH. The figures here are counts from the assembly, not timings.
"""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..core.errors import DeviceError, InternalError, TritonError, UnsupportedError
from ..core.targets import Target, find_target

__all__ = ["Build", "Counts", "available", "build", "validate"]

_TOOLS = ("ocloc", "spirv-val")


@dataclass(frozen=True)
class Counts:
    """Of a stretch of assembly."""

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
    return all(map(shutil.which, _TOOLS))


def validate(spirv: bytes) -> None:
    _run(["spirv-val", "--target-env", "spv1.4", "-"], InternalError, stdin=spirv)


def build(spirv: bytes, target: Target | str) -> Build:
    target = find_target(target) if isinstance(target, str) else target
    if not target.is_gpu:
        raise UnsupportedError(f"ocloc builds for GPUs, and {target.name} is none")
    device = ["-device", target.ocloc_device]
    options = ["-options", target.build_flags] if target.build_flags else []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.spv").write_bytes(spirv)
        files = ["-file", "k.spv", "-spirv_input", "-output", "k", "-output_no_suffix"]
        _run(["ocloc", "compile", *files, *device, *options], DeviceError, folder)
        _run(["ocloc", "disasm", "-file", "k.bin", "-dump", "dump", *device], DeviceError, folder)
        text = max(Path(folder, "dump").glob(".text.*.asm"), key=lambda path: path.stat().st_size)
        info = Path(folder, "dump", ".ze_info").read_text()
        return Build(
            Path(folder, "k.bin").read_bytes(),
            text.read_text(),
            _field(info, "grf_count"),
            _field(info, "spill_size") + _field(info, "private_size"),
            _field(info, "simd_size"),
        )


def _run(
    command: list[str], error: type[TritonError], folder: str | None = None, stdin: bytes = b""
) -> None:
    if shutil.which(command[0]) is None:
        raise DeviceError(f"{command[0]} is not on PATH")
    done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, check=False)
    if done.returncode:
        log = (done.stdout + done.stderr).decode(errors="replace").strip()
        raise error(f"{command[0]} refused the kernel (exit status {done.returncode}):\n{log}")


def _count(lines: list[str], pattern: str) -> int:
    return sum(1 for line in lines if re.search(pattern, line))


def _field(info: str, name: str) -> int:
    return max(map(int, re.findall(rf"\b{name}:\s*(\d+)", info)), default=0)
