"""Turns a kernel and the types of its arguments into a module."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, cast

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i32
from xdsl.ir import Attribute

from ...core import dtypes
from ...core.options import Options
from ...dialects import tt
from ...dialects.base import is_nameable
from ...dialects.module import NUM_WARPS, set_setting
from ...dialects.storage import Module
from ..constants import plain, retuple
from ..context import error, suggest
from ..descriptors import host_descriptor
from ..kernel import KernelFunction
from ..reads import Reads
from ..tensors import describe, ir_type, tensor
from .debugging import Interpreted, function_type
from .translation import Translation

Path = tuple[int, ...]


def build_module(
    kernel: KernelFunction,
    signature: Mapping[Any, Any],
    constexprs: Mapping[Any, Any] | None = None,
    attrs: Mapping[Any, Any] | None = None,
    debug: bool = False,
    num_warps: int = Options.num_warps,
    reads: Reads | None = None,
    interpreted: Interpreted | None = None,
) -> ModuleOp:
    """One public function, with all calls inlined.

    Keys are parameters' names or positions, or paths of positions into tuples. Beside
    `tt.divisibility`, the attributes of a descriptor may fix its `tt.padding` as "zero" or "nan".
    """
    debug = debug or bool(kernel.debug)
    translation = Translation(function_type(interpreted), debug, num_warps, reads or Reads(kernel))
    translation.interpreted = interpreted
    with translation.running(), translation.entering(kernel) as function:
        parameters = _Parameters(translation, kernel, constexprs or {}, attrs or {})
        types = parameters.by_path(signature)
        arguments = {
            param.name: parameters.declare((param.num,), types.get((param.num,)))
            for param in kernel.params
        }
        name = _symbol(translation, kernel, types, parameters.constants)
        translation.objects.adopt(tuple(arguments.values()))
        function.run(arguments)
        builder = translation.builder
        builder.insert(tt.ReturnOp())
        func = tt.FuncOp(name, builder.block, arg_attrs=parameters.hints)
        module = Module([func])
        if translation.has_read_warps:
            set_setting(module, NUM_WARPS, num_warps)
        module.location = func.location = function.location()
    return module


def _symbol(
    translation: Translation,
    kernel: KernelFunction,
    types: Mapping[Path, Any],
    constants: Mapping[Path, Any],
) -> str:
    """The kernel's own name, or what the `repr` of its @jit makes of this specialization."""
    if not kernel.names_itself:
        return kernel.__name__
    names = {(param.num,): param.name for param in kernel.params}
    specialization = SimpleNamespace(
        constants={name: plain(constants[at]) for at, name in names.items() if at in constants},
        signature={name: types.get(at, "constexpr") for at, name in names.items()},
    )
    name = translation.call(
        translation.reads.attribute(kernel, "repr"), [specialization], name="`repr`"
    )
    if not isinstance(name, str) or not name.isidentifier():
        raise error(f"`repr` must give an identifier, but gave {describe(name)}")
    return name


class _Parameters:
    """Gives the function an argument for each run-time value in the signature."""

    def __init__(
        self,
        translation: Translation,
        kernel: KernelFunction,
        constexprs: Mapping[Any, Any],
        attrs: Mapping[Any, Any],
    ) -> None:
        self.translation, self.kernel = translation, kernel
        self.constants, self.attrs = self.by_path(constexprs), self.by_path(attrs)
        self.hints: list[dict[str, Attribute]] = []

    def by_path(self, values: Mapping[Any, Any]) -> dict[Path, Any]:
        names = self.kernel.arg_names
        found: dict[Path, Any] = {}
        for key, value in values.items():
            first, *rest = cast(tuple[Any, ...], key) if isinstance(key, tuple) else (key,)
            if first not in names and first not in range(len(names)):
                message = f"`{self.kernel.__name__}` has no parameter `{first}`"
                raise error(message, *suggest(str(first), names))
            found[names.index(first) if first in names else first, *rest] = value
        return found

    def declare(self, path: Path, declared: Any) -> Any:
        param = self.kernel.params[path[0]]
        if path in self.constants:
            return plain(self.constants[path])
        if isinstance(declared, tuple | list):
            parts = enumerate(cast(list[Any], declared))
            return retuple(declared, [self.declare((*path, n), part) for n, part in parts])
        if declared is None or declared == "constexpr" or param.is_constexpr:
            if param.has_default and len(path) == 1:
                return plain(param.default)
            lack = "value" if declared or param.is_constexpr else "type in the signature"
            raise error(f"the parameter `{param.name}` has no {lack}")

        kind = declared if isinstance(declared, dtypes.dtype) else dtypes.parse_type(str(declared))
        attrs: dict[str, Any] = dict(self.attrs.get(path, ()))
        if not isinstance(kind, dtypes.tensor_descriptor_type):
            if param.is_const and isinstance(kind, dtypes.pointer_type):
                kind = dtypes.pointer_type(kind.element_ty, const=True)
            return self._argument(kind, attrs, param.name if len(path) == 1 else None)
        block, rank = kind.block_type, len(kind.block_type.shape)
        base = self._argument(dtypes.pointer_type(block.element_ty), attrs)
        sizes = [self._argument(each, {}) for each in [dtypes.int32] * rank + [dtypes.int64] * rank]
        nan = self._argument(dtypes.int1, {})
        padding = attrs.get("tt.padding")
        return host_descriptor(base, sizes, block.shape, padding == "nan" if padding else nan)

    def _argument(self, kind: dtypes.dtype, attrs: Mapping[str, Any], name: Any = None) -> tensor:
        block = self.translation.builder.block
        argument = block.insert_arg(ir_type(kind), len(block.args))
        argument.name_hint = name if name and is_nameable(name) else None
        numbers = {key: value for key, value in attrs.items() if isinstance(value, int)}
        self.hints.append({key: IntegerAttr(value, i32) for key, value in numbers.items()})
        return tensor(argument, kind)
