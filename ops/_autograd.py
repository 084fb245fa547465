"""Puts operators into PyTorch's graph. Imported only once a tensor that needs a gradient comes."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from ..core.errors import LaunchError
from ..runtime.arguments.pytorch import REMEDY, active_transforms
from ..runtime.arguments.readers import view_of
from ..runtime.devices.registry import device_for, use_device
from ._operands import argument_error
from ._plans import Backward

if TYPE_CHECKING:
    from ._operator import Operator

torch: Any = sys.modules["torch"]


def record(operator: Operator, out: Any, arguments: dict[str, Any]) -> Any:
    if out is not None:
        raise argument_error("out", "cannot be given while a tensor requires a gradient")
    if transforms := active_transforms(torch):
        raise LaunchError(f"an operator has no gradient under {transforms}", notes=[REMEDY])
    results = _Node.apply(operator, tuple(arguments), *arguments.values())
    return results[0] if operator.rule or len(results) == 1 else results


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operator: Operator, names: tuple[str, ...], *values: Any) -> Any:
        arguments = dict(zip(names, values, strict=True))
        tensors = {name: value for name, value in arguments.items() if torch.is_tensor(value)}
        results = operator.run(arguments, recording=True)
        if not torch.is_tensor(results[0]):
            raise argument_error(
                names[0], "must be a PyTorch tensor, since another requires a gradient"
            )
        ctx.operator, ctx.names, ctx.saved_names = operator, names, list(tensors)
        ctx.others = arguments | dict.fromkeys(tensors)
        # PyTorch may run the backward pass in another thread, or after a use_device() has ended.
        ctx.device = device_for([view_of(results[0])], ["out"])
        ctx.save_for_backward(*tensors.values(), *(results if operator.keeps_results else ()))
        return tuple(results)

    @staticmethod
    def jvp(ctx: Any, *_: Any) -> Any:
        raise LaunchError("an operator has no tangent for forward-mode AD", notes=[REMEDY])

    @staticmethod
    def backward(ctx: Any, grad: Any, *_: Any) -> Any:
        operator: Operator = ctx.operator
        saved, count = ctx.saved_tensors, len(ctx.saved_names)
        arguments = ctx.others | dict(zip(ctx.saved_names, saved[:count], strict=True))
        wanted = [n for n, needs in zip(ctx.names, ctx.needs_input_grad[2:], strict=True) if needs]
        grads: dict[str, Any] = {}
        if operator.rule:
            with use_device(ctx.device), torch.set_grad_enabled(_records(operator)):
                grads = operator.rule(Backward(grad, saved[count:], wanted), **arguments)
        if missing := [name for name in wanted if name not in grads]:
            raise LaunchError(f"this operator has no gradient for {missing[0]!r}; detach() it")
        if operator.is_first_order and torch.is_grad_enabled():
            grads = {name: _OnceDifferentiable.apply(grads[name], grad, *saved) for name in wanted}
        return None, None, *(grads[name] if name in wanted else None for name in ctx.names)


def _records(operator: Operator) -> bool:
    return torch.is_grad_enabled() and not operator.is_first_order


class _OnceDifferentiable(torch.autograd.Function):
    """Makes a gradient depend on its inputs, so that differentiating it raises and is not zero."""

    @staticmethod
    def forward(ctx: Any, grad: Any, *_: Any) -> Any:
        return grad.detach()

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise LaunchError("this operator can be differentiated only once")
