"""xpu-run: replays a saved launch."""

import argparse
import re
import zipfile
from pathlib import Path

import numpy as np

from ..core.targets import find_target
from ..runtime.devices.base import Device
from ..runtime.devices.registry import get_device
from ..runtime.devices.simulated import Simulator
from ..runtime.dumps.format import Dump
from ..runtime.dumps.intel import IntelDump
from ..runtime.dumps.replay import (
    Outcome,
    Tolerance,
    differences,
    first_changing_pass,
    open_dump,
    replay,
    values_of,
)
from .command import UsageError, command


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="xpu-run", description="Replays a saved launch.")
    add = parser.add_argument
    add("dump", type=Path, help="a folder under XPU_DUMP_DIR, or a dump of Intel's backend")
    add("--device", help="where to run; by default, as for any launch")
    add("-o", "--output", type=Path, metavar="OUT", help="save the outputs: a folder, or an .npz")
    add("--repeat", type=int, default=1, metavar="N", help="give the fastest of N runs")
    add("--report", action="store_true", help="on simulate:TARGET, say what the launch did")
    add("--compare", metavar="DEVICE", help="run there too, and fail if the outputs differ")
    add("--bisect", action="store_true", help="name the first pass that changes the result")
    add("--target", help="whose passes --bisect runs; by default the device's")
    add("--rtol", type=float, help="for floats; by default it follows their type")
    add("--atol", type=float, help="for floats; by default rtol times their median size")
    return parser


@command
def main(arguments: list[str]) -> int:
    given = _parser().parse_args(arguments)
    if given.repeat < 1:
        raise UsageError("--repeat must be at least 1")
    dump, device = open_dump(given.dump), get_device(given.device)
    tolerance = Tolerance(given.rtol, given.atol)
    if given.report and (given.bisect or not isinstance(device, Simulator)):
        raise UsageError("--report needs --device simulate:TARGET, and does not go with --bisect")
    if given.bisect:
        return _bisect(dump, device, given.target, tolerance)
    outcome = _run(dump, device, given.repeat)
    if given.report:
        print(outcome.report or "the grid is empty, so nothing ran")
    if given.output:
        _save(outcome, given.output)
    if not given.compare:
        return 0
    return _compare(outcome, _run(dump, get_device(given.compare), given.repeat), tolerance)


def _run(dump: Dump | IntelDump, device: Device, repeat: int = 1) -> Outcome:
    outcome = replay(dump, device, repeat)
    print(f"{device} ({device.description}) ran {outcome.ran}: {outcome.seconds * 1e3:.3f} ms")
    return outcome


def _compare(found: Outcome, expected: Outcome, tolerance: Tolerance) -> int:
    changes = list(differences(found, expected, tolerance))
    print(*changes or ["the outputs agree"], sep="\n")
    return 1 if changes else 0


def _bisect(dump: Dump | IntelDump, device: Device, name: str | None, tolerance: Tolerance) -> int:
    dump = dump.from_ir() if isinstance(dump, IntelDump) else dump
    target = find_target(name) if name else device.target
    expected = _run(dump, get_device("interpret"))
    if found := first_changing_pass(dump, target, expected, tolerance):
        print(f"the first pass that changes the result is {found[0]}", *found[1], sep="\n")
        return 1
    print(f"no tile-level pass for {target.name} changes the result")
    return _compare(_run(dump, device), expected, tolerance)


def _save(outcome: Outcome, path: Path) -> None:
    arrays = {
        re.sub(r"\W+", "_", name.removesuffix("]")): values_of(outcome.arrays[name])
        for name in outcome.outputs
    }
    try:
        if path.suffix == ".npz":
            with zipfile.ZipFile(path, "w") as archive:  # np.savez has keywords of its own
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, array)
        else:
            path.mkdir(parents=True, exist_ok=True)
            for name, array in arrays.items():
                np.save(path / f"{name}.npy", array)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    print(f"saved {', '.join(arrays) or 'nothing'} in {path}")
