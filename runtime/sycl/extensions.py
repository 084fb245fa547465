"""Which SPIR-V extensions a GPU's driver takes.

No query tells, and the driver's compiler ends the process at an extension that it does not know.
So a child process tries them, once for each device and driver version. It tries IGC's private
builtins too, whose arguments may change without notice.
"""

import re
import signal
import struct
import subprocess
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ...compiler import cache
from ...core.system import child_python
from ...core.targets import Feature
from .. import sycl

_PROBE_SECONDS = 120
_CRASHES = signal.SIGSEGV, signal.SIGABRT  # a child that was killed says nothing of the driver
_BUILT = "built:"  # starts each line of the child's answer, among what the driver prints
_MAGIC, _VERSION = 0x07230203, 0x10400
_OP_EXTENSION, _OP_MEMORY_MODEL, _OP_CAPABILITY = 10, 14, 17
_ADDRESSES, _KERNEL, _PHYSICAL64, _OPENCL = 4, 6, 2, 2


class Release(NamedTuple):
    """Of Intel's compute runtime. Level Zero's version, like 1.15.39122, has only the build."""

    version: str
    build: int

    def __str__(self) -> str:
        return f"{self.version} (build {self.build})"


class Extension(NamedTuple):
    name: str
    since: Release  # the oldest that is known to take it


_25_35, _26_01, _26_27 = Release("25.35", 35096), Release("26.01", 36711), Release("26.27", 39122)
EXTENSIONS = {
    Feature.DPAS: Extension("SPV_INTEL_subgroup_matrix_multiply_accumulate", _25_35),
    Feature.BLOCK_IO: Extension("SPV_INTEL_2d_block_io", _25_35),
    Feature.PREDICATED_IO: Extension("SPV_INTEL_predicated_io", _26_01),
    Feature.CACHE_CONTROLS: Extension("SPV_INTEL_cache_controls", _26_27),
    Feature.BF16_CONVERSION: Extension("SPV_INTEL_bfloat16_conversion", _26_27),
    Feature.FP8_CONVERSION: Extension("SPV_EXT_float8", _26_27),
    Feature.F16_ATOMIC_ADD: Extension("SPV_EXT_shader_atomic_float16_add", _26_27),
}
#: Kernels may declare these too. They have no portable form.
FLOAT_ATOMICS, SUBGROUPS = "SPV_EXT_shader_atomic_float_add", "SPV_INTEL_subgroups"
#: A build shows only that a driver has them. From this release on, their code has been checked.
PAYLOADS = Extension("__builtin_IB_subgroup_createBlock2DAddressPayload", _26_27)

_taken: dict[str, bool] = {}  # by the key in the cache


def declared_in(spirv: bytes) -> list[str]:
    """Its extensions, and the payload builtins, whose trial waits for a kernel that needs it."""
    names: list[str] = []
    at = 20
    while at < len(spirv):
        opcode, words = struct.unpack_from("<HH", spirv, at)
        if opcode not in (_OP_CAPABILITY, _OP_EXTENSION) or not words:
            break
        if opcode == _OP_EXTENSION:
            names.append(spirv[at + 4 : at + 4 * words].partition(b"\0")[0].decode("latin-1"))
        at += 4 * words
    return names + [PAYLOADS.name] * (PAYLOADS.name.encode() in spirv)


def refused_by(hardware: Any, names: Iterable[str]) -> list[str]:
    """Those of the extensions that must not reach this device's driver."""
    identity = hardware.backend.name, hardware.name, hardware.driver_version
    keys = {name: cache.digest("extension", name, *identity) for name in names}
    for key in keys.values():
        if key not in _taken and (stored := cache.load(key)):
            _taken[key] = stored == b"taken"
    while untried := [name for name, key in keys.items() if key not in _taken]:
        answers = _probe(hardware, untried)
        for name, taken in answers.items():
            cache.store(keys[name], b"taken" if taken else b"refused")
        answers = answers or {name: is_new_enough(hardware, name) for name in untried}
        _taken.update({keys[name]: taken for name, taken in answers.items()})
    return [name for name, key in keys.items() if not _taken[key]]


def _probe(hardware: Any, names: Sequence[str]) -> dict[str, bool]:
    """Answers up to the first extension that is refused. None, if the child fails otherwise."""
    command, environment = child_python(try_each)
    try:
        child = subprocess.run(
            [*command, hardware.backend.name, hardware.name, *names],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return {}
    taken = child.stdout.count(_BUILT.encode()) - 1  # the first module declares no extension
    if taken < 0:
        return {}
    answers = dict.fromkeys(names[:taken], True)
    if taken < len(names) and (child.returncode > 0 or -child.returncode in _CRASHES):
        answers[names[taken]] = False
    return answers


def is_new_enough(hardware: Any, name: str) -> bool:
    """The answer by the driver's version alone, as where no child process can run."""
    build = re.match(r"\d+\.\d+\.(\d+)", hardware.driver_version)
    needed = [each.since.build for each in (*EXTENSIONS.values(), PAYLOADS) if each.name == name]
    return not needed or bool(build and int(build[1]) >= needed[0])


def try_each() -> None:
    """The child process. It builds a module for each name, until one fails."""
    backend, device_name, *names = sys.argv[1:]
    devices = sycl.dpctl().get_devices(backend=backend)
    queue = sycl.dpctl().SyclQueue(next(each for each in devices if each.name == device_name))
    for name in ["", *names]:
        if not _builds(queue, name):
            sys.exit(1)
        print(_BUILT, name, flush=True)


def _builds(queue: Any, name: str) -> bool:
    if name != PAYLOADS.name:
        return sycl.build_program(queue, _empty_module(name), "") is not None
    from .payload_trial import trial_binary

    spirv, metadata = trial_binary()
    program = sycl.build_program(queue, spirv, metadata.build_flags)
    return program is not None and program.has_sycl_kernel(metadata.name)


def _empty_module(extension: str) -> bytes:
    def instruction(opcode: int, *operands: int) -> list[int]:
        return [(1 + len(operands)) << 16 | opcode, *operands]

    words = [_MAGIC, _VERSION, 0, 1, 0]
    words += instruction(_OP_CAPABILITY, _ADDRESSES) + instruction(_OP_CAPABILITY, _KERNEL)
    if extension:
        text = extension.encode("latin-1") + bytes(4 - len(extension) % 4)
        words += instruction(_OP_EXTENSION, *struct.unpack(f"<{len(text) // 4}I", text))
    words += instruction(_OP_MEMORY_MODEL, _PHYSICAL64, _OPENCL)
    return struct.pack(f"<{len(words)}I", *words)
