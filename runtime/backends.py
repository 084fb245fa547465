"""`triton.backends.compiler`: how libraries name a target, and what they ask about its compiler."""

from collections.abc import Callable, ItemsView, KeysView, Mapping, ValuesView
from dataclasses import dataclass
from typing import Any

from ..compiler.options import OPTION_NAMES, parse_options
from ..core.errors import DeviceError
from ..core.options import Options
from ..core.targets import Feature, Target, find_target
from .devices.base import Device
from .devices.physical import Gpu
from .devices.registry import current_choice, get_device, list_devices

_CAPABILITIES = {
    "has_fp64": Feature.F64,
    "has_bfloat16_conversion": Feature.BF16_CONVERSION,
    "has_bfloat16_conversions": Feature.BF16_CONVERSION,
    "has_subgroup_matrix_multiply_accumulate": Feature.DPAS,
    "has_subgroup_matrix_multiply_accumulate_tensor_float32": Feature.DPAS_TF32,
    "has_subgroup_scaled_matrix_multiply_accumulate": Feature.DPAS_SCALED,
    "has_subgroup_2d_block_io": Feature.BLOCK_IO,
    "has_2d_block_io": Feature.BLOCK_IO,
}


@dataclass(frozen=True)
class GPUTarget:
    backend: str  # "xpu" on a real GPU, and otherwise "cpu"
    arch: Any  # the name of one of our targets, or PyTorch's dictionary of a GPU's properties
    warp_size: int


class Arch(str):
    """A target's name, which also answers as the dictionary that Intel's back end has here."""

    properties: Mapping[str, Any]

    @staticmethod
    def of(device: Device) -> "Arch":
        target = device.target
        arch = Arch(target.spec)
        arch.properties = {
            "arch": target.name,
            "name": device.description,
            "sub_group_sizes": [target.lanes],
            "max_work_group_size": target.max_work_group,
            "max_num_sub_groups": target.max_work_group // target.lanes,
            "local_mem_size": target.local_memory,
            "has_fp16": True,
            "has_atomic64": True,
            **{name: target.has(feature) for name, feature in _CAPABILITIES.items()},
            **(device.properties if isinstance(device, Gpu) else {}),
        }
        return arch

    def __getitem__(self, key: Any) -> Any:
        return self.properties[key] if isinstance(key, str) else super().__getitem__(key)

    def __contains__(self, key: str) -> bool:
        return key in self.properties or super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self.properties.get(key, default)

    def keys(self) -> KeysView[str]:
        return self.properties.keys()

    def values(self) -> ValuesView[Any]:
        return self.properties.values()

    def items(self) -> ItemsView[str, Any]:
        return self.properties.items()


def host_device() -> Device:
    """For work that was meant for the CPU. A GPU takes it only if it was asked for."""
    device, yields_to = current_choice()
    return get_device("cpu") if device.is_gpu and yields_to == "any" else device


def is_host_target(given: Any) -> bool:
    """Whether it asks for the CPU and names no architecture, as PyTorch does."""
    return getattr(given, "backend", None) == "cpu" and not given.arch


def resolve_target(given: Any) -> Target | Device:
    """What a name or a GPUTarget stands for. A device, if it only points at one."""
    arch = getattr(given, "arch", given)
    if is_host_target(given):
        return host_device()
    if isinstance(arch, Mapping):
        return _described_by(arch)  # pyright: ignore[reportUnknownArgumentType]
    if arch is None:
        return get_device().target
    return arch if isinstance(arch, Target) else find_target(str(arch))


def _described_by(properties: Mapping[str, Any]) -> Target | Device:
    for name in list_devices():
        if name.startswith("gpu:"):
            gpu = get_device(name)
            if isinstance(gpu, Gpu) and gpu.properties["device_id"] == properties.get("device_id"):
                return gpu
    if "arch" in properties:
        return find_target(properties["arch"])
    note = "name a target instead, such as GPUTarget('xpu', 'bmg', 16); xpu-info lists the devices"
    raise DeviceError(f"the GPU {properties.get('name', properties)!r} was not found", notes=[note])


class BaseBackend:
    """The compiler for one target. One class serves them all."""

    binary_ext = "spv"

    def __init__(self, target: GPUTarget) -> None:
        self.target = target

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return target.backend in ("cpu", "xpu")

    def hash(self) -> str:
        """Differs between targets that get different code."""
        found = resolve_target(self.target)
        return (found if isinstance(found, Target) else found.target).spec

    def parse_options(self, options: Mapping[str, Any]) -> Options:
        """Takes a launch's keywords, of which those that are no options are left out."""
        return parse_options({name: options[name] for name in options.keys() & OPTION_NAMES})


def min_dot_size(properties: Any) -> Callable[[Any, Any], tuple[int, int, int]]:
    """For a GPU's properties or its target: the M, N and K of one DPAS, given the operands' dtypes.

    Smaller dots are right too, but leave part of the instruction unused.
    """
    lanes = min(getattr(properties, "arch", properties)["sub_group_sizes"])
    return lambda lhs, rhs: (8, lanes, 256 // lhs.scalar.primitive_bitwidth)


def make_backend(target: GPUTarget) -> BaseBackend:
    return BaseBackend(target)
