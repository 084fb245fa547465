"""Damages IR in ways that often still parse, so that the damage reaches the passes."""

import re
from contextlib import suppress
from itertools import count

import xdsl_xpu
from fuzz_checks import interpreted
from xdsl_xpu.compiler.source import IRSource
from xdsl_xpu.core.errors import InternalError, LaunchError, TritonError
from xdsl_xpu.dialects import arith

_OPS = [op.name for ops in (arith.BINARY, arith.CASTS, arith.MATH) for op in ops.values()]
_NUMBERS = ["0", "1", "2", "3", "-1", "16", "48", "64", "65536", str(2**31 - 1), str(2**63)]
_ELEMENTS = [
    "i1",
    "i4",
    "i8",
    "i32",
    "i64",
    "ui32",
    "index",
    "f16",
    "bf16",
    "f32",
    "f8E5M2",
    "!tt.ptr<i1>",
]
#: A kind of word, and what may take its place besides the others of its kind in the text.
_WORDS = [
    (r"%\w+(?:#\d+)?", []),
    (r"%\w+(?:#\d+)?", []),
    (r"(?<![\w%#.])-?\d+(?![\w.])", _NUMBERS),
    (r"(?<=[<x])\d+(?=x)", _NUMBERS),
    (r"\b(?:arith|math|tt|ttg)\.[a-z_]+\b(?![<.]| =)", _OPS),
    (r"(?<![\w%])(?:i|f|bf)\d+\b|(?<=\dx)(?:i|f|bf)\d+\b", _ELEMENTS),
    (r"#[a-z]+\d*\b(?!\.)", []),
    (r"(?<= )[a-z_]+(?=,)", ["acq_rel", "fadd", "and", "umax", "exch", "cta"]),
]


def mutated(text, rng):
    lines = text.split("\n")
    if rng.random() < 0.15:
        line = lines.pop(rng.randrange(len(lines))) if rng.random() < 0.7 else rng.choice(lines)
        if rng.random() < 0.6:
            lines.insert(rng.randrange(len(lines)), line)
        return "\n".join(lines)
    pattern, others = rng.choice([entry for entry in _WORDS if re.search(entry[0], text)])
    found = list(re.finditer(pattern, text))
    at = rng.randrange(len(found))
    old, nearby = found[at], [match[0] for match in found[max(at - 12, 0) : at + 1]]
    new = rng.choice(others if others and rng.random() < 0.7 else nearby)
    if not old[0].startswith("%") and rng.random() < 0.4:  # everywhere, so types still agree
        return re.sub(pattern, lambda match: new if match[0] == old[0] else match[0], text)
    return text[: old.start()] + new + text[old.end() :]


class _TooLong(Exception):
    pass


def _interpret(source):
    steps = count()

    def stop_in_time(value, held):
        if next(steps) > 20_000:
            raise _TooLong

    with suppress(_TooLong, LaunchError):
        interpreted(source.make_module(debug=True), observer=stop_in_time)


def check_mutant(text, target, runs=False):
    """Whether the text compiles. Any outcome but success or a located error is a failure."""
    source = IRSource(text, "mutant.mlir")
    try:
        if runs:
            _interpret(source)
        xdsl_xpu.compile(source, target)
    except InternalError:
        raise
    except TritonError as error:
        assert error.spans, f"an error with no place: {error}"
        return False
    return True
