"""Writes the function that repeats an operator's call for arguments that have the same plan."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..runtime.arguments.elements import numpy_dtype
from ..runtime.arguments.guards import Array
from ..runtime.arguments.readers import TENSOR_TYPES
from ..runtime.arguments.views import View
from ..runtime.arrays import DeviceArray
from ..runtime.devices.warm import Warm, WarmPath
from ._arrays import empty_like, note_written
from ._plans import Made, Plan


def write_warm_path(
    plan: Plan, arguments: Mapping[str, Any], out: Any, arrays: Sequence[Any], views: Sequence[View]
) -> Warm:
    """`arrays` and `views` are those of a call that has run, with its results, by slot."""
    path = WarmPath([step.launcher for step in plan.steps], views)
    name, texts, found = path.name, list[str](), list[Array]()
    path.require(f"recording is {plan.recording}")
    given = dict(zip(arguments, path.keywords("arguments", [*arguments]), strict=True))
    for argument in given.keys() - {operand.name for operand in plan.given}:
        path.same(given[argument], arguments[argument], repr)
    if isinstance(out, tuple | list):
        path.same_type("out", out)
        outs = path.unpack("out", len(plan.outs))
    else:
        outs = ["out"] * len(plan.outs)
        path.require(f"out is {'not ' * len(outs)}None")
    given |= {operand.name: x for operand, x in zip(plan.outs, outs, strict=True)}

    for operand in plan.given:
        texts.append(x := given[operand.name])
        found.append(path.array(x, arrays[operand.slot], with_layout=True))
        path.require(f"{found[-1].address} & 15 == {operand.misalignment}")
        if type(arrays[operand.slot]) not in (np.ndarray, DeviceArray):
            needs = f"getattr({x}, 'requires_grad', False) is True"
            path.require(f"not ({needs} and {name(sys.modules)}['torch'].is_grad_enabled())")
    for written, other, distances, may_coincide in plan.hazards:
        path.writable(found[written.slot].passed)
        distance = path.let(f"{found[written.slot].address} - {found[other.slot].address}")
        is_apart = f"not {name(distances.start)} <= {distance} < {name(distances.stop)}"
        path.require(f"{is_apart} or not {distance}" if may_coincide else is_apart)
    if plan.index and plan.index_on_host:
        path.let(f"{name(plan.check_indices)}({found[plan.index[0].slot].address})")
    for made, example in zip(plan.made, arrays[len(plan.given) :], strict=True):
        if path.is_direct and (allocate := _bare_allocator(arrays[0])):
            transforms = name(sys.modules["torch"]._C._are_functorch_transforms_active)
            path.require(f"not {transforms}()")  # which would wrap the result
            layout = made.shape, example.stride(), example.dtype
            texts.append(path.let(f"{name(allocate)}({', '.join(map(name, layout))})"))
            found.append(Array(address := path.let(f"{texts[-1]}.data_ptr()"), address))
        else:
            texts.append(path.let(_making(name, texts[0], arrays[0], made)))
            found.append(path.array(texts[-1], example))

    for launcher, grid, constants, slots in plan.steps:
        passed = {position: found[slot].passed for position, slot in slots}
        sources = [passed.get(n) or name(constant) for n, constant in enumerate(constants)]
        path.launch(launcher, name(grid), sources, constants)
    for operand in plan.outs:
        if type(arrays[operand.slot]) in TENSOR_TYPES:
            path.then(f"{name(note_written)}({texts[operand.slot]})")
    results = ", ".join(texts[slot] for slot in plan.results)
    return path.function("arguments, out, recording", f"[{results}]")


def _bare_allocator(like: Any) -> Any:
    """For a plain tensor on the CPU, what Inductor's code uses: it passes the dispatcher by."""
    torch: Any = sys.modules.get("torch")
    is_plain = torch and type(like) in (torch.Tensor, torch.nn.Parameter)
    return getattr(torch._C._dynamo.guards, "_empty_strided_cpu", None) if is_plain else None


def _making(name: Callable[[Any], str], x: str, like: Any, made: Made) -> str:
    """The source of `empty_like`, with what it would look up already found."""
    if isinstance(like, np.ndarray):
        return f"{name(np.empty)}({name(made.shape)}, {name(numpy_dtype(made.element))})"
    return f"{name(empty_like)}({x}, {name(made.shape)}, {name(made.element)})"
