"""Warm paths for the kernels of a compiled graph on the CPU, in place of Inductor's launchers.

The graph has already checked its tensors, so a call only has to read their addresses.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from ...runtime.arguments.guards import Unusual
from ...runtime.arguments.signatures import alignment_for
from ...runtime.arguments.views import View
from ...runtime.devices.observers import OBSERVERS, capture
from ...runtime.devices.warm import WarmPath


def shorten_launches(tuner: Any) -> None:
    """`tuner` is Inductor's, around one of our kernels. Its `run` changes once it has settled."""
    general: Callable[..., Any] = tuner.run

    def run(*args: Any, **kwargs: Any) -> Any:
        result = general(*args, **kwargs)
        settled = getattr(tuner, "_cached_launcher", None)
        if settled and [*kwargs] == ["stream"] and not OBSERVERS.get():
            try:
                tuner.run = _write_warm_path(general, settled, args, kwargs["stream"])
            except Unusual:
                tuner.run = general
        return result

    tuner.run = run


def _write_warm_path(
    general: Callable[..., Any], settled: Callable[..., Any], args: Sequence[Any], stream: Any
) -> Callable[..., Any]:
    """For the same numbers, and so the same grid. With others, as of dynamic shapes, it defers."""
    with capture() as launches:
        settled(*args, stream=stream)
    (launch,), torch = launches, sys.modules["torch"]
    path = WarmPath([launch.launcher], launch.arguments)
    owners = [x.owner for x in launch.arguments if isinstance(x, View)]
    if not path.is_direct or 0 in launch.grid:
        raise Unusual
    if [*map(id, owners)] != [id(x) for x in args if isinstance(x, torch.Tensor)]:
        raise Unusual
    path.require("len(keywords) == 1")
    addresses: list[str] = []
    for x, value in zip(path.unpack("args", len(args)), args, strict=True):
        if isinstance(value, torch.Tensor):
            addresses.append(path.tensor_address(x))
        else:
            path.same(x, value)
    sources: list[str] = []
    for example, parameter in zip(launch.arguments, launch.launcher.parameters, strict=True):
        if isinstance(example, View):
            sources.append(addresses.pop(0))
            path.require(f"not {sources[-1]} % {alignment_for(parameter, example)}")
        else:
            sources.append(path.name(example))
    path.launch(launch.launcher, path.name(launch.grid), sources, launch.arguments)
    return path.function("*args, **keywords", "None", f"{path.name(general)}(*args, **keywords)")
