"""A compiled kernel's registers and spills, read from the GPU's native binary."""

import warnings
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from elftools.common.exceptions import ELFError

from ..compiler.compilation import Compilation
from ..compiler.metadata import Binary
from ..compiler.ocloc import zebin_of
from ..core.errors import TritonError
from ..core.targets import Target
from ..core.toolchain import find_tool
from ..simulator.zebin import Zebin
from .devices.registry import opened_devices
from .sycl.building import driver_zebin

_DWORD = 4


class RegisterUse(NamedTuple):
    """Zeros where there is no GPU binary: tuners compare these with numbers."""

    registers: int = 0  # of a hardware thread
    spills: int = 0  # 32-bit words for each lane, as on all of Triton's GPU back ends


def register_use(compilation: Compilation) -> RegisterUse:
    if not compilation.target.is_gpu or compilation.emulated:
        return RegisterUse()
    return _use_of(compilation.binary, compilation.target)


def needs_more_registers(binary: Binary, target: Target) -> bool:
    """Whether it spills with fewer than 256, as far as anything here can build it."""
    with suppress(TritonError, ELFError):  # another machine's driver may build it all the same
        if zebin := _native_binary(binary, target):
            return Zebin(zebin, binary.metadata.name).needs_more_registers
    return False


@lru_cache(maxsize=64)
def _use_of(binary: Binary, target: Target) -> RegisterUse:
    name = binary.metadata.name
    if (zebin := _native_binary(binary, target)) is None:
        message = f"n_regs and n_spills of {name} are given as 0, since nothing here can build it"
        warnings.warn(f"{message} for {target.name}: run xpu-toolchain to get ocloc", stacklevel=4)
        return RegisterUse()
    facts = Zebin(zebin, name).info["execution_env"]
    spilled = facts.get("spill_size", 0) // (_DWORD * facts["simd_size"])
    return RegisterUse(facts["grf_count"], spilled)


def _native_binary(binary: Binary, target: Target) -> bytes | None:
    """A GPU's own driver comes first, because its compiler may be of another version than ocloc."""
    for device in opened_devices():
        runs_it = device.is_gpu and device.target == target
        if runs_it and (zebin := driver_zebin(binary, device.queue)):
            return zebin
    return zebin_of(binary.spirv, target) if find_tool("ocloc") else None
