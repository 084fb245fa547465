"""Finding devices by name, and choosing the one that a launch runs on."""

import os
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple

from ...core import knobs
from ...core.errors import DeviceError, LaunchError, UnsupportedError
from ...core.targets import TARGETS, find_target
from ...core.toolchain import find_tool
from .. import sycl
from ..arguments.views import views_among
from ..sycl.level_zero import properties_of
from .base import Device
from .hardware import Hardware
from .interpreted import Interpreter
from .observers import setting
from .physical import Gpu, PhysicalDevice
from .simulated import TOOLS, Simulator

_GPU_TARGETS = [name for name, target in TARGETS.items() if target.is_gpu]
_opened: dict[str, Device] = {}
_opening = threading.RLock()


class Choice(NamedTuple):
    device: Device
    #: Arrays that lie on another device take a launch there: on any, on any GPU, or on none.
    yields_to: Literal["any", "gpu", "none"]


class _Process:
    choice: Choice | None = None


_in_thread: ContextVar[Choice | None] = ContextVar("device", default=None)


def _intel(device_type: str, backend: str) -> list[Any]:
    found = sycl.dpctl().get_devices(backend=backend, device_type=device_type)
    return [device for device in found if "intel" in device.sycl_platform.vendor.lower()]


@cache
def _gpus() -> list[Any]:
    """Each GPU shows under both of its drivers. PyTorch numbers the discrete ones as we do."""
    return sorted(_intel("gpu", "level_zero") or _intel("gpu", "opencl"), key=_is_integrated)


@cache
def _is_integrated(hardware: Any) -> bool:
    try:
        return properties_of(sycl.pci_id(hardware)).is_integrated
    except DeviceError:  # which is raised again if this GPU is opened
        return False


def _gpu_of_rank(rank: int) -> int:
    """An integrated GPU takes a rank only where there is no discrete one."""
    discrete = sum(not _is_integrated(hardware) for hardware in _gpus())
    return rank % (discrete or len(_gpus()) or 1)


def _missing(what: str, advice: str) -> DeviceError:
    hiding = [
        name for name in ("ONEAPI_DEVICE_SELECTOR", "ZE_AFFINITY_MASK") if os.environ.get(name)
    ]
    notes = [f"{name}={os.environ[name]} may hide it: unset that" for name in hiding]
    return DeviceError(f"{what} was not found", notes=[*notes, advice])


def _cpu() -> Any:
    if found := _intel("cpu", "opencl"):
        return found[0]
    advice = "pip install intel-opencl-rt, and import xdsl_xpu before anything lists SYCL devices"
    raise _missing("Intel's OpenCL CPU device", advice)


def _gpu_number(detail: str) -> str | None:
    if detail:
        return str(int(detail)) if detail.isdecimal() else None
    rank = os.environ.get("LOCAL_RANK", "")  # each rank under torchrun takes its own
    return str(_gpu_of_rank(int(rank)) if rank.isdecimal() else 0)


def _open_gpu(name: str, number: str) -> Device:
    if int(number) < len(_gpus()):
        return Gpu.open(name, _gpus()[int(number)])
    if _gpus():
        raise _missing(name, f"the GPUs are numbered 0 to {len(_gpus()) - 1}")
    advice = "install Intel's GPU driver, or run a GPU's code with simulate:pvc or emulate:pvc"
    raise _missing("an Intel GPU", advice)


def _open_cpu(name: str, _: str) -> Device:
    width = 4 * _cpu().native_vector_width_float
    return PhysicalDevice(name, _cpu(), replace(find_target("cpu"), register_bytes=width))


def _gpu_target(detail: str) -> str | None:
    try:
        return find_target(detail).spec if detail.partition(":")[0] in _GPU_TARGETS else None
    except UnsupportedError as error:
        raise DeviceError(error.message) from None


@dataclass(frozen=True)
class DeviceKind:
    """A device's name is that of its kind, and may have a detail after a colon."""

    usage: str
    canonical: Callable[[str], str | None]  # a detail's canonical form; None if it is wrong
    open: Callable[[str, str], Device]  # from the name and its detail
    present: Callable[[], Iterable[object]]  # the details that this machine has


KINDS = {
    "gpu": DeviceKind("gpu, gpu:INDEX", _gpu_number, _open_gpu, lambda: range(len(_gpus()))),
    "cpu": DeviceKind("cpu", {"": "", "0": ""}.get, _open_cpu, lambda: _cpu() and [""]),
    "emulate": DeviceKind(
        "emulate:TARGET",
        _gpu_target,
        lambda name, spec: Hardware(name, _cpu(), find_target(spec), emulated=True),
        lambda: _cpu() and _GPU_TARGETS,
    ),
    "simulate": DeviceKind(
        "simulate:TARGET",
        _gpu_target,
        lambda name, spec: Simulator(name, find_target(spec)),
        lambda: _GPU_TARGETS if all(map(find_tool, TOOLS)) else [],
    ),
    "interpret": DeviceKind(
        "interpret, interpret:races",
        {"": "", "races": "races"}.get,
        lambda _, races: Interpreter(check_races=bool(races)),
        lambda: [""],
    ),
}


def get_device(name: str | Device | None = None) -> Device:
    """The device of that name. With no name, the one that this thread's launches run on."""
    if name is None:
        return current_choice().device
    if isinstance(name, Device):
        return name
    kind, _, detail = str(name).partition(":")
    kind = "gpu" if kind == "xpu" else kind
    with _opening:
        if kind not in KINDS or (detail := KINDS[kind].canonical(detail)) is None:
            usages = ", ".join(each.usage for each in KINDS.values())
            notes = [f"the devices are {usages}", f"the targets are {', '.join(_GPU_TARGETS)}"]
            raise DeviceError(f"there is no device {name!r}", notes=notes)
        if (canonical := f"{kind}:{detail}".rstrip(":")) not in _opened:
            _opened[canonical] = KINDS[kind].open(canonical, detail)
        return _opened[canonical]


def current_choice() -> Choice:
    return _in_thread.get() or _Process.choice or _first_choice()


def _choose(name: str | Device) -> Choice:
    return Choice(get_device(name), "gpu" if name in ("gpu", "xpu") else "none")


def _first_choice() -> Choice:
    with _opening:
        if _Process.choice is None:
            asked = "interpret" if knobs.runtime.interpret else os.environ.get("XPU_DEVICE")
            _Process.choice = _choose(asked) if asked else Choice(_default_device(), "any")
        return _Process.choice


def _default_device() -> Device:
    """The best one that opens. Passing over any but an absent GPU costs a warning."""
    causes: list[str] = []
    for name in ["gpu", "cpu"] if "gpu:0" in list_devices() else ["cpu"]:
        try:
            device = get_device(name)
            break
        except DeviceError as error:
            causes.append(error.message)
    else:
        device = get_device("interpret")
    if causes:
        place = "the CPU" if device.name == "cpu" else "the slow interpreter"
        message = f"kernels will run on {place}, because {' and '.join(causes)}"
        warnings.warn(f"{message}; xpu-info says more", stacklevel=1)
    return device


def set_device(name: str | Device | None) -> None:
    """Chooses the device for the whole process. None goes back to XPU_DEVICE, or the default."""
    _Process.choice = None if name is None else _choose(name)


knobs.LISTENERS["TRITON_INTERPRET"] = lambda: set_device(None)


@contextmanager
def use_device(name: str | Device) -> Generator[Device]:
    """Chooses the device for this thread, within a `with` block."""
    with setting(_in_thread, _choose(name)) as choice:
        yield choice.device


def list_devices() -> list[str]:
    """The names of the devices that this machine has."""
    names: list[str] = []
    for name, kind in KINDS.items():
        with suppress(DeviceError):
            names += [f"{name}:{detail}".rstrip(":") for detail in kind.present()]
    return names


def opened_devices() -> list[Device]:
    return list(_opened.values())


def synchronize(device: str | Device | None = None) -> None:
    """Waits for the launches on a device, or on all, and raises an assertion that failed there."""
    for opened in opened_devices() if device is None else [get_device(device)]:
        opened.synchronize()


def device_for(arguments: Sequence[Any], names: Sequence[str]) -> Device:
    """Where a launch with these arguments runs."""
    chosen, yields_to = current_choice()
    views = [(index, view) for index, view in views_among(arguments) if view.is_on_device]
    preferred = next((view.device for _, view in views if view.device), chosen)
    homes: dict[Device, str] = {}
    for index, view in views:
        homes.setdefault(view.device or _device_on(view.queue.sycl_device, preferred), names[index])
    places = [f"{name!r} is on {home}" for home, name in homes.items()]
    if len(places) > 1:
        raise LaunchError(f"arrays from two devices: {places[0]}, but {places[1]}")
    home = next(iter(homes), chosen)
    if chosen.interprets or home is chosen:
        return chosen
    if yields_to == "any" or (yields_to == "gpu" and home.is_gpu):
        return home
    note = f"move the array, or launch within use_device({home.name!r})"
    raise LaunchError(f"argument {places[0]}, but the launch is on {chosen}", notes=[note])


def _device_on(hardware: Any, preferred: Device) -> Device:
    """Our device for the one that another library's array lies on: `preferred`, if it can."""
    if preferred.copies_usm or getattr(preferred.queue, "sycl_device", None) == hardware:
        return preferred
    if hardware in _gpus():
        return get_device(f"gpu:{_gpus().index(hardware)}")
    if hardware.is_cpu and hardware == _cpu():
        return get_device("cpu")
    raise LaunchError(f"an array is on {hardware.filter_string}, which is not one of our devices")
