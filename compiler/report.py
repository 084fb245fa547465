"""What the compiler made of a kernel, and why not something better."""

import json
import linecache
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ..core.conditions import LaunchFacts
from ..core.errors import Span
from ..core.options import Options
from ..core.targets import Target, find_target
from ..dialects import module as settings
from ..dialects.hints import remark_of
from ..dialects.locations import spans_of
from ..dialects.text import print_lines
from ..dialects.tt import kernel_of
from . import driver, ocloc
from .binary import write_binary
from .options import parse_options
from .page import Line, Remark, page_of
from .source import IRSource, Source

__all__ = ["Remark", "Report", "report_of"]

_LIBRARY = str(Path(__file__).parents[1] / "language")


@dataclass(frozen=True)
class Report:
    """Figures that ocloc gives are None for the CPU, and where ocloc is missing."""

    kernel: str
    target: str
    num_warps: int
    threads_per_warp: int
    local_memory: int  # bytes
    registers: int | None
    spills: int | None  # bytes
    counts: ocloc.Counts | None
    main_loop: ocloc.Counts | None  # of the innermost loop with the most DPAS
    remarks: tuple[Remark, ...]
    _stages: Mapping[str, list[Line]] = field(repr=False, compare=False)
    _sources: "_Sources" = field(repr=False, compare=False)

    def to_json(self) -> str:
        public = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        return json.dumps(public, default=asdict, indent=2) + "\n"

    def to_html(self) -> str:
        """One page with the source and each stage's IR side by side."""
        return page_of(
            f"{self.kernel} for {self.target}",
            self.figures(),
            self.remarks,
            self._stages,
            self._sources.lines_of,
        )

    def figures(self) -> Iterator[tuple[str, str]]:
        yield "program", f"{self.num_warps} warps of {self.threads_per_warp} lanes"
        yield "local memory", f"{self.local_memory} bytes"
        if self.registers is not None:
            yield "registers", str(self.registers)
            yield "spills", f"{self.spills} bytes"
        elif find_target(self.target).is_gpu:
            yield "registers, spills", "unknown, because ocloc is not on PATH"
        for name, counts in (("whole kernel", self.counts), ("main loop", self.main_loop)):
            if counts:
                parts = [f"{n} {key.replace('_', ' ')}" for key, n in asdict(counts).items()]
                yield name, ", ".join(parts)

    def __str__(self) -> str:
        lines = [f"{self.kernel} for {self.target}"]
        lines += [f"  {name}: {value}" for name, value in self.figures()]
        shown = None
        for remark in self.remarks:
            if shown != (shown := (remark.file, remark.line)):
                lines += ["", f"{remark.file}:{remark.line}: {remark.source}".rstrip()]
            lines.append(f"  {remark.kind} at column {remark.column}: {remark.text}")
        return "\n".join(lines)


class _Sources:
    """Locations in IR may name any file. Only the input itself and Python files are shown."""

    def __init__(self, source: Source) -> None:
        self._own = {source.name: source.text.split("\n")} if isinstance(source, IRSource) else {}

    def lines_of(self, file: str) -> list[str]:
        if file in self._own:
            return self._own[file]
        readable = file in linecache.cache or (file.endswith(".py") and os.path.isfile(file))
        return linecache.getlines(file) if readable else []


def user_span(spans: Sequence[Span]) -> Span | None:
    """The innermost place that is not in the language's own library."""
    return next((span for span in spans if not span.file.startswith(_LIBRARY)), None)


def _origin(op: Operation | None) -> Span | None:
    return None if op is None else user_span(spans_of(op.location))


def _remarks(module: ModuleOp, sources: _Sources) -> Iterator[Remark]:
    for op in module.walk():
        if text := remark_of(op):
            at = _origin(op) or Span("<unknown>", 0, 0)
            kind = next((kind for kind in ("load", "store") if kind in op.name), "dot")
            source = "".join(sources.lines_of(at.file)[max(at.line - 1, 0) : at.line]).strip()
            yield Remark(at.file, at.line, at.column, kind, text, source)


def _listing(module: ModuleOp) -> list[Line]:
    return [Line(text, _origin(op)) for text, op in print_lines(module)]


def report_of(
    source: Source,
    target: Target | str = "pvc",
    options: Mapping[str, Any] | Options | None = None,
    launch: LaunchFacts | None = None,
) -> Report:
    """Compiles `source` afresh, and has ocloc build it if that is on PATH."""
    target = find_target(target) if isinstance(target, str) else target
    chosen, sources = parse_options(options), _Sources(source)
    module = source.make_module(chosen.debug, chosen.num_warps)
    name, stages = kernel_of(module).symbol, dict[str, list[Line]]()
    remarks: set[Remark] = set()
    for stage in driver.lower(module, target, chosen, launch=launch):
        stages[stage] = _listing(module)
        if stage == ("planned" if target.is_gpu else "xe"):
            remarks.update(_remarks(module, sources))
    build = None
    if target.is_gpu and ocloc.available():
        build = ocloc.build(write_binary(module), target)
        stages["asm"] = [Line(text, None) for text in build.assembly.splitlines()]
    return Report(
        name,
        target.spec,
        settings.warps_of(module),
        settings.lanes_of(module),
        settings.setting(module, settings.SHARED),
        build and build.registers,
        build and build.spills,
        build and build.counts,
        build.loop_counts if build and build.main_loop else None,
        tuple(sorted(remarks)),
        stages,
        sources,
    )
