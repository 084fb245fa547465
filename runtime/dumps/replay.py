"""Runs a dump again, and compares what two runs leave in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...compiler.source import IRSource
from ...core.errors import InterpreterError, KernelAssertionError
from ...core.targets import Target
from ..arguments.elements import FORMATS
from ..arguments.views import View, views_among
from ..devices.base import Device
from ..devices.launch_report import LaunchReport
from ..devices.observers import profile
from ..devices.registry import get_device
from . import format, intel
from .format import Dump, DumpError
from .intel import IntelDump


@dataclass(frozen=True)
class Outcome:
    ran: str  # what was run
    seconds: float
    arrays: dict[str, View]
    outputs: Sequence[str]  # the arrays that the kernel may have written
    report: LaunchReport | None = None


class Tolerance(NamedTuple):
    """None follows the element type: see docs/runtime.md."""

    relative: float | None = None
    absolute: float | None = None


def open_dump(path: Path) -> Dump | IntelDump:
    """Takes a dump's folder, its manifest, or a folder that has just one dump in it."""
    folder = path.parent if path.is_file() else path
    if (folder / format.MANIFEST).exists():
        return format.read_dump(folder)
    if (folder / intel.MANIFEST).exists():
        return intel.read_intel_dump(folder)
    names = format.MANIFEST, intel.MANIFEST
    inner = sorted(found.parent for name in names for found in folder.glob(f"*/{name}"))
    if len(inner) == 1:
        return open_dump(inner[0])
    if inner:
        raise DumpError(f"{path} holds {len(inner)} dumps: name one, such as {inner[0]}")
    raise DumpError(f"{path} is not a dump: there is no {' or '.join(names)} in it")


def replay(dump: Dump | IntelDump, device: Device, repeat: int = 1) -> Outcome:
    """Each run starts from the saved arguments. The time is the fastest run's."""
    arguments: list[Any] = []
    times: list[float] = []
    if isinstance(dump, IntelDump) and device.is_gpu:
        for _ in range(repeat):
            times.append(dump.run_binary(device, arguments := dump.snapshot.restore()))
        arrays = {dump.names[index]: view for index, view in views_among(arguments)}
        return Outcome(f"the SPIR-V in {dump.binary_file}", min(times), arrays, list(arrays))
    dump = dump.from_ir() if isinstance(dump, IntelDump) else dump
    launcher = device.launcher(device.compile(dump.source, dump.options), dump.names)
    with profile() as recorded:
        for _ in range(repeat):
            launcher.launch_checked(dump.grid, arguments := dump.snapshot.restore(), dump.names)
    seconds = min((launch.seconds for launch in recorded.launches), default=0.0)
    arrays = {dump.names[index]: view for index, view in views_among(arguments)}
    outputs = [dump.names[index] for index in launcher.written]
    report = next((launch.report for launch in recorded.launches), None)
    return Outcome(f"the IR in {dump.source.name}", seconds, arrays, outputs, report)


def values_of(view: View) -> NDArray[Any]:
    """The elements, as a type that NumPy has: bf16 and fp8 widen exactly to float32."""
    bits, fmt = view.as_numpy(), FORMATS.get(view.element)
    if fmt is None:
        return bits.view("?" if view.element == "i1" else f"{view.element[0]}{bits.itemsize}")
    return bits.view(fmt.name) if hasattr(np, fmt.name) else fmt.decode(bits).astype(np.float32)


def differences(found: Outcome, expected: Outcome, tolerance: Tolerance) -> Iterator[str]:
    for name in dict.fromkeys([*expected.outputs, *found.outputs]):
        view = expected.arrays[name]
        ours, theirs = values_of(found.arrays[name]), values_of(view)
        wrong = ours != theirs
        if fmt := FORMATS.get(view.element):
            relative, absolute = tolerance
            if relative is None:
                relative = max(2.0**-fmt.mantissa_bits, 2.0 ** (-fmt.mantissa_bits / 2 - 2))
            wide = theirs.astype(np.float64)
            if absolute is None:  # a sum that cancels is as uncertain as its terms are large
                sizes = np.abs(wide[np.isfinite(wide)])
                absolute = relative * float(np.median(sizes)) if sizes.size else 0.0
            wrong = ~np.isclose(ours.astype(np.float64), wide, relative, absolute, equal_nan=True)
        if wrong.any():
            at = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            first = f"first at {list(at)}: {ours[at]} against {theirs[at]}"
            yield f"{name}: {wrong.sum()} of {wrong.size} elements differ, {first}"


def first_changing_pass(
    dump: Dump, target: Target, expected: Outcome, tolerance: Tolerance
) -> tuple[str, Sequence[str]] | None:
    """Interprets the kernel after each tile-level pass, until one changes what it computes."""
    from ...compiler.driver import run_passes, stages
    from ...dialects.text import print_module

    module = dump.source.make_module()
    before = print_module(module, debug_info=True)
    for stage in stages(target, dump.options):
        if stage.name == "xe":
            break
        for number, step in enumerate(stage.passes, 1):
            run_passes(module, [step])
            if (text := print_module(module, debug_info=True)) == before:
                continue
            before, changed = text, replace(dump, source=IRSource(text, f"<after {step.name}>"))
            try:
                changes = list(
                    differences(replay(changed, get_device("interpret")), expected, tolerance)
                )
            except (InterpreterError, KernelAssertionError) as error:
                changes = [str(error)]
            if changes:
                return f"{step.name} (pass {number} of the {stage.name} stage)", changes
    return None
