"""Calls an operator on arrays of any kind. All here runs at every call, so it is kept short."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import repeat
from typing import Any

from ..core.errors import LaunchError
from ..runtime.arguments import staging
from ..runtime.arguments.elements import SIZES, BadArgument
from ..runtime.arguments.guards import identity
from ..runtime.arguments.pytorch import run_while_tracing
from ..runtime.arguments.readers import READERS, reader_for, untraced, view_of
from ..runtime.arguments.views import View
from ..runtime.devices.registry import device_for, get_device
from ..runtime.devices.warm import WarmPaths
from . import _maps
from ._arrays import empty_like, note_written
from ._operands import Operand, Shape, argument_error, array, dense_strides
from ._plans import OPERATORS, Plan
from ._warm import write_warm_path

_MOST_PLANS = 1024  # for one operator; a growing KV cache makes one for each length
_SHAPES = repeat("shape")
_PLAIN = frozenset({int, str, type(None)})


#: Gives the gradients by the arguments' names. One that it leaves out does not exist.
Rule = Callable[..., dict[str, Any]]


class Operator:
    """Made from a planning function, which is given a `Plan` and has `Operand`s for arrays."""

    def __init__(self, planner: Callable[..., None]) -> None:
        self.planner, self.name = planner, planner.__name__
        OPERATORS[self.name] = self
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._warm = WarmPaths()
        self.rule: Rule | None = None
        self.keeps_results = self.is_first_order = False

    def gradient(self, *, keeps_results: bool = False, again: bool = False) -> Callable[..., Any]:
        """Decorates the rule. It can be differentiated `again` if all that it calls can."""
        self.keeps_results, self.is_first_order = keeps_results, not again
        return partial(setattr, self, "rule")

    def __call__(self, out: Any = None, /, **arguments: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch and (torch.compiler.is_dynamo_compiling() or _in_graph(torch)):
            _import_graphs()
            from ._graphs import can_trace, trace

            if can_trace(arguments):
                return trace(self, out, arguments)
            return untraced(self._call)(torch, out, arguments)
        if results := self._repeat(arguments, out, False):
            return results[0] if len(results) == 1 else tuple(results)
        return self._call(torch, out, arguments)

    def _repeat(self, arguments: dict[str, Any], out: Any, recording: bool) -> list[Any] | None:
        """The results, if a warm path takes the call."""
        for warm in self._warm.get(_hint(arguments), ()):
            if results := warm(arguments, out, recording):
                return results
        return None

    def _call(self, torch: Any, out: Any, arguments: dict[str, Any]) -> Any:
        if torch and torch.is_grad_enabled():
            for value in (out, *arguments.values()):
                if getattr(value, "requires_grad", False) is True:
                    from ._autograd import record

                    return record(self, out, arguments)
        results = self.run(arguments, out)
        return results[0] if len(results) == 1 else tuple(results)

    def run(self, arguments: dict[str, Any], out: Any = None, recording: bool = False) -> list[Any]:
        if results := self._repeat(arguments, out, recording):
            return results
        outs = {} if out is None else _named_outs(out)
        names: list[str] = []
        arrays: list[Any] = []
        views: list[View] = []
        key: list[Any] = [recording]
        on_host_alone = True
        for name, value in (arguments | outs if outs else arguments).items():
            if (cls := type(value)) in _PLAIN:  # pyright: ignore[reportUnknownVariableType]
                key.append(value)
            elif read := READERS[cls] if cls in READERS else reader_for(value):
                try:
                    view = read(value)
                    layout = view.layout
                except BadArgument as error:
                    raise argument_error(name, str(error)) from None
                names.append(name)
                arrays.append(value)
                views.append(view)
                if not (is_here := view.queue is None) or view.device:
                    on_host_alone = False
                key.append((name, view.element, layout, view.address & 15, is_here))
            else:
                key.append(identity(value, repr))
        key.append(device := get_device() if on_host_alone else device_for(views, names))

        if (plan := self._plans.get(whole_key := tuple(key))) is None:
            if odd := [n for n, view in zip(names, views, strict=True) if not _is_aligned(view)]:
                return self._run_aligned(arguments, outs, odd, recording)
            given = {n: _operand(n, slot, views[slot]) for slot, n in enumerate(names)}
            plan = Plan(device, list(given.values()), recording, [given[name] for name in outs])
            plan.index_on_host = all(v.queue is None for v in views if v.element in ("i32", "i64"))
            self.planner(plan, **{name: given.get(name, arguments[name]) for name in arguments})
            plan.finish()
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
                self._warm.clear()
            self._plans[whole_key] = plan

        for written, other, distances, may_coincide in plan.hazards:
            distance = views[written.slot].address - views[other.slot].address
            if views[written.slot].readonly:
                raise argument_error(written.name, "is read-only")
            if distance in distances and (distance or not may_coincide):
                if written.name in outs and other.name not in outs:
                    return self._run_apart(arguments, list(outs.values()))
                raise argument_error(written.name, f"shares memory with {other.name!r}")
        if plan.index and plan.index_on_host:
            plan.check_indices(views[plan.index[0].slot].address)
        for shape, element in plan.made:
            arrays.append(made := empty_like(arrays[0], shape, element))
            try:
                views.append(view_of(made))
            except BadArgument as error:  # a transform of PyTorch's may wrap all that is made
                raise LaunchError(f"the result {error}") from None
        for launcher, grid, constants, slots in plan.steps:
            passed = list(constants)
            for position, slot in slots:
                passed[position] = views[slot]
            launcher.launch(grid, passed)
        for given_out in outs.values():
            note_written(given_out)
        write = partial(write_warm_path, plan, arguments, out, arrays, views)
        self._warm.note(_hint(arguments), plan.warm_paths, [out, *arrays], write)
        return [arrays[slot] for slot in plan.results]

    def _run_apart(self, arguments: dict[str, Any], outs: list[Any]) -> list[Any]:
        """For results that overlap an input, which must be read whole before they are stored."""
        pairs = zip(self.run(arguments), outs, strict=True)
        return [copy(out, x=result) for result, out in pairs]

    def _run_aligned(
        self, arguments: dict[str, Any], outs: dict[str, Any], odd: list[str], recording: bool
    ) -> list[Any]:
        """On copies of the arrays named `odd`, as weights that are mapped from a file can be."""
        given = arguments | outs
        for name in odd:
            view = view_of(given[name])
            if name in outs and view.readonly:
                raise argument_error(name, "is read-only")
            aligned = empty_like(given[name], tuple(view.shape), view.element)
            given[name] = _copy_bytewise(given[name], aligned)
        out = [given.pop(name) for name in outs]
        results = self.run(given, out or None, recording)
        for position, (name, given_out) in enumerate(outs.items()):
            if name in odd:
                results[position] = _copy_bytewise(results[position], given_out)
                note_written(given_out)
        return results


def _hint(arguments: dict[str, Any]) -> int | None:
    """From the arrays' shapes and the other values."""
    values = arguments.values()
    try:
        return hash((*map(getattr, values, _SHAPES, values),))
    except Exception:  # a list, or an array with no shape to give
        return None


def _in_graph(torch: Any) -> bool:
    """Whether `torch.compile` is tracing a gradient's rule, which it does without Dynamo."""
    is_watched = torch.utils._python_dispatch._is_in_torch_dispatch_mode
    return is_watched and torch._guards.CompileContext.try_get() is not None


@run_while_tracing
def _import_graphs() -> None:
    import_module("._graphs", __package__)


@Operator
def copy(plan: Plan, x: Any, shape: Shape | None = None, element: str | None = None) -> None:
    """A contiguous copy, which may broadcast and convert."""
    x = array("x", x, SIZES)
    result = plan.result(x.shape if shape is None else shape, element or x.element)
    _maps.map_elements(plan, _maps.identity, [x], [result])


def _named_outs(out: Any) -> dict[str, Any]:
    outs: dict[str, Any] = {"out": out}
    if isinstance(out, tuple | list):
        outs = {f"out[{n}]": each for n, each in enumerate(outs["out"])}
    for name, each in outs.items():
        if not reader_for(each):
            raise argument_error(name, f"must be an array, but is {type(each).__name__}")
    return outs


def _is_aligned(view: View) -> bool:
    return not any(offset % SIZES[view.element] for offset in (view.address, *view.strides))


def _copy_bytewise(source: Any, target: Any) -> Any:
    """By way of the host, since a kernel accesses whole elements."""
    with staging.on_host([view_of(source), view_of(target)], [1]) as (read, written):
        written.as_numpy()[...] = read.as_numpy()
    return target


def _operand(name: str, slot: int, view: View) -> Operand:
    shape, size = tuple(view.shape), SIZES[view.element]
    strides = tuple(step // size for step in view.strides) if all(shape) else dense_strides(shape)
    return Operand(name, slot, view.element, shape, strides, view.address & 15)
