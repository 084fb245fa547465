"""Tile sizes for tensors on the CPU. Inductor's are lists for a GPU, timed at the first call."""

from functools import cache
from importlib import import_module
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from ...compiler.cache import compiler_digest, digest
from ...core.system import usable_cores
from ...runtime.backends import host_device
from ...runtime.devices.registry import current_choice
from ...runtime.jit import cdiv, next_power_of_2
from . import patches

_config: Any = import_module("torch._inductor.config")
_triton: Any = import_module("torch._inductor.codegen.triton")
_Base: Any = import_module("torch._inductor.choices").InductorChoices
V: Any = import_module("torch._inductor.virtualized").V


class _Tile(NamedTuple):
    elements: int  # for one program
    row: int  # the most along a contiguous axis, if there is another axis
    side: int  # of a square, for a transposition
    columns: int  # the most of a reduction down them


_CPU, _GPU = _Tile(4096, 1024, 64, 256), _Tile(512, 256, 16, 64)
_VECTOR = 16  # elements
_LEAST_SPLIT = 1 << 15  # elements that repay a second launch


@cache
def _source_digest() -> str:
    return digest(
        compiler_digest(), *map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))
    )


def _hint(size: Any) -> int:
    return next_power_of_2(max(1, V.graph.sizevars.optimization_hint(size)))


def _tunes() -> bool:
    """Timing means nothing where the CPU stands in for a GPU."""
    device = host_device()
    asked = _config.max_autotune or _config.max_autotune_pointwise
    return device.is_gpu or (asked and not device.target.is_gpu and not device.interprets)


def _runs_on_cpu(device: Any) -> bool:
    return device.type == "cpu" and not host_device().target.is_gpu


def _programs_wanted() -> int:
    return 2 * usable_cores()


def _crossing(features: Any, kind: str, if_unclear: bool) -> list[bool]:
    """For the largest "reads" or "writes", whether the last dimension runs across their memory."""
    nodes = features.scheduler_nodes()
    found = [each for node in nodes for each in getattr(node.read_writes, kind)]
    sizes = {each: each.numbytes_hint() for each in found if hasattr(each, "stride1_for_last_dim")}
    largest = [each for each in sizes if 2 * sizes[each] > max(sizes.values())]
    return [not each.stride1_for_last_dim(not if_unclear) for each in largest]


def _reduces_columns(features: Any) -> bool:
    """Whether neighbours in the largest inputs belong to different results."""
    return set(_crossing(features, "reads", True)) == {True}


def _transposes(features: Any) -> bool:
    return any(_crossing(features, "reads", False) + _crossing(features, "writes", False))


class Choices(_Base):
    is_xdsl_xpu = True

    def uuid(self) -> str:
        device, yields_to = current_choice()
        kind = device.is_gpu, device.target.is_gpu, device.interprets, yields_to
        return digest(_source_digest(), repr((kind, usable_cores(), patches.beside_triton())))

    @staticmethod
    def should_use_persistent_reduction(features: Any, cooperative_reduction: bool) -> bool:
        """A CPU's first-level cache holds a longer row than a GPU's registers do."""
        is_short = V.graph.sizevars.statically_known_leq(features.reduction_numel, _CPU.elements)
        on_cpu = _runs_on_cpu(V.graph.get_current_device_or_throw())
        may_persist = is_short and on_cpu and _config.triton.persistent_reductions
        if may_persist and not _reduces_columns(features):
            return True
        return _Base.should_use_persistent_reduction(features, cooperative_reduction)

    @staticmethod
    def reduction_split_factor(
        device: Any, reduction_numel_hint: int, numel_hint: int, inner_reduction: bool
    ) -> int:
        """Only to give each core work, and into equal parts if it can, whose indices stay plain."""
        length, results = reduction_numel_hint, numel_hint
        if not _runs_on_cpu(device):
            return _Base.reduction_split_factor(device, length, results, inner_reduction)
        programs = results if inner_reduction else cdiv(results, _CPU.columns)
        most = min(length * results // _LEAST_SPLIT, length)
        wanted = min(_programs_wanted() // max(programs, 1), most)
        if wanted <= 1 or (not inner_reduction and results % _VECTOR):  # it would span two parts
            return 1
        return next((n for n in range(wanted, 4 * wanted) if not length % n), wanted)

    def triton_kernel_kwargs(
        self, kernel_cls: Any, features: Any, groups: list[Any], kernel_kwargs: dict[str, Any]
    ) -> dict[str, Any]:
        on_cpu = V.graph.get_current_device_or_throw().type == "cpu"
        if not on_cpu or kernel_cls is not _triton.TritonKernel or _tunes():
            return kernel_kwargs
        sizes = {prefix: _hint(size) for prefix, size in groups[0].items()}
        reduced = [prefix for prefix in sizes if prefix[0] == "r" and features.is_reduction()]
        kept = [prefix for prefix in reversed(sizes) if prefix[0] != "r"]  # x first
        whole = kernel_kwargs.get("override_persistent_reduction")
        if whole is None:
            whole = bool(reduced) and self.should_use_persistent_reduction(features, False)
        tile = _GPU if host_device().target.is_gpu else _CPU
        # A loop keeps several tiles of totals, which should all stay in the first-level cache.
        elements = tile.row if reduced and not whole and tile is _CPU else tile.elements
        blocks = {prefix: sizes[prefix] for prefix in reduced if whole}

        def take(prefixes: list[str], most: int) -> None:
            for prefix in prefixes:
                room = elements // prod(blocks.values())
                blocks.setdefault(prefix, max(1, min(sizes[prefix], most, room)))

        if reduced and _reduces_columns(features):
            share = next_power_of_2(prod(sizes[p] for p in kept) // _programs_wanted())
            take(kept, min(tile.columns, max(share, _VECTOR)))
        take(reduced[::-1], tile.row)
        if len(kept) > 1 and _transposes(features):
            take(kept, tile.side)
        take(kept, tile.elements)
        fixed = {f"{p.upper()}BLOCK": n for p, n in blocks.items() if not (whole and p in reduced)}
        return {**kernel_kwargs, "fixed_config": _triton.FixedTritonConfig(fixed)}
