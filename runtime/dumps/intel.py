"""The argument dumps of Intel's Triton backend: `args_data.json`, `.pt` files and their SPIR-V."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from ...compiler.metadata import Binary, Metadata, Parameter
from ...compiler.options import parse_options
from ...compiler.source import IRSource
from .. import sycl
from ..arguments.elements import convert_scalar, element_named
from ..arguments.readers import view_of
from ..arguments.snapshots import Snapshot
from ..arguments.staging import on_device
from ..arguments.views import views_among
from ..devices.base import Device, Grid, check_grid
from ..devices.hardware import packer, timing_queue
from ..sycl.building import build_kernel
from .format import Dump, DumpError, member, reading

MANIFEST = "args_data.json"
_MAGIC, _FUNCTION_END, _VARIABLE, _WORKGROUP = 0x07230203, 56, 59, 4


@dataclass(frozen=True)
class IntelDump:
    binary_file: Path
    metadata: Metadata
    grid: Grid
    names: Sequence[str]
    snapshot: Snapshot

    @property
    def ir_file(self) -> Path:
        return self.binary_file.with_suffix(".ttir")

    def from_ir(self) -> Dump:
        """The same launch, with the kernel left to our compiler."""
        if not self.ir_file.exists():
            note = "copy it there from the kernel's folder in Triton's cache"
            raise DumpError(f"off a GPU, this dump needs {self.ir_file}", notes=[note])
        options = parse_options({"num_warps": self.metadata.num_warps})
        return Dump(IRSource.read(self.ir_file), options, self.grid, self.names, self.snapshot)

    def run_binary(self, gpu: Device, arguments: Sequence[Any]) -> float:
        """Runs their SPIR-V on host arguments, and gives its seconds."""
        metadata, queue = self.metadata, timing_queue(gpu.queue.sycl_context, gpu.queue.sycl_device)
        spirv, has_local_memory = _read_spirv(self.binary_file)
        kernel = build_kernel(Binary(spirv, metadata), queue)
        local: list[Any] = []
        if metadata.shared and not has_local_memory:
            local.append(sycl.dpctl().LocalAccessor("u1", (metadata.shared,)))
        scratch = kernel.num_args - len(arguments) - len(local)
        if not 0 <= scratch <= 2:
            counts = f"takes {kernel.num_args} arguments, but the dump has {len(arguments)}"
            raise DumpError(f"{self.binary_file} {counts}")
        threads = metadata.num_warps * metadata.threads_per_warp
        pack = packer(metadata.parameters, on_gpu=True)
        with on_device(queue, arguments, dict(views_among(arguments))) as staged:
            packed = pack(staged) + [sycl.allocate(queue, 0)] * scratch + local
            event = sycl.submit(queue, kernel, packed, self.grid, threads, wait=True)
        return (event.profiling_info_end - event.profiling_info_start) * 1e-9


def _read_spirv(path: Path) -> tuple[bytes, bool]:
    """The module, checked because a truncated one ends the process, and if it has local memory."""
    try:
        spirv = path.read_bytes()
    except OSError as error:
        raise DumpError(f"cannot read {path}: {error.strerror}") from None
    words = struct.unpack_from(f"<{len(spirv) // 4}I", spirv)
    at, opcode, has_local_memory = 5, 0, False
    while at < len(words) and words[at] >> 16:
        opcode = words[at] & 0xFFFF
        has_local_memory |= opcode == _VARIABLE and words[at + 3 : at + 4] == (_WORKGROUP,)
        at += words[at] >> 16
    if at * 4 != len(spirv) or words[0] != _MAGIC or opcode != _FUNCTION_END:
        raise DumpError(f"{path} is damaged: it is not a whole SPIR-V module")
    return spirv, has_local_memory


def read_intel_dump(folder: Path) -> IntelDump:
    with reading(folder / MANIFEST) as manifest:
        entries = manifest["argument_list"]
        read = [_read_argument(folder, entry) for entry in entries]
        metadata = Metadata(
            name=str(manifest["kernel_name"]),
            target="",
            num_warps=int(manifest["num_warps"]),
            num_stages=0,
            threads_per_warp=int(manifest["threads_per_warp"]),
            shared=int(manifest["shared_memory"]),
            build_flags=str(manifest.get("build_flags", "")),
            parameters=tuple(parameter for parameter, _ in read),
        )
        return IntelDump(
            member(folder, manifest["spv_name"]),
            metadata,
            check_grid([manifest[f"grid{axis}"] for axis in "XYZ"]),
            [str(entry["name"]) for entry in entries],
            Snapshot.take([value for _, value in read], staged=True),
        )


def _read_argument(folder: Path, entry: dict[str, Any]) -> tuple[Parameter, Any]:
    if entry["type"] == "tensor":
        view = view_of(_load_tensor(member(folder, f"{entry['name']}.pt")))
        return Parameter(f"*{view.element}"), view
    if (element := element_named(entry["ctype"].replace("f32", "fp32"))) is None:
        raise ValueError(f"{entry['name']} has the unknown type {entry['ctype']!r}")
    value = convert_scalar(element, entry["value"], signless=True)
    return Parameter("i32" if element == "i1" else element), value  # as their launcher passes it


def _load_tensor(path: Path) -> Any:
    try:
        torch = import_module("torch")
    except ImportError:
        raise DumpError(f"reading {path} needs PyTorch: pip install torch") from None
    with path.open("rb") as stream:
        try:
            return torch.load(stream, map_location="cpu", weights_only=True)
        except Exception as error:  # whatever its unpickler meets
            raise ValueError(
                f"{path.name} is not a plain tensor ({type(error).__name__})"
            ) from None
