"""xpu-info: what this machine has, and what it lacks."""

import argparse
import os
import platform
from collections.abc import Iterator
from importlib import metadata

from .. import __version__ as triton_version
from ..compiler import cache
from ..core.errors import DeviceError
from ..core.targets import TARGETS
from ..core.toolchain import find_tool
from ..runtime.devices.physical import PhysicalDevice
from ..runtime.devices.registry import get_device, list_devices, use_device
from .command import command

_PACKAGES = (
    *("xdsl-xpu", "xdsl", "numpy", "ml_dtypes"),
    *("dpctl", "intel-opencl-rt", "intel-sycl-rt", "torch"),
)
_SETTINGS = ("XPU_", "TRITON_", "ONEAPI_DEVICE_SELECTOR", "ZE_AFFINITY_MASK", "OCL_ICD_", "SYCL_")

Row = tuple[str, str]


@command
def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="xpu-info", description="Describes this installation.")
    parser.add_argument("--check", action="store_true", help="run kernels with known answers")
    parser.add_argument("--device", help="the device to check; by default, as for any launch")
    given = parser.parse_args(arguments)
    sections = {
        "Devices": _devices(),
        "Targets": ((name, " ".join(sorted(target.features))) for name, target in TARGETS.items()),
        "Versions": _versions(),
        "Cache": _cache(),
        "Environment": (
            item for item in sorted(os.environ.items()) if item[0].startswith(_SETTINGS)
        ),
    }
    for title, rows in sections.items():
        print(title, *(f"  {name:<18} {text}" for name, text in rows), sep="\n")
    device = get_device(given.device)
    print(f"Launches run on {device}: {device.description}")
    if not given.check:
        return 0
    from .checks import run_checks

    with use_device(device):
        results = list(run_checks())
    for name, problem in results:
        print(f"  {name:<18} {'FAILED: ' + problem if problem else 'ok'}")
    return 1 if any(problem for _, problem in results) else 0


def _devices() -> Iterator[Row]:
    names = list_devices()
    for name in [*([n for n in names if n.startswith("gpu")] or ["gpu"]), "cpu", "interpret"]:
        try:
            device = get_device(name)
        except DeviceError as error:
            yield name, error.message
            yield from (("", note) for note in error.notes)
            continue
        driver = (
            f", {device.queue.backend.name} driver {device.queue.driver_version}"
            if device.queue
            else ""
        )
        yield name, f"{device.description}{driver}, target {device.target.spec}"
        if isinstance(device, PhysicalDevice):
            yield from (("", f"its driver lacks {limit}") for limit in device.driver_limits)
    for kind, how in (("simulate:", "as machine code"), ("emulate:", "on the CPU device")):
        if targets := [name.removeprefix(kind) for name in names if name.startswith(kind)]:
            yield f"{kind}TARGET", f"{', '.join(targets)}, {how}"


def _versions() -> Iterator[Row]:
    yield "Python", f"{platform.python_version()} on {platform.platform(terse=True)}"
    yield "Triton's language", triton_version
    for package in _PACKAGES:
        try:
            yield package, metadata.version(package)
        except metadata.PackageNotFoundError:
            yield package, "not installed"
    for tool in ("ocloc", "iga64", "spirv-val"):
        yield tool, find_tool(tool) or "not on PATH; xpu-toolchain gets it"


def _cache() -> Iterator[Row]:
    sizes = [size for _, size, _ in cache.entries()]
    yield "folder", str(cache.folder())
    yield "entries", f"{len(sizes)}, {sum(sizes) / 2**20:.1f} of {cache.size_limit() >> 20} MiB"
