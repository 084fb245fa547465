"""A launch saved as a folder of JSON, text and `.npy`, whose form docs/runtime.md gives."""

import itertools
import json
import os
import re
import zlib
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...compiler.options import parse_options
from ...compiler.source import IRSource
from ...core.conditions import ANY_LAUNCH, allow
from ...core.errors import LaunchError, TritonError
from ...core.limits import ALIGNMENT
from ...core.options import Options
from ..arguments.elements import SIZES, BadArgument, scalar_bits, scalar_from_bits
from ..arguments.snapshots import Memory, Slot, Snapshot
from ..arguments.views import View
from ..devices.base import Grid, Launcher, check_grid
from ..devices.observers import Launch

VERSION = 1
MANIFEST, IR_FILE, BINARY_FILE = "launch.json", "kernel.ttir", "kernel.spv"
_numbers = itertools.count()


class DumpError(TritonError):
    """A dump cannot be written, or is damaged."""


@dataclass(frozen=True)
class Dump:
    source: IRSource
    options: Options
    grid: Grid
    names: Sequence[str]
    snapshot: Snapshot


@contextmanager
def dump_launches(folder: str | os.PathLike[str]) -> Generator[None]:
    """Within a `with` block, saves each launch of the process in a new folder under this one."""
    before, Launcher.dump = Launcher.dump, partial(write_dump, parent=os.fspath(folder))
    try:
        yield
    finally:
        Launcher.dump = before


def write_dump(launch: Launch, parent: str) -> None:
    name = re.sub(r"\W", "_", launch.launcher.name)[:64]
    _ = launch.launcher.ir_text  # before the folder is made, since it may fail
    try:
        os.makedirs(parent, exist_ok=True)
        paths = (Path(parent, f"{name}-{os.getpid()}-{number:04}") for number in _numbers)
        (folder := next(path for path in paths if not path.exists())).mkdir()
        _write(launch, folder)
    except OSError as error:
        raise DumpError(f"cannot save the launch under {parent}: {error.strerror}") from None


if _parent := os.environ.get("XPU_DUMP_DIR"):
    Launcher.dump = partial(write_dump, parent=_parent)


def _whole_binary(launch: Launch) -> bytes:
    """With every guard and fallback, so that it stays right if the dump is edited."""
    of = launch.launcher.compilation
    whole = (of if of.launch is None else of.for_launch(None)).binary
    conditions = whole.metadata.conditions
    if conditions and not allow(conditions, launch.facts()):
        return of.for_launch(ANY_LAUNCH).binary.spirv
    return whole.spirv


def _write(launch: Launch, folder: Path) -> None:
    launcher = launch.launcher
    snapshot = Snapshot.take(launch.arguments, launcher.device.target.is_gpu)
    (folder / IR_FILE).write_text(launcher.ir_text, "utf-8", "surrogateescape")
    checked = [f"memory{index}.npy" for index in range(len(snapshot.memories))]
    memories: list[dict[str, Any]] = []
    for file, memory in zip(checked, snapshot.memories, strict=True):
        np.save(folder / file, memory.data, allow_pickle=False)
        memories.append({"file": file, "misalignment": memory.misalignment})
    if not launcher.device.interprets:
        (folder / BINARY_FILE).write_bytes(_whole_binary(launch))
        checked.append(BINARY_FILE)
    arguments: list[dict[str, Any]] = []
    for name, given, value in zip(
        launcher.names, launcher.parameters, snapshot.arguments, strict=True
    ):
        if isinstance(value, Slot):
            arguments.append({"name": name, **value._asdict()})
        else:
            bits = hex(scalar_bits(given.type, value))
            arguments.append({"name": name, "element": given.type, "bits": bits})
    manifest = {
        "version": VERSION,
        "kernel": launcher.name,
        "device": launcher.device.name,
        "target": launcher.compilation.target.spec,
        "options": asdict(launcher.compilation.options),
        "grid": launch.grid,
        "arguments": arguments,
        "memories": memories,
        "crc32": {file: _checksum(folder / file) for file in checked},
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")


def _checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as stream:
        while chunk := stream.read(1 << 24):
            total = zlib.crc32(chunk, total)
    return total


@contextmanager
def reading(manifest: Path) -> Generator[Any]:
    """Gives a manifest's contents, and reports whatever goes wrong with them as damage."""
    try:
        yield json.loads(manifest.read_bytes())
    except OSError as error:
        raise DumpError(f"cannot read {error.filename or manifest}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        at = f"{manifest}:{error.lineno}:{error.colno}"
        raise DumpError(f"{at}: this file is damaged, since it is not JSON ({error.msg})") from None
    except KeyError as error:
        raise DumpError(f"{manifest} is damaged: it lacks {error}") from None
    except (
        *(ValueError, TypeError, IndexError, AttributeError, ArithmeticError, EOFError),
        *(RecursionError, MemoryError, LaunchError, BadArgument),
    ) as error:
        raise DumpError(f"the dump in {manifest.parent} is damaged: {error}") from None


def member(folder: Path, name: str) -> Path:
    if Path(name).name != name:
        raise ValueError(f"{name!r} is not the name of a file in its folder")
    return folder / name


def read_dump(folder: Path) -> Dump:
    with reading(folder / MANIFEST) as manifest:
        if manifest["version"] != VERSION:
            found = f"{folder / MANIFEST} has version {manifest['version']!r}"
            raise DumpError(f"{found}, and this release reads version {VERSION}")
        for file, expected in manifest.get("crc32", {}).items():
            if _checksum(member(folder, file)) != expected:
                raise ValueError(f"{file} does not match its checksum")
        memories = [_read_memory(folder, entry) for entry in manifest["memories"]]
        entries = manifest["arguments"]
        return Dump(
            IRSource.read(folder / IR_FILE),
            parse_options(manifest["options"]),
            check_grid(manifest["grid"]),
            [str(entry["name"]) for entry in entries],
            Snapshot(memories, [_read_argument(entry, memories) for entry in entries]),
        )


def _read_memory(folder: Path, entry: dict[str, Any]) -> Memory:
    with member(folder, entry["file"]).open("rb") as stream:
        data: Any = np.lib.format.read_array(stream, allow_pickle=False)
    if data.dtype != np.uint8 or data.ndim != 1:
        raise ValueError(f"{entry['file']} does not hold a row of bytes")
    return Memory(data, int(entry["misalignment"]) % ALIGNMENT)


def _read_argument(entry: dict[str, Any], memories: Sequence[Memory]) -> Any:
    if (element := entry["element"]) not in SIZES:
        raise ValueError(f"argument {entry['name']!r} has the unknown type {element!r}")
    if "bits" in entry:
        return scalar_from_bits(element, int(entry["bits"], 16))
    shape, strides = tuple(map(int, entry["shape"])), tuple(map(int, entry["strides"]))
    slot = Slot(entry["memory"], int(entry["offset"]), element, shape, strides)
    start, stop = View(None, slot.offset, element, shape, strides).span
    if min(shape, default=0) < 0 or start < 0 or stop > memories[slot.memory].data.size:
        raise ValueError(f"argument {entry['name']!r} reaches outside its memory")
    return slot
