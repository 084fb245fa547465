"""Live devices, whose target is a record cut down to what the device and its driver can do."""

import warnings
from dataclasses import replace
from importlib import import_module
from typing import Any

from ..compiler.compilation import Compilation
from ..core.errors import TritonError
from ..core.targets import Feature, Target, find_target
from .hardware import Hardware
from .native import BuildFailure, build_kernel, extensions_of

# Ranges around the ids in Linux's include/drm/intel/pciids.h and in Intel's compute runtime.
_PCI_IDS = {
    "dg2": (range(0x4F80, 0x4F89), range(0x5690, 0x56C3)),
    "pvc": (range(0x0B69, 0x0B6F), range(0x0BD0, 0x0BE6)),
    "bmg": (range(0xE200, 0xE230),),
    "lnl": (range(0x6420, 0x6421), range(0x64A0, 0x64B1)),
    "ptl": (range(0xB080, 0xB0B1), range(0xFD80, 0xFD82)),
    "cri": (range(0x674C, 0x6752),),
}
_MATRIX = "cl_intel_subgroup_matrix_multiply_accumulate"
_EXTENSIONS = {
    **dict.fromkeys((Feature.DPAS, Feature.DPAS_FP8, Feature.DPAS_SCALED), _MATRIX),
    Feature.DPAS_TF32: f"{_MATRIX}_tf32",
    Feature.BLOCK_IO: "cl_intel_subgroup_2d_block_io",
    Feature.BF16_CONVERSION: "cl_intel_bfloat16_conversions",
}


def record_for(pci_id: int, sub_group_sizes: list[int], extensions: set[str] | None) -> Target:
    """An unknown GPU gets its generation's record, and a matrix unit only if it reports one."""
    for name, ranges in _PCI_IDS.items():
        if any(pci_id in ids for ids in ranges):
            return find_target(name)
    like = find_target("dg2" if 8 in sub_group_sizes else "bmg")
    return like if extensions else like.without(*_EXTENSIONS)


def as_reported(record: Target, hardware: Any, extensions: set[str] | None) -> Target:
    absent = [f for f, name in _EXTENSIONS.items() if extensions and name not in extensions]
    return replace(
        record.without(*absent, *([] if hardware.has_aspect_fp64 else [Feature.F64])),
        local_memory=min(record.local_memory, hardware.local_mem_size),
        max_work_group=min(record.max_work_group, hardware.max_work_group_size),
    )


class LiveDevice(Hardware):
    """One that runs its own code. When the driver refuses a feature, the device does without it."""

    def __init__(self, name: str, hardware: Any, target: Target) -> None:
        super().__init__(name, hardware, target)
        self._warned = False

    def cut_down(self, target: Target) -> None:
        lost = sorted(self.target.features - target.features - {Feature.F64})
        self.target = target
        if lost and not self._warned:
            self._warned = True
            driver = f"driver {self.hardware.driver_version}"
            message = f"{self.description} with {driver} lacks {', '.join(lost)}"
            warnings.warn(f"{message}: kernels use slower, portable code there", stacklevel=1)

    def build(self, compilation: Compilation, queue: Any) -> Any:
        if compilation.target != self.target:
            compilation.retarget(self.target)
        try:
            return build_kernel(compilation.binary, queue)
        except BuildFailure:
            if (target := self._most_that_builds(compilation, queue)) is None:
                raise
        self.cut_down(target)
        compilation.retarget(target)
        return build_kernel(compilation.binary, queue)

    def _most_that_builds(self, failed: Compilation, queue: Any) -> Target | None:
        """Starts from the portable form, and takes back each feature that the driver accepts."""

        def builds(target: Target) -> bool:
            try:
                build_kernel(
                    Compilation(failed.unchanged_source(), target, failed.options).binary, queue
                )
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


class Gpu(LiveDevice):
    is_gpu = True

    @staticmethod
    def open(name: str, hardware: Any) -> "Gpu":
        pci_id = import_module("dpctl.utils").intel_device_info(hardware).get("device_id", 0)
        extensions = extensions_of(hardware)
        record = record_for(pci_id, hardware.sub_group_sizes, extensions)
        gpu = Gpu(name, hardware, record)
        gpu.cut_down(as_reported(record, hardware, extensions))
        return gpu
