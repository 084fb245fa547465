"""xpu-compile: compiles a file of IR or a kernel function, with no device."""

import argparse
import re
import sys

from ..compiler import ocloc
from ..compiler.compilation import Compilation
from ..compiler.options import parse_options
from ..compiler.source import IRSource, Source
from ..core.targets import TARGETS, find_target
from .command import UsageError, command, read_input, write_output
from .pipeline import STAGES

__all__ = ["main"]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "xpu-compile", description="Compiles a kernel, with no device."
    )
    add = parser.add_argument
    add("file", help="IR (- for standard input), or FILE.py:kernel")
    add("-s", "--signature", help="for a .py file, as in '*fp32:16, i32, BLOCK=1024'")
    add("--target", default="pvc", help=f"one of {', '.join(TARGETS)}; default: pvc")
    add(
        "--num-warps",
        type=int,
        metavar="N",
        help="default: by the tiles; IR that states its warps keeps them",
    )
    add("--num-stages", type=int, metavar="N")
    add("--grf-mode", metavar="MODE", help="128, 256 or default")
    add("--debug", action="store_true", help="keep a kernel function's asserts")
    add("--emit", choices=["spv", *STAGES, "asm", "zebin"], help="default: spv")
    add("-o", "--output", metavar="FILE", help="default: standard output")
    add("--report", action="store_true", help="say how each load, store and dot was lowered")
    add("--json", action="store_true", help="print the report as JSON")
    add("--html", metavar="FILE", help="write a page with the source and each stage's IR")
    return parser


def _source(file: str, signature: str | None) -> Source:
    if python := re.fullmatch(r"(.*\.py)(?::(\w+))?", file, re.IGNORECASE):
        from .kernels import kernel_source

        return kernel_source(python[1], python[2] or "", signature or "")
    if signature is not None:
        raise UsageError("--signature is for a .py file; IR states its own")
    return IRSource(*read_input(file))


def _product(compilation: Compilation, kind: str) -> str | bytes:
    if kind in STAGES:
        if kind not in compilation.asm:
            raise UsageError(f"the target {compilation.target.name} has no stage {kind!r}")
        return compilation.asm[kind]
    if kind == "spv":
        return compilation.binary.spirv
    build = ocloc.build(compilation.binary.spirv, compilation.target)
    return build.assembly if kind == "asm" else build.zebin


@command
def main(arguments: list[str]) -> int:
    given = _parser().parse_args(["--json" if a == "--report=json" else a for a in arguments])
    target, reports = find_target(given.target), given.report or given.json
    names = ("num_warps", "num_stages", "grf_mode", "debug")
    options = parse_options({name: getattr(given, name) for name in names})
    source = _source(given.file, given.signature)
    emits = given.emit or given.output or not (reports or given.html)
    output = given.output or "-"
    if emits:
        product = _product(Compilation(source, target, options), given.emit or "spv")
        if isinstance(product, bytes) and output == "-" and sys.stdout.isatty():
            raise UsageError("a binary is not written to a terminal: give -o FILE, or --emit spirv")
        write_output(output, product)
    if reports or given.html:
        from ..compiler.report import report_of

        report = report_of(source, target, options)
        if given.html:
            write_output(given.html, report.to_html())
        text = report.to_json() if given.json else f"{report}\n"
        if reports and emits and output == "-":
            sys.stderr.write(text)
        elif reports:
            write_output("-", text)
    return 0


if __name__ == "__main__":
    sys.exit(main())
