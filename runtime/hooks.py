"""What the hooks in `triton.knobs.runtime` are told."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, cast

from ..compiler.source import ASTSource
from ..core.dtypes import dtype, parse_type
from ..core.options import Options
from .arguments.views import View

if TYPE_CHECKING:
    from .devices.base import Grid, Launcher


@dataclass(frozen=True)
class JitFunctionInfo:
    module: str
    name: str
    jit_function: Any


def serialize_specialization_data(source: ASTSource, options: Options) -> str | None:
    """What `kernel.preload` takes. None if a constant is not a number, string, dtype or tuple."""

    def encoded(value: Any) -> Any:
        if not isinstance(value, dtype):
            raise TypeError
        return {"dtype": value.mangle()}

    about = {
        "name": f"{source.fn.__module__}.{source.fn.__qualname__}",
        "signature": source.signature,
        "constants": [*source.constants.items()],
        "attrs": [*source.attrs.items()],
        "options": asdict(options),
    }
    try:
        return json.dumps(about, default=encoded)
    except TypeError:
        return None


def read_specialization_data(text: str) -> tuple[str, Any, Any, Any, Any]:
    """The kernel's name, signature, constants, hints and options."""

    def decoded(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decoded, cast(list[Any], value)))
        return parse_type(cast(Any, value)["dtype"]) if isinstance(value, dict) else value

    about = json.loads(text)
    signature = {name: decoded(kind) for name, kind in about["signature"].items()}
    attrs = {tuple(path): hints for path, hints in about["attrs"]}
    return about["name"], signature, dict(decoded(about["constants"])), attrs, about["options"]


def call_jit_hook(
    hook: Callable[..., Any] | None, source: ASTSource, options: Options, device: int, warmup: bool
) -> Any:
    if hook is None:
        return None
    kernel, settings = source.fn, asdict(options)
    parameters = ", ".join(
        f"{name}: {source.constants.get((n,), kind)}"
        for n, (name, kind) in enumerate(source.signature.items())
    )
    key = f"({parameters}){source.attrs}{settings}"
    about = {"key": key, "signature": source.signature, "constants": source.constants}
    about |= {"device": device, "configs": [source.attrs], "is_warmup": warmup, **settings}
    about |= {"num_ctas": 1, "launch_cooperative_grid": False, "extern_libs": ()}
    about["specialization_data"] = serialize_specialization_data(source, options)
    return hook(
        key=key,
        repr=f"{kernel.__qualname__}[num_warps={options.num_warps}]({parameters})",
        fn=JitFunctionInfo(kernel.__module__, kernel.__qualname__, kernel),
        compile=about,
        is_manual_warmup=warmup,
        already_compiled=False,
    )


class LaunchMetadata:
    """`get()` adds what the kernel's own `launch_metadata` function says."""

    def __init__(self, launcher: Launcher, grid: Grid, arguments: Sequence[Any]) -> None:
        queue = launcher.device.queue
        stream = 0 if queue is None else queue.addressof_ref()
        self.data: dict[str, Any] = {"name": launcher.name, "function": None, "stream": stream}
        self._launch: tuple[Launcher, Grid, Sequence[Any]] | None = launcher, grid, arguments

    def get(self) -> dict[str, Any]:
        if self._launch is not None:
            (launcher, grid, arguments), self._launch = self._launch, None
            source = launcher.compilation.source
            if isinstance(source, ASTSource) and (describe := source.fn.launch_metadata):
                values = [x.owner if isinstance(x, View) else x for x in arguments]
                named = dict(zip(launcher.names, values, strict=True))
                for n, name in enumerate(source.signature):
                    if (n,) in source.constants:
                        named[name] = source.constants[n,]
                self.data |= describe(grid, launcher.compilation.binary.metadata, named)
        return self.data
