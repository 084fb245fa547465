"""Records the kernels that a program launches, and compiles them for the targets of a file."""

import json
import os
from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from ...compiler.compilation import Compilation
from ...compiler.metadata import Binary
from ...compiler.source import ArgumentPath, ASTSource
from ...core.conditions import ANY_LAUNCH
from ...core.errors import TritonError
from ...core.targets import Target, find_target
from ..autotuner import layers_of
from ..devices.observers import CHOICES, RECORDERS, Launch
from ..kernel import CompiledKernel, for_user
from ..registers import needs_more_registers
from .choices import Choices, choices_of
from .format import Kernel, KernelFileError, Variant, write_kernels
from .values import Json, encode


@dataclass(frozen=True)
class Launched:
    """A specialization that was launched, through these tuners and heuristics."""

    compilation: Compilation
    wrappers: tuple[Any, ...] = ()
    choices: Choices = field(default_factory=Choices)


@contextmanager
def record_kernels() -> Generator[list[Launched]]:
    """Lists what the process launches within a `with` block, for `save_kernels`."""
    launched, seen = list[Launched](), set[Any]()

    def record(launch: Launch) -> None:
        compilation = launch.launcher.compilation
        wrappers, choices = (), Choices()
        if isinstance(source := compilation.source, ASTSource):
            layers = [each for each in CHOICES.get() if source.fn in layers_of(each.wrapper)]
            wrappers = tuple(each.wrapper for each in layers)
            choices = choices_of(layers, source.name, source.fn.arg_names)
        if (key := (compilation, wrappers, json.dumps(vars(choices)))) not in seen:
            seen.add(key)
            launched.append(Launched(compilation, wrappers, choices))

    RECORDERS.append(record)
    try:
        yield launched
    finally:
        RECORDERS.remove(record)


def save_kernels(
    kernels: CompiledKernel | Iterable[CompiledKernel | Launched],
    path: str | os.PathLike[str],
    targets: str | Sequence[str] | None = None,
) -> None:
    """Writes compiled or recorded kernels to one file. By default each keeps its own target."""
    try:
        names = [targets] if isinstance(targets, str) else targets
        found = None if names is None else [find_target(name) for name in dict.fromkeys(names)]
        groups: dict[Any, list[Launched]] = {}
        for each in map(_launched, kernels if isinstance(kernels, Iterable) else [kernels]):
            source = each.compilation.source
            groups.setdefault((getattr(source, "fn", source), each.wrappers), []).append(each)
        if not groups or found == []:
            raise KernelFileError(f"there is no {'target' if groups else 'kernel'} to save")
        write_kernels(_by_name([_kernel(each, found) for each in groups.values()]), Path(path))
    except TritonError as error:
        raise for_user(error) from error.__cause__


def _launched(given: Any) -> Launched:
    if isinstance(given, CompiledKernel):
        return Launched(given._compilation)  # pyright: ignore[reportPrivateUsage]
    if isinstance(given, Launched):
        return given
    note = "pass what a launch, warmup(), compile() or record_kernels() gives"
    raise KernelFileError(f"a {type(given).__name__} is not a compiled kernel", notes=[note])


def _by_name(kernels: Sequence[tuple[str, Kernel]]) -> dict[str, Kernel]:
    """Kernels of one name are numbered, so that the bare name finds neither of them."""
    totals, counts = Counter(name for name, _ in kernels), Counter[str]()
    named: dict[str, Kernel] = {}
    for name, kernel in kernels:
        counts[name] += 1
        named[f"{name}#{counts[name]}" if totals[name] > 1 else name] = kernel
    return named


def _kernel(launched: Sequence[Launched], targets: Sequence[Target] | None) -> tuple[str, Kernel]:
    variants = [_variant(each, targets or [each.compilation.target]) for each in launched]
    name, defaults = variants[0].binaries[0].metadata.name, {}
    if isinstance(source := launched[0].compilation.source, ASTSource):
        name = source.name
        defaults = {
            each.name: encode(each.default) for each in source.fn.params if each.has_default
        }
        if getattr(source.fn, "pre_run_hooks", None):
            raise KernelFileError(
                f"{name} cannot be saved with a pre-run hook, which is Python code"
            )
    made: dict[str, Binary] = {}
    for variant in variants:
        for binary in variant.binaries:
            facts = binary.metadata
            assumed = facts.target, facts.assumes_disjoint, [each[:2] for each in facts.parameters]
            call = json.dumps([variant.signature, variant.options, assumed])
            if made.setdefault(call, binary).spirv != binary.spirv:
                message = f"{name} gave two binaries for one call, as a global has changed"
                raise KernelFileError(message, notes=["make that global a tl.constexpr argument"])
    distinct = {(repr(replace(each, binaries=())), each.binaries): each for each in variants}
    return name, Kernel(list(variants[0].signature), defaults, list(distinct.values()))


def _variant(launched: Launched, targets: Sequence[Target]) -> Variant:
    of = launched.compilation.for_launch(None)  # with the options as the call gave them
    binaries = tuple(binary for target in targets for binary in _binaries(of, target))
    if isinstance(source := of.source, ASTSource):
        signature = {
            param.name: _stored_type(source, (param.num,), source.signature[param.name])
            for param in source.fn.params
        }
    else:  # IR has no signs, which is how an annotation treats a number too
        types = enumerate(parameter.type for parameter in binaries[0].metadata.parameters)
        signature = {
            f"arg{n}": {"type": name, "converts": True, "signless": True} for n, name in types
        }
    return Variant(signature, asdict(of.options), binaries=binaries, **vars(launched.choices))


def _binaries(of: Compilation, target: Target) -> list[Binary]:
    """The whole kernel, and the one for overlapping arrays if that is another."""

    def built(compilation: Compilation) -> Binary:
        compilation.rebuild_if(partial(needs_more_registers, target=target))
        return compilation.binary

    whole = Compilation(of.unchanged_source(), target, of.options)
    try:
        found = [built(whole)]
        if found[0].metadata.conditions:
            found.append(built(whole.for_launch(ANY_LAUNCH)))
        if found[-1].metadata.conditions:
            raise KernelFileError("IR that was planned for one launch cannot be saved")
    except TritonError as error:
        error.notes += (f"while saving {getattr(of.source, 'name', 'it')} for {target.spec}",)
        raise
    return found


def _stored_type(source: ASTSource, path: ArgumentPath, declared: Any) -> Json:
    param = source.fn.params[path[0]]
    if path in source.constants:
        return {"constant": encode(source.constants[path])}
    if isinstance(declared, tuple | list):
        parts = enumerate(cast(Sequence[Any], declared))
        items = [_stored_type(source, (*path, n), part) for n, part in parts]
        return {"items": items, "fields": list(getattr(cast(Any, declared), "_fields", ()))}
    name = declared if isinstance(declared, str) else declared.mangle()
    if name.startswith("tensordesc"):
        hints: dict[str, Any] = dict(cast(Any, source.attrs.get(path, ())))
        return {"descriptor": name.replace(" ", ""), "padding": hints.get("tt.padding")}
    converts = bool(param.annotation_type) and not name.startswith("*")
    return {"type": name.replace("*k", "*"), "converts": converts, "signless": False}
