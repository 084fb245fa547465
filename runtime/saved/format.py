"""The file of saved kernels, whose form docs/shipping.md gives. Reading it only parses JSON."""

import base64
import hashlib
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from ...compiler.metadata import Binary, Metadata, Parameter
from ...core.conditions import overlap_of
from ...core.errors import Span, TritonError
from .values import Json

FORMAT, VERSION = "xdsl-xpu kernels", 1
#: The fields of Metadata that are stored. One that a launch must heed needs a new VERSION.
METADATA = (
    *("name", "target", "num_warps", "num_stages", "threads_per_warp", "shared", "build_flags"),
    *("parameters", "prints", "status_buffer", "failures", "assumes_disjoint"),
)
_BUILD_FLAGS = re.compile(r"(-(cl|ze)-[\w-]+( |$))*")  # none of these names a file
_SPIRV_MAGIC = bytes.fromhex("03022307")


class KernelFileError(TritonError):
    """Kernels cannot be saved, or their file cannot be read."""


@dataclass(frozen=True)
class Variant:
    """One specialization, with what a tuner or a heuristic chose for the launch that ran it."""

    signature: dict[str, Json]  # by parameter
    options: dict[str, Json]
    chosen: dict[str, Json]  # by parameter: its `value`, and `when` that is right
    tuned_for: dict[str, Json]  # the tuner's key
    zeroed: list[str]
    binaries: tuple[
        Binary, ...
    ]  # for each target, and for overlapping arrays if those need another


@dataclass(frozen=True)
class Kernel:
    parameters: list[str]
    defaults: dict[str, Json]
    variants: list[Variant]


def _checksum(contents: Json) -> str:
    """Of the values, so that other line ends or another indentation are no damage."""
    text = json.dumps(contents, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def write_kernels(kernels: Mapping[str, Kernel], path: Path) -> None:
    numbers: dict[Binary, int] = {}

    def stored(variant: Variant) -> Json:
        binaries = [numbers.setdefault(binary, len(numbers)) for binary in variant.binaries]
        return vars(variant) | {"binaries": binaries}

    contents: dict[str, Json] = {
        "kernels": {
            name: vars(kernel) | {"variants": list(map(stored, kernel.variants))}
            for name, kernel in kernels.items()
        },
        "binaries": [
            {name: getattr(metadata, name) for name in METADATA}
            | {"spirv": base64.b64encode(spirv).decode()}
            for spirv, metadata in numbers
        ],
    }
    contents = json.loads(json.dumps(contents, default=astuple))
    header = {"format": FORMAT, "version": VERSION, "sha256": _checksum(contents)}
    part = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        part.write_text(json.dumps(header | contents) + "\n")
        os.replace(part, path)
    except OSError as error:
        with suppress(OSError):
            part.unlink()
        raise KernelFileError(f"cannot write {path}: {error.strerror}") from None


def read_kernels(path: Path) -> dict[str, Kernel]:
    foreign = KernelFileError(f"{path} is not a file of saved kernels")
    try:
        with path.open("rb") as stream:  # a wrong file may be a model's weights
            if not (start := stream.read(4096)):
                raise ValueError("it is empty")
            if not start.decode(json.detect_encoding(start), "replace").lstrip().startswith("{"):
                foreign.notes += (f"it starts with {start[:48]!r}",)
                raise foreign
            contents = json.loads(start + stream.read())
        if contents.pop("format", None) != FORMAT:
            raise foreign
        if (version := contents.pop("version")) != VERSION:
            message = f"{path} has version {version!r}, and this release reads version {VERSION}"
            raise KernelFileError(message, notes=["upgrade xdsl-xpu, or save the kernels again"])
        if contents.pop("sha256") != _checksum(contents):
            raise ValueError("it does not match its checksum")
        binaries = list(map(_read_binary, contents["binaries"]))
        return {name: _read_kernel(each, binaries) for name, each in contents["kernels"].items()}
    except OSError as error:
        raise KernelFileError(f"cannot read {path}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        cause = f"it is cut short or is not JSON ({error.msg}, at character {error.pos})"
    except KeyError as error:
        cause = f"it lacks {error}"
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError) as error:
        cause = str(error)
    raise KernelFileError(f"{path} is damaged: {cause}", notes=["copy or save it again"])


def _read_kernel(stored: Json, binaries: list[Binary]) -> Kernel:
    for variant in stored["variants"]:
        variant["binaries"] = tuple(map(binaries.__getitem__, variant["binaries"]))
    variants = [Variant(**variant) for variant in stored["variants"]]
    return Kernel(stored["parameters"], stored["defaults"], variants)


def _read_binary(stored: Json) -> Binary:
    fields: dict[str, Any] = {name: stored[name] for name in METADATA}
    fields["parameters"] = tuple(Parameter(*each) for each in fields["parameters"])
    fields["failures"] = tuple(
        (message, tuple(Span(*span) for span in spans)) for message, spans in fields["failures"]
    )
    if fields.pop("assumes_disjoint"):
        arrays = [(n, each) for n, each in enumerate(fields["parameters"]) if each.type[0] == "*"]
        fields["conditions"] = tuple(
            overlap_of(m, n, False)
            for (m, one), (n, other) in combinations(arrays, 2)
            if one.written or other.written
        )
    spirv, metadata = base64.b64decode(stored["spirv"], validate=True), Metadata(**fields)
    if not spirv.startswith(_SPIRV_MAGIC):
        raise ValueError(f"the binary of {metadata.name} is not SPIR-V")
    if not _BUILD_FLAGS.fullmatch(metadata.build_flags):
        raise ValueError(f"{metadata.name} has the build flags {metadata.build_flags!r}")
    return Binary(spirv, metadata)
