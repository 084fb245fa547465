"""Physical devices, whose target is what the hardware has, less what its driver refuses."""

import re
import warnings
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import Any

from ...compiler import cache
from ...compiler.compilation import Compilation
from ...compiler.metadata import Binary
from ...core.errors import OutOfResources, TritonError, UnsupportedError
from ...core.targets import Feature, Target, find_target
from .. import sycl
from ..sycl.building import BuildFailure, build_kernel, driver_zebin, opencl_extensions
from ..sycl.extensions import (
    EXTENSIONS,
    FLOAT_ATOMICS,
    PAYLOADS,
    SUBGROUPS,
    is_new_enough,
    refused_by,
)
from ..sycl.level_zero import Properties, properties_of
from .hardware import Hardware

_PLAIN_XE = "dg2:no_dpas:no_bf16_conversion"  # Meteor Lake, and integrated GPUs before it
_IP_VERSIONS = {
    **dict.fromkeys([(12, 55), (12, 56), (12, 57)], "dg2"),
    **dict.fromkeys([(12, 70), (12, 71)], _PLAIN_XE),
    **dict.fromkeys([(20, 1), (20, 2)], "bmg"),
    **dict.fromkeys([(30, 0), (30, 1), (30, 3), (30, 4), (30, 5), (35, 10)], "ptl"),
    (12, 60): "pvc",
    (12, 61): "pvc:no_dpas",
    (12, 74): "dg2:dpas_by_call",
    (20, 4): "lnl",
    (35, 11): "cri",
}
# For a driver that gives no IP version; the first match counts. The ranges lie around the ids in
# Linux's include/drm/intel/pciids.h and in Intel's compute runtime.
_PCI_IDS = {
    "dg2": [*range(0x4F80, 0x4F89), *range(0x5690, 0x56C3)],
    "dg2:dpas_by_call": [0x7D51, 0x7DD1],
    "pvc:no_dpas": [0x0BD4],
    "pvc": [*range(0x0B69, 0x0B6F), *range(0x0BD0, 0x0BE6)],
    "bmg": range(0xE200, 0xE230),
    "lnl": [0x6420, *range(0x64A0, 0x64B1)],
    "ptl": [*range(0xB080, 0xB0B1), 0xFD80, 0xFD81, *range(0xD740, 0xD760)],
    "cri": range(0x674C, 0x6752),
}
_OPENCL_EXTENSIONS = {
    Feature.DPAS: "cl_intel_subgroup_matrix_multiply_accumulate",
    Feature.BLOCK_IO: "cl_intel_subgroup_2d_block_io",
}
_KINDS_OF_DPAS = (Feature.DPAS_TF32, Feature.DPAS_FP8, Feature.DPAS_SCALED)


def hardware_target(hardware: Any, pci_id: int, reported: Properties) -> Target:
    """What a GPU has. An unknown one gets DPAS and 2D block IO only if it reports them."""
    unknown = _PLAIN_XE if 8 in hardware.sub_group_sizes else "bmg:no_dpas:no_block_io"
    by_id = next((spec for spec, ids in _PCI_IDS.items() if pci_id in ids), unknown)
    record = find_target(_IP_VERSIONS.get(reported.ip_version or (0, 0), by_id))
    possible = find_target(record.name).features | {Feature.F64}
    answers = reported.features | {Feature.F64: hardware.has_aspect_fp64}
    target = replace(
        record,
        features=frozenset(each for each in possible if answers.get(each, record.has(each))),
        local_memory=min(record.local_memory, hardware.local_mem_size),
        max_work_group=min(record.max_work_group, hardware.max_work_group_size),
    )
    return _without(target)


def _without(target: Target, *features: Feature) -> Target:
    target = target.without(*features)
    return target if target.has(Feature.DPAS) else target.without(*_KINDS_OF_DPAS)


class PhysicalDevice(Hardware):
    """One that runs its own code. When the driver refuses a feature, the device does without it."""

    def __init__(self, name: str, hardware: Any, target: Target) -> None:
        super().__init__(name, hardware, target)
        self.driver_limits: list[str] = []  # what the hardware has but the driver refuses, in words

    def _give_up(self, lost: dict[Feature, str]) -> None:
        """Each feature comes with what would bring it back, if that is known."""
        if not lost:
            return
        limits = [f"{feature}{remedy}" for feature, remedy in sorted(lost.items())]
        self.target = _without(self.target, *lost)
        self.driver_limits += limits
        if self.driver_limits == limits:  # only the first time
            driver = f"the driver of {self.description} ({self.hardware.driver_version})"
            message = f"{driver} lacks {'; '.join(limits)}"
            warnings.warn(f"{message}. Kernels use slower, portable code there", stacklevel=1)

    def build(self, compilation: Compilation, queue: Any) -> Any:
        if compilation.target != self.target:
            compilation.retarget(self.target)
        try:
            return build_kernel(compilation.binary, queue, compilation)
        except BuildFailure:
            if (target := self._most_that_builds(compilation, queue)) is None:
                raise
        self._give_up(dict.fromkeys(self.target.features - target.features, ""))
        compilation.retarget(self.target)
        return build_kernel(compilation.binary, queue, compilation)

    def _most_that_builds(self, failed: Compilation, queue: Any) -> Target | None:
        """Starts from the portable form, and takes back each feature that the driver accepts."""

        def builds(target: Target) -> bool:
            try:
                trial = Compilation(failed.unchanged_source(), target, failed.options)
                build_kernel(trial.for_launch(failed.launch).binary, queue)
            except TritonError:
                return False
            return True

        doubtful = [feature for feature in Feature if feature is not Feature.F64]
        best = self.target.without(*doubtful)
        if not builds(best):
            return None
        for feature in filter(self.target.has, doubtful):
            if builds(more := replace(best, features=best.features | {feature})):
                best = more
        return best


class Gpu(PhysicalDevice):
    is_gpu = True

    @staticmethod
    def open(name: str, hardware: Any) -> "Gpu":
        reported = properties_of(pci_id := sycl.pci_id(hardware))
        if not reported.features and (listed := opencl_extensions(hardware)):
            reported = Properties({each: ext in listed for each, ext in _OPENCL_EXTENSIONS.items()})
        gpu = Gpu(name, hardware, hardware_target(hardware, pci_id, reported))
        needs = {each: extension for each, extension in EXTENSIONS.items() if gpu.target.has(each)}
        if gpu.target.dpas_by_call:
            needs.pop(Feature.DPAS, None)
        names = [FLOAT_ATOMICS, SUBGROUPS, *(each.name for each in needs.values())]
        refused = refused_by(hardware, names)
        lost = {feature: each for feature, each in needs.items() if each.name in refused}
        left = gpu.target.without(*lost)
        if left.has(Feature.BLOCK_IO) and left.has(Feature.BLOCK_PAYLOADS):
            if not left.has(Feature.DPAS):  # which their trial needs, and which they serve
                gpu.target = gpu.target.without(Feature.BLOCK_PAYLOADS)
            elif not is_new_enough(hardware, PAYLOADS.name):
                lost[Feature.BLOCK_PAYLOADS] = PAYLOADS
        gpu._give_up({key: f", which driver {each.since} has" for key, each in lost.items()})
        return gpu

    @cached_property
    def properties(self) -> dict[str, Any]:
        """Facts of the hardware that no target has, under PyTorch's names for them."""
        hardware = self.hardware
        info = import_module("dpctl.utils").intel_device_info(hardware)
        engines = hardware.max_compute_units
        return {
            "device_id": info.get("device_id", 0),
            "platform_name": hardware.sycl_platform.name,
            "vendor": hardware.vendor,
            "driver_version": hardware.driver_version,
            "total_memory": hardware.global_mem_size,
            "max_compute_units": engines,
            "gpu_eu_count": engines,
            "gpu_subslice_count": engines // info.get("gpu_eu_count_per_subslice", 8),
        }

    def needs_more_registers(self, binary: Binary) -> bool:
        hardware = self.hardware
        key = cache.digest("spills", hardware.name, hardware.driver_version, binary.spirv)
        if not (answer := cache.load(key)):
            from elftools.common.exceptions import ELFError

            from ...simulator.zebin import Zebin

            try:
                zebin = driver_zebin(binary, self.queue)
                spills = zebin and Zebin(zebin, binary.metadata.name).needs_more_registers
            except (BuildFailure, ELFError, LookupError):
                return False  # `build` finds what the driver refuses, and an old one has no zebin
            cache.store(key, answer := b"yes" if spills else b"no")
        return answer == b"yes"

    def build(self, compilation: Compilation, queue: Any) -> Any:
        try:
            return super().build(compilation, queue)
        except (UnsupportedError, OutOfResources) as error:
            # The compiler knows only the target, whose name may be that of another product.
            subject = rf"\b{self.target.name}(?= (has|runs|needs) )"
            error.message = re.sub(subject, lambda _: self.description, error.message)
            error.args = (error.message,)
            raise
