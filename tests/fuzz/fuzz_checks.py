"""What must be true of any kernel with the signature of `fuzz_arguments`."""

from functools import lru_cache

import numpy as np
import xdsl_xpu
from fuzz_arguments import GRID, NAMES, OUTPUTS, fresh_arguments
from fuzz_claims import Claims
from fuzz_tolerances import expected_of
from xdsl.context import Context
from xdsl_xpu.compiler import ocloc
from xdsl_xpu.compiler.driver import lower
from xdsl_xpu.compiler.pipelines import stages
from xdsl_xpu.compiler.source import IRSource
from xdsl_xpu.core.options import Options
from xdsl_xpu.core.targets import find_target
from xdsl_xpu.dialects.module import NUM_STAGES, NUM_WARPS, setting
from xdsl_xpu.dialects.text import parse_module, print_module
from xdsl_xpu.dialects.verify import verify
from xdsl_xpu.interpreter import execute
from xdsl_xpu.passes.legalize import Legalize


def interpreted(module, **checks):
    arguments = fresh_arguments()
    execute(module, GRID, arguments, NAMES, **checks)
    return arguments[OUTPUTS]


def assert_agree(found, expected, who):
    """Within the tolerances. The sign of a zero and the bits of a NaN are left open."""
    for name, x, (y, tolerance) in zip(NAMES[OUTPUTS], found, expected, strict=True):
        if x.tobytes() != y.tobytes():
            with np.errstate(all="ignore"):
                at = np.flatnonzero((x != y) & ((x == x) | (y == y)))
                room = tolerance[at].astype("f8")
                close = np.abs(x[at].astype("f8") - y[at].astype("f8")) <= room
                at = at[(room == 0) | ~(close | (room == np.inf))]
            details = f"{name}{at[:6]} is {x[at[:6]]}, not {y[at[:6]]} ({at.size} differ)"
            assert at.size == 0, f"wrong numbers {who}: {details}"


def options_of(module):
    return Options(setting(module, NUM_WARPS, 4), setting(module, NUM_STAGES, 2))


def _fingerprint(module):
    return [(op, *op.operands, *op.results, *op.properties.values()) for op in module.walk()]


def check_passes(text, target="pvc"):
    """Each pass on tiles leaves valid IR with the same meaning, of which the analyses are right."""
    module = parse_module(text, "kernel.mlir")
    expected = expected_of(module)
    interpreted(module, check_races=True, observer=Claims(module))
    for stage in stages(find_target(target), options_of(module)):
        for step in stage.passes:
            before = _fingerprint(module)
            step.apply(Context(), module)
            if _fingerprint(module) != before:
                verify(module)
                assert_agree(interpreted(module), expected, f"after {step.name}")
        if stage.name == "ttgir":
            interpreted(module, observer=Claims(module))
        if stage.name == "planned":
            return


def moved(argument, skipped_bytes):
    if not isinstance(argument, np.ndarray):
        return argument
    skipped = skipped_bytes // argument.itemsize
    return xdsl_xpu.empty(skipped + argument.size, argument.dtype)[skipped:].copy_(argument)


# These serve all the devices that one kernel is checked on.


@lru_cache(maxsize=64)
def _parsed(text):
    return parse_module(text, "kernel.mlir")


@lru_cache(maxsize=2)
def _expected(text):
    return expected_of(_parsed(text))


_validate = lru_cache(maxsize=4)(ocloc.validate)


class _ParsedSource(IRSource):
    def make_module(self, debug=False, num_warps=4):
        Legalize().apply(Context(), module := _parsed(self.text).clone())
        return module


def compiled(text, device):
    with xdsl_xpu.use_device(device):
        return xdsl_xpu.compile(
            _ParsedSource(text, "kernel.mlir"), options=options_of(_parsed(text))
        )


def check_device(text, device):
    """The kernel's results are the interpreter's, and its binary is valid."""
    kernel = compiled(text, device)
    with xdsl_xpu.use_device(device):
        # 2D block IO cares where a matrix starts, so every other kernel's start 16 bytes late.
        arguments = [moved(argument, len(text) % 2 * 16) for argument in fresh_arguments()]
        kernel[GRID](*arguments)
        found = [array.numpy() for array in arguments[OUTPUTS]]
    assert_agree(found, _expected(text), f"on {device}")
    if ocloc.available():
        _validate(kernel.kernel)


def dumped(text):
    """The kernel with layouts, as `asm["ttgir"]` shows it."""
    module = parse_module(text, "kernel.mlir")
    for stage in lower(module, find_target("pvc"), options_of(module)):
        if stage == "ttgir":
            return print_module(module)


def check(text, name):
    """`name` is a device or "passes:TARGET", after "dumped:" to start from the kernel's ttgir."""
    first, _, rest = name.partition(":")
    if first == "dumped":
        check(dumped(text), rest)
    elif first == "passes":
        check_passes(text, rest)
    else:
        check_device(text, name)
