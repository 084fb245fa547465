"""xpu-opt: reads IR, runs passes on it, and prints it."""

import argparse
import os
import re
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..core.errors import InternalError, TritonError, UnsupportedError
from ..dialects.text import parse_module, print_module
from ..passes.legalize import Legalize
from ..passes.manager import LayoutPass, TilePass, run_passes, verifying
from .command import UsageError, command, read_input, show, write_output
from .diagnostics import mismatches
from .pipeline import descriptions, make_passes, parse_pipeline, pipeline_text, with_requirements

__all__ = ["main"]

_SPLIT = re.compile(r"^[ \t]*// -----(?!-)[^\n]*\n?", re.MULTILINE)
_REPRODUCER = re.compile(r'^// pipeline: (.*)$|^\s*pipeline: "(.*)"', re.MULTILINE)


def _parser() -> tuple[argparse.ArgumentParser, set[str]]:
    """The parser of all but the passes, and its flags."""
    parser = argparse.ArgumentParser(
        "xpu-opt",
        "xpu-opt [FILE] [--PASS[='OPTION=VALUE ...'] ...] [options]",
        "Reads IR, runs passes on it in the order given, and prints it. One dash or two will do.",
        add_help=False,
        allow_abbrev=False,
    )
    parser.add_argument("file", nargs="?", default="-", help="default: standard input")
    known: set[str] = set()

    def add(names: str, about: str, value: str = "", default: str | None = None) -> None:
        flags = names.split()
        known.update(flags)
        if value:
            parser.add_argument(*flags, help=about, metavar=value, default=default)
        else:
            parser.add_argument(*flags, help=about, action="store_true")

    add("-h --help", "show this, with a line for each pass")
    add("-o --output", "default: standard output", "FILE", "-")
    add("-p --pass-pipeline", "as in 'builtin.module(cse,configure{target=dg2})'", "PASSES")
    add("--split-input-file", "treat the parts between '// -----' lines as separate files")
    add("--verify-diagnostics", "succeed only if the errors are those of 'expected-error' comments")
    add("--allow-unregistered-dialect", "keep unknown ops that are in the generic form")
    add("--disable-verify", "do not verify the input, or the result of each pass")
    add("--print-debuginfo --mlir-print-debuginfo", "print locations")
    add("--print-op-generic --mlir-print-op-generic", "print every op in the generic form")
    for when in ("before", "after"):
        names = f"--print-ir-{when} --mlir-print-ir-{when}"
        add(names, f"print the IR {when} these passes, on standard error", "PASS,...", "")
        add(names.replace(when, f"{when}-all"), f"print it {when} every pass")
    add("--print-ir-after-change --mlir-print-ir-after-change", "only after passes that change it")
    add("--timing --mlir-timing", "show each pass's time, on standard error")
    add("--dump-pass-pipeline", "show the passes that will run, on standard error")
    add(
        "--reproducer --mlir-pass-pipeline-crash-reproducer",
        "where a crash leaves its input; default: a new temporary file",
        "FILE",
    )
    add("--run-reproducer", "run the pipeline that a reproducer names")
    add("--mlir-disable-threading --verify-each", argparse.SUPPRESS)  # both hold anyway
    return parser, known


def _parse_arguments(arguments: list[str]) -> tuple[argparse.Namespace, list[ModulePass]]:
    parser, known = _parser()
    plain: list[str] = []
    passes: list[ModulePass] = []
    words = iter(arguments)
    for word in words:
        name, equals, value = word.lstrip("-").partition("=")
        flag = f"-{name}" if len(name) == 1 else f"--{name}"
        if not word.startswith("-") or not name:
            plain.append(word)
        elif flag in ("-p", "--pass-pipeline"):
            if (text := value if equals else next(words, None)) is None:
                raise UsageError(f"{flag} needs a pipeline")
            passes += parse_pipeline(text)
        elif flag in known:
            plain.append(flag + equals + value)
        else:
            passes += make_passes(name, value)
    options = parser.parse_intermixed_args(plain)
    if options.help:
        lines = [f"  --{name:<44} {about}" for name, about in descriptions()]
        options.help = "\n".join([parser.format_help(), "passes:", *lines, ""])
    return options, passes


def _parts(text: str) -> Iterator[tuple[str, int]]:
    """Each part of a split file, and the number of its first line."""
    line = 1
    for part in _SPLIT.split(text):
        yield part, line
        line += part.count("\n") + 1


class _Run:
    def __init__(self, options: argparse.Namespace, passes: list[ModulePass]) -> None:
        self.options, self.passes = options, passes
        self.seconds, self._started = defaultdict[str, float](float), 0.0
        self._watched = {
            when: {step.name for step in parse_pipeline(getattr(options, f"print_ir_{when}"))}
            for when in ("before", "after")
        }

    def transform(self, text: str, name: str, first_line: int) -> str:
        options, self._started = self.options, time.perf_counter()
        verify, foreign = not options.disable_verify, options.allow_unregistered_dialect

        def read() -> ModuleOp:
            return parse_module(
                text, name, first_line=first_line, verify=verify, allow_unregistered=foreign
            )

        module = read()
        self._lap("(read)")
        for index, step in enumerate(self.passes):
            try:
                run_passes(module, [step], [*[verifying] * verify, self._printing, self._timing])
            except InternalError as error:
                raise self._crash(error, read(), index) from error
            self._lap("(verify)")
        printed = self._print(module)
        self._lap("(print)")
        return printed

    def _lap(self, name: str) -> None:
        started, self._started = self._started, time.perf_counter()
        self.seconds[name] += self._started - started

    @contextmanager
    def _timing(self, step: ModulePass, module: ModuleOp) -> Generator[None]:
        self._started = time.perf_counter()
        yield
        self._lap(step.name)

    @contextmanager
    def _printing(self, step: ModulePass, module: ModuleOp) -> Generator[None]:
        self._dump("before", step, module, None)
        before = self._print(module) if self.options.print_ir_after_change else None
        yield
        self._dump("after", step, module, before)

    def _print(self, module: ModuleOp) -> str:
        options = self.options
        return print_module(module, options.print_debuginfo, generic=options.print_op_generic)

    def _dump(self, when: str, step: ModulePass, module: ModuleOp, before: str | None) -> None:
        watched = self._watched[when]
        every = getattr(self.options, f"print_ir_{when}_all") or (before and not watched)
        if (every or step.name in watched) and (text := self._print(module)) != before:
            print(f"// -----// IR Dump {when.title()} {step.name} //----- //", file=sys.stderr)
            print(text, file=sys.stderr)

    def _crash(self, error: InternalError, fresh: ModuleOp, index: int) -> TritonError:
        """Saves the input of the pass that crashed. The passes before it run again to make that."""
        run_passes(fresh, self.passes[:index])
        culprit, path = self.passes[index], self.options.reproducer
        if isinstance(culprit, TilePass | LayoutPass) and (unsupported := _unsupported(fresh)):
            note = f"the pass {culprit.name} cannot work on such IR"
            return UnsupportedError(unsupported.message, unsupported.spans, [note])
        if path is None:
            handle, path = tempfile.mkstemp(".mlir", f"xpu-opt-{culprit.name}-")
            os.close(handle)
        note, header = f"to repeat it: xpu-opt --run-reproducer {path}", pipeline_text([culprit])
        try:
            write_output(path, f"// pipeline: {header}\n{print_module(fresh, True)}")
        except UsageError as failure:
            note = failure.message
        return InternalError(error.message, error.spans, [*error.notes, note])


def _unsupported(module: ModuleOp) -> UnsupportedError | None:
    """What the module holds that is only ever read."""
    try:
        run_passes(module.clone(), [Legalize()])
    except TritonError as error:
        return error if isinstance(error, UnsupportedError) else None


@command
def main(arguments: list[str]) -> int:
    options, passes = _parse_arguments(arguments)
    if options.help:
        write_output("-", options.help)
        return 0
    text, name = read_input(options.file)
    if options.run_reproducer:
        if (found := _REPRODUCER.search(text)) is None:
            raise UsageError(f"{name} is not a reproducer: it has no '// pipeline:' line")
        left_out: list[str] = []
        passes += parse_pipeline(found[1] or found[2] or "", left_out if found[2] else None)
        if left_out:
            lacking = ", ".join(dict.fromkeys(left_out))
            print(f"note: left out, as this compiler has no such thing: {lacking}", file=sys.stderr)
    passes = with_requirements(passes)
    if options.disable_verify:
        passes = [step for step in passes if step.name != "verify-stage"]
    if options.dump_pass_pipeline:
        print(f"builtin.module({pipeline_text(passes)})", file=sys.stderr)
    run = _Run(options, passes)
    outputs: list[str] = []
    problems: list[TritonError] = []
    for part, first_line in _parts(text) if options.split_input_file else [(text, 1)]:
        failure = None
        try:
            outputs.append(run.transform(part, name, first_line))
        except TritonError as error:
            failure = error
        if options.verify_diagnostics and not isinstance(failure, InternalError):
            problems += mismatches(part, name, first_line, failure)
        elif failure:
            problems.append(failure)
    for problem in problems:
        show(problem)
    if not problems or options.output == "-":  # a failure leaves an existing file as it was
        write_output(options.output, "\n// -----\n".join(outputs))
    if options.timing:
        for step, seconds in [*run.seconds.items(), ("total", sum(run.seconds.values()))]:
            print(f"{seconds * 1000:10.1f} ms  {step}", file=sys.stderr)
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
