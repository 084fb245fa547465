"""What each device can do. Passes ask the record, never its name."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache

from .errors import UnsupportedError


class Feature(StrEnum):
    """Something that a target may lack, and that a driver may refuse. Each has a portable form."""

    DPAS = "dpas"  # f16, bf16 and 8-bit integers
    DPAS_TF32 = "dpas_tf32"
    DPAS_FP8 = "dpas_fp8"
    DPAS_SCALED = "dpas_scaled"
    BLOCK_IO = "block_io"  # 2D
    BLOCK_PAYLOADS = "block_payloads"  # IGC's builtins for it, which are in no specification
    PREDICATED_IO = "predicated_io"
    CACHE_CONTROLS = "cache_controls"
    BF16_CONVERSION = "bf16_conversion"
    FP8_CONVERSION = "fp8_conversion"
    F16_ATOMIC_ADD = "f16_atomic_add"
    F64 = "f64"
    PREFETCH = "prefetch"  # LLVM's intrinsics in the CPU driver, which are in no specification
    FUNCTION_POINTERS = "function_pointers"  # which let the host call a CPU kernel's code itself


@dataclass(frozen=True)
class Target:
    name: str
    features: frozenset[Feature]
    is_gpu: bool = True
    lanes: int = 16  # of a sub-group, which is also the width of a DPAS
    local_memory: int = 128 << 10  # bytes for one work-group
    max_work_group: int = 1024
    register_bytes: int = 64  # on the CPU, of a vector register
    build_flags: str = ""
    #: Arrow Lake-H has DPAS, but its driver takes it only as a builtin's call, not as an extension.
    dpas_by_call: bool = False

    def has(self, feature: Feature) -> bool:
        return feature in self.features

    def without(self, *features: Feature) -> "Target":
        return replace(self, features=self.features - set(features))

    @property
    def has_intrinsics(self) -> bool:
        """Whether the CPU's driver takes LLVM's intrinsics, of which the prefetch is one."""
        return self.has(Feature.PREFETCH)

    @property
    def has_avx(self) -> bool:
        """Whether code for the CPU may call AVX's intrinsics."""
        return self.has_intrinsics and self.register_bytes >= 32

    @property
    def max_large_warps(self) -> int:
        """The most warps in a program whose threads have 256 registers."""
        return self.max_work_group // self.lanes // 2

    @property
    def ocloc_device(self) -> str:
        """The name under which ocloc builds for such a GPU."""
        if self.name != "dg2" or not self.has(Feature.F64):
            return self.name
        return "arl-h" if self.has(Feature.DPAS) else "mtl-h"

    @property
    def spec(self) -> str:
        """The text that `find_target` turns back into this record: "pvc", "pvc:no_block_io"."""
        full = TARGETS[self.name]
        changes = [f"no_{feature}" for feature in sorted(full.features - self.features)]
        changes += [f"with_{feature}" for feature in sorted(self.features - full.features)]
        changes += ["dpas_by_call"] * self.dpas_by_call
        changes += [
            f"{n}{getattr(self, n)}" for n in _SIZES if getattr(self, n) != getattr(full, n)
        ]
        return ":".join([self.name, *changes])


_SIZES = ("local_memory", "max_work_group", "register_bytes")
_CPU_ONLY = frozenset({Feature.PREFETCH, Feature.FUNCTION_POINTERS})
_XE = frozenset({Feature.DPAS, Feature.PREDICATED_IO, Feature.BF16_CONVERSION})
_XE2 = _XE | {
    Feature.DPAS_TF32,
    Feature.BLOCK_IO,
    Feature.BLOCK_PAYLOADS,
    Feature.CACHE_CONTROLS,
    Feature.F64,
}

TARGETS = {
    target.name: target
    for target in [
        Target(
            "dg2",
            _XE,
            lanes=8,
            local_memory=64 << 10,
            register_bytes=32,
            build_flags="-cl-intel-greater-than-4GB-buffer-required",
        ),
        Target("pvc", _XE2),
        Target("bmg", _XE2),
        Target("lnl", _XE2),
        Target("ptl", _XE2),
        Target("cri", frozenset(Feature) - _CPU_ONLY),
        Target(
            "cpu",
            _CPU_ONLY | {Feature.F64},
            is_gpu=False,
            lanes=1,
            register_bytes=32,
        ),
    ]
}


@cache
def find_target(spec: str) -> Target:
    name, *changes = spec.split(":")
    if name not in TARGETS:
        raise UnsupportedError(f"there is no target {name!r}; the targets are {', '.join(TARGETS)}")
    target = TARGETS[name]
    for change in changes:
        field = change.rstrip("0123456789")
        if field in _SIZES and field != change:
            target = replace(target, **{field: int(change[len(field) :])})
        elif change in [f"no_{feature}" for feature in Feature]:
            target = target.without(Feature(change.removeprefix("no_")))
        elif change == "with_f64":  # Meteor Lake and Arrow Lake are dg2 with that
            target = replace(target, features=target.features | {Feature.F64})
        elif change == "dpas_by_call":
            target = replace(target, dpas_by_call=True)
        else:
            known = ", ".join([*(f"no_{feature}" for feature in Feature), "with_f64"])
            raise UnsupportedError(f"a target cannot be changed by {change!r}; there are {known}")
    return target
