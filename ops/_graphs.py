"""Operators inside `torch.compile`, as one custom operator that PyTorch sees no further into.

A call's `form` is text that names the operator and says what kind each argument is. So it means
the same in a later process, which takes the graph from PyTorch's cache.
"""

from __future__ import annotations

import sys
from ast import literal_eval
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ..compiler.cache import compiler_digest
from ..core.errors import LaunchError
from ..language.kernel import KernelFunction
from ..runtime.arguments.readers import element_of
from ..runtime.devices.registry import get_device
from ._operands import Operand, argument_error, dtype_name
from ._plans import OPERATORS, Backward, Plan

if TYPE_CHECKING:
    from ._operator import Operator

torch: Any = sys.modules["torch"]
#: Such as a score_mod. No graph depends on what one does, so its number in this process will do.
_functions: list[Callable[..., Any]] = []


@torch.compiler.assume_constant_result
def _number_of(function: Callable[..., Any]) -> int:
    if function not in _functions:
        _functions.append(function)
    return _functions.index(function)


@torch.compiler.assume_constant_result
def _form(name: str, recording: bool, kinds: tuple[Any, ...]) -> str:
    return repr((name, recording, kinds, compiler_digest()[:16]))  # a gradient's rule may change


def can_trace(arguments: dict[str, Any]) -> bool:
    known = (torch.Tensor, int, float, torch.SymInt, torch.SymFloat, str, tuple, KernelFunction)
    given = [value for value in arguments.values() if value is not None]
    is_known = all(isinstance(value, known) for value in given)
    return is_known and any(isinstance(value, torch.Tensor) for value in given)


def trace(operator: Operator, out: Any, arguments: dict[str, Any]) -> Any:
    """Dynamo traces this. Numbers go beside the form, since they may be symbols."""
    tensors: list[Any] = []
    integers: list[Any] = []
    floats: list[Any] = []
    kinds: list[tuple[str, str, Any]] = []
    for name, value in arguments.items():
        if isinstance(value, torch.Tensor) and name != "scratch":  # a graph makes its own
            tensors.append(value)
            kinds.append((name, "tensor", None))
        elif isinstance(value, (bool, str, torch.Tensor)) or value is None:
            kinds.append((name, "constant", None if name == "scratch" else value))
        elif isinstance(value, tuple):
            integers.extend(value)  # pyright: ignore[reportUnknownArgumentType]
            kinds.append((name, "integers", len(value)))  # pyright: ignore[reportUnknownArgumentType]
        elif isinstance(value, (int, torch.SymInt)):
            integers.append(value)
            kinds.append((name, "integer", None))
        elif isinstance(value, (float, torch.SymFloat)):
            floats.append(value)
            kinds.append((name, "float", None))
        else:
            kinds.append((name, "function", _number_of(value)))
    recording = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    form = _form(operator.name, recording, tuple(kinds))
    results = torch.ops.xdsl_xpu.operator(form, tensors, integers, floats)
    if recording and operator.rule:
        results = results[:1]
    if out is not None:
        results = _copied(results, out if isinstance(out, (tuple, list)) else [out], recording)
    return results[0] if len(results) == 1 else tuple(results)


def _copied(results: Sequence[Any], outs: Any, recording: bool) -> list[Any]:
    if recording:
        raise argument_error("out", "cannot be given while a tensor requires a gradient")
    if [(x.shape, x.dtype) for x in outs] != [(x.shape, x.dtype) for x in results]:
        raise argument_error("out", "must have the shape and the type of the result")
    return [out.copy_(result) for out, result in zip(outs, results, strict=True)]


_parsed = lru_cache(maxsize=1024)(literal_eval)


def _unpacked(
    form: str, tensors: Sequence[Any], integers: Sequence[Any], floats: Sequence[Any]
) -> tuple[Operator, bool, dict[str, Any]]:
    name, recording, kinds, _ = _parsed(form)
    rest = {"tensor": iter(tensors), "integer": iter(integers), "float": iter(floats)}
    arguments: dict[str, Any] = {}
    for argument, kind, detail in kinds:
        if kind in rest:
            arguments[argument] = next(rest[kind])
        elif kind == "integers":
            arguments[argument] = tuple(next(rest["integer"]) for _ in range(detail))
        else:
            arguments[argument] = _functions[detail] if kind == "function" else detail
    return OPERATORS[name], recording, arguments


@torch.library.custom_op(
    "xdsl_xpu::operator",
    mutates_args=(),
    schema="(str form, Tensor[] tensors, SymInt[] integers, float[] floats) -> Tensor[]",
)
def _operator(*call: Any) -> list[Any]:
    operator, recording, arguments = _unpacked(*call)
    return operator.run(arguments, recording=recording)


class _Shapes(Plan):
    def launch(self, *_: Any, **__: Any) -> None:
        """Only the results are wanted."""


@_operator.register_fake
def _(form: str, tensors: Sequence[Any], integers: Sequence[Any], floats: Any) -> list[Any]:
    given = [
        Operand("", slot, element_of(x.dtype), tuple(x.shape), tuple(x.stride()))
        for slot, x in enumerate(tensors)
    ]
    operator, recording, arguments = _unpacked(form, given, integers, floats)
    arguments = {name: _for_planner(name, value) for name, value in arguments.items()}
    plan = _Shapes(get_device(), given, recording)
    # Choosing tiles compares sizes. The real call chooses and checks again, so none is a guard.
    shapes = torch.library.get_ctx()._shape_env
    with shapes.suppress_guards() if shapes else nullcontext():
        operator.planner(plan, **arguments)
    made = [plan.made[slot - len(given)] for slot in plan.results]
    return [
        tensors[0].new_empty(x.shape, dtype=getattr(torch, dtype_name(x.element))) for x in made
    ]


def _for_planner(name: str, value: Any) -> Any:
    if isinstance(value, torch.SymInt):  # a setting, on which the result's shape may depend
        return int(value)
    return replace(value, name=name) if isinstance(value, Operand) else value


@torch.library.custom_op(
    "xdsl_xpu::no_gradient", mutates_args=(), schema="(str name, Tensor x, Tensor grad) -> Tensor"
)
def _no_gradient(name: str, *_: Any) -> Any:
    """The backward pass is traced even if it never runs. Taking `grad` keeps this in that pass."""
    raise LaunchError(f"this operator has no gradient for {name!r}; detach() it")


@_no_gradient.register_fake
def _(name: str, x: Any, grad: Any) -> Any:
    return torch.empty_like(x)


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    form, tensors, *numbers = inputs
    ctx.form, ctx.count, ctx.numbers = form, len(tensors), numbers
    ctx.save_for_backward(*tensors, *(output if OPERATORS[_parsed(form)[0]].keeps_results else ()))


def _backward(ctx: Any, grads: Sequence[Any]) -> Any:
    tensors, results = ctx.saved_tensors[: ctx.count], ctx.saved_tensors[ctx.count :]
    operator, _, arguments = _unpacked(ctx.form, tensors, *ctx.numbers)
    names = [name for name, kind, _ in _parsed(ctx.form)[2] if kind == "tensor"]
    wanted = [name for name, needs in zip(names, ctx.needs_input_grad[1], strict=True) if needs]
    found = operator.rule(Backward(grads[0], results, wanted), **arguments) if operator.rule else {}
    for name in wanted:
        if name not in found:
            found[name] = _no_gradient(name, arguments[name], grads[0])
    nothing = [None if each else each for each in ctx.numbers]
    return None, [found[name] if name in wanted else None for name in names], *nothing


_operator.register_autograd(_backward, setup_context=_save)
