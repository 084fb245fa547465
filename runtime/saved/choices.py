"""What tuners and heuristics chose for a launch, and for which other calls that is right too.

Their code cannot be saved. So a heuristic's value holds only where all that it read is the same.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..arguments.descriptors import TensorDescriptor
from ..arguments.readers import reader_for, view_of
from ..autotuner import Autotuner, Heuristics
from ..devices.observers import Choice
from .format import KernelFileError
from .values import Json, encode

#: Of an array: what a signature has anyway, and what follows from its shape and strides.
_OF_TYPE = frozenset({"dtype", "itemsize", "element_size", "is_floating_point"})
_OF_LAYOUT = frozenset(
    {"shape", "size", "numel", "ndim", "dim", "stride", "strides", "is_contiguous", "nbytes"}
)


@dataclass
class Choices:
    """These fields of a Variant."""

    chosen: dict[str, Json] = field(default_factory=dict[str, Json])
    tuned_for: dict[str, Json] = field(default_factory=dict[str, Json])
    zeroed: list[str] = field(default_factory=list[str])


def choices_of(layers: Sequence[Choice], name: str, parameters: Sequence[str]) -> Choices:
    found = Choices()
    for wrapper, named, config in layers:
        if isinstance(wrapper, Heuristics):
            for target, choose in wrapper.values.items():
                when = _inputs_of(choose, named, target, parameters)
                found.chosen[target] = {"value": encode(named[target]), "when": when}
        elif isinstance(wrapper, Autotuner):
            if config.pre_hook:
                message = f"{name} cannot be saved with its config's pre_hook, which is Python code"
                raise KernelFileError(message, notes=["do that work before the launch"])
            keys = [key for key in wrapper.keys if key in named and len(wrapper.configs) > 1]
            found.tuned_for |= (key := {key: _condition(named[key]) for key in keys})
            # Any config may win for any key, unless pruning has ruled some out.
            when = key if wrapper.early_config_prune else {}
            found.chosen |= {
                target: {"value": encode(value), "when": when}
                for target, value in config.all_kwargs().items()
            }
            found.zeroed += [] if wrapper.user_defined_pre_hook else wrapper.reset_to_zero
    found.chosen = {target: how for target, how in found.chosen.items() if target in parameters}
    return found


def _condition(value: Any) -> Json:
    return encode(view_of(value) if reader_for(value) else value)


def _holds_array(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_holds_array, value))  # pyright: ignore[reportUnknownArgumentType]
    return isinstance(value, TensorDescriptor) or reader_for(value) is not None


def _inputs_of(
    choose: Callable[[Any], Any], named: Mapping[str, Any], target: str, parameters: Sequence[str]
) -> dict[str, Json] | None:
    """The arguments that a heuristic reads. None if it reads what a launch cannot compare."""
    watched = _WatchedArguments(named)
    try:
        is_same = encode(choose(watched)) == encode(named[target])
    except Exception:  # it did more with an array than ask for an attribute
        return None
    if target in watched.read:  # then a call's own value would not be the one to run with
        raise KernelFileError(f"a heuristic that changes {target} cannot be saved")
    if not is_same or watched.is_unknown:
        return None
    return {name: _condition(named.get(name)) for name in watched.read if name in parameters}


class _WatchedArguments(Mapping[str, Any]):
    def __init__(self, named: Mapping[str, Any]) -> None:
        self._named, self.read, self.is_unknown = named, dict[str, None](), False

    def __getitem__(self, name: str) -> Any:
        if reader_for(value := self._named.get(name)):
            return _watched_array(value, name, self)
        self.read[name] = None
        self.is_unknown |= name == "grid" or _holds_array(value)
        return self._named[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._named)

    def __len__(self) -> int:
        return len(self._named)


def _watched_array(array: Any, name: str, watched: _WatchedArguments) -> Any:
    class Watched:
        def __getattribute__(self, attribute: str) -> Any:
            if attribute in _OF_LAYOUT:
                watched.read[name] = None
            elif attribute not in _OF_TYPE and attribute != "__class__":
                watched.is_unknown = True
            return getattr(array, attribute)

        def __len__(self) -> int:
            return self.shape[0]

        def __bool__(self) -> bool:
            watched.is_unknown = True
            return bool(array)

        def __eq__(self, other: object) -> Any:
            watched.is_unknown = True
            return array == other

    return Watched()
