"""A kernel's parameters, read from its `tt`."""

from math import gcd

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from ..core.errors import UnsupportedError
from ..dialects import types
from ..dialects.hints import divisibility
from ..dialects.locations import error_at
from ..dialects.tt.program import FuncOp, kernel_of
from ..passes.analysis.underlying_objects import written_parameters
from .metadata import Parameter


def parameters_of(module: ModuleOp) -> tuple[Parameter, ...]:
    kernel = kernel_of(module)
    written = written_parameters(kernel)
    found: list[Parameter] = []
    for index, kind in enumerate(kernel.function_type.inputs):
        stored = index in written and types.is_pointer(kind)
        multiple = gcd(*divisibility(kernel.attributes_of(index)))
        found.append(Parameter(_signature(kind, kernel), multiple, stored))
    return tuple(found)


def _signature(kind: Attribute, kernel: FuncOp) -> str:
    if not types.is_tensor(kind):
        if types.is_pointer(kind):
            return "*" + _signature(types.pointee_of(kind), kernel)
        if types.is_integer(kind):
            return f"i{types.bits_of(kind)}"
        if fmt := types.format_of(kind):
            return fmt.triton
    message = "a kernel that is compiled or run takes only pointers, integers and floats"
    raise error_at(kernel, UnsupportedError, message)
