"""`print` and `breakpoint()` as Python has them, for a kernel that is interpreted.

Both become callbacks in the IR, which only look at values. So the kernel that a debugger steps
through is made of the same ops as the one that is compiled.
"""

import ast
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import numpy as np
from xdsl.ir import Block

from ...dialects.callback import CallbackOp
from ...interpreter.faults import Fault
from ...interpreter.frames import STEPPER, SourceFunction, Stepper
from ...interpreter.printing import as_array, formatted
from ..aggregates import fields_of, is_aggregate, with_fields
from ..constants import retuple
from ..context import builder, callee, translation, unsupported
from ..dependencies import MISSING
from ..descriptors import tensor_descriptor
from ..kernel import KernelFunction
from ..reads import setting
from ..tensors import is_block_pointer, tensor
from .scopes import LoopCarried, Unavailable, lookup
from .statements import Function

_LIBRARY = Path(__file__).parents[1]
_DEBUGGERS = ("pdb", "ipdb", "pudb")
_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}


@dataclass
class Interpreted:
    """How to build a module for the interpreter, and what that found."""

    stepping: bool  # whether the module reports each line. It then runs only under a Stepper.
    has_breakpoint: bool = False


def function_type(interpreted: Interpreted | None) -> type[Function]:
    """What translates each function of a module."""
    if interpreted is None:
        return Function
    return _SteppedFunction if interpreted.stepping else _InterpretedFunction


def enters_debugger(function: Any) -> bool:
    return getattr(function, "__name__", None) in ("breakpoint", "set_trace")


def add_breakpoint(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    if interpreted := translation().interpreted:
        interpreted.has_breakpoint = True
        if interpreted.stepping:
            _report(Stepper.call_from_frame, function, *args, **kwargs)
    elif function is not breakpoint or setting(os.getenv, "PYTHONBREAKPOINT") != "0":
        note = "set TRITON_INTERPRET=1, or launch within use_device('interpret')"
        raise unsupported(f"{callee()}() stops a kernel only on the interpreter", note)


@dataclass
class _Later:
    """A call that needs run-time values."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def _later(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> _Later:
    return _Later(function, args, kwargs)


def _has_elements(value: tensor) -> bool:
    """A block pointer has none, nor has what a Python object kept from a region that has ended."""
    owner = value.handle.owner
    block = owner if isinstance(owner, Block) else owner.parent
    return not is_block_pointer(value) and (block is None or block.parent is None)


def _getter(value: Any, tensors: list[tensor]) -> Callable[[Sequence[Any]], Any]:
    """Lists the tensors in a value. Given what they hold, the result remakes it with arrays."""
    if isinstance(value, tensor) and _has_elements(value):
        index, dtype = len(tensors), value.dtype
        tensors.append(value)
        return lambda held: as_array(held[index], dtype)
    if isinstance(value, _Later):
        args, kwargs = _getter(value.args, tensors), _getter(value.kwargs, tensors)
        return lambda held: value.function(*args(held), **kwargs(held))
    if isinstance(value, tuple):
        parts = [_getter(part, tensors) for part in cast(tuple[Any, ...], value)]
        return lambda held: retuple(value, [part(held) for part in parts])
    if type(value) is list:
        each = _getter(tuple(cast(list[Any], value)), tensors)
        return lambda held: list(each(held))
    if type(value) is dict:
        named = {key: _getter(part, tensors) for key, part in cast(dict[Any, Any], value).items()}
        return lambda held: {key: part(held) for key, part in named.items()}
    if is_aggregate(value) and not isinstance(value, tensor_descriptor):
        fields = _getter(fields_of(value), tensors)
        return lambda held: with_fields(value, fields(held))
    return lambda _: value


def _add_print(call: _Later) -> None:
    make = _getter(call, tensors := list[tensor]())

    def run(*held: Any) -> None:
        try:
            with np.printoptions(legacy="1.25"):  # 3, and not np.int32(3)
                make(held)
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            raise Fault(f"cannot print this ({error})") from None

    builder().insert(CallbackOp(run, [each.handle for each in tensors]))


def _report(method: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    """Has the kernel call a method of the launch's Stepper at this point."""
    make = _getter(_later(method, _later(STEPPER.get), *args, **kwargs), tensors := list[tensor]())
    builder().insert(CallbackOp(lambda *held: make(held), [each.handle for each in tensors]))


def _is_string(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


class _InterpretedFunction(Function):
    def _is_builtin(self, node: ast.expr, *names: str) -> bool:
        if not isinstance(node, ast.Name) or node.id not in names:
            return False
        return lookup(self.scopes, node.id) is MISSING and self.kernel.captured(node.id) is MISSING

    def visit_Call(self, node: ast.Call, is_statement: bool = False) -> Any:
        # With `hex=`, it is meant as tl.device_print.
        if self._is_builtin(node.func, "print") and all(k.arg != "hex" for k in node.keywords):
            return _add_print(self._printed_call(print, node))
        return super().visit_Call(node, is_statement)

    def _printed_call(self, function: Callable[..., Any], node: ast.Call) -> _Later:
        args: list[Any] = []
        for each in node.args:
            args += self._all([each]) if isinstance(each, ast.Starred) else [self._printed(each)]
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self._printed(keyword.value)
            kwargs |= {keyword.arg: value} if keyword.arg else self.translation.call(dict, [value])
        return _later(function, *args, **kwargs)

    def _printed(self, node: ast.expr) -> Any:
        """An argument of `print`. Whatever makes text waits until the tiles have values."""
        match node:
            case ast.JoinedStr(parts):
                return _later("".join, tuple(map(self._printed, parts)))
            case ast.FormattedValue(value, conversion, spec):
                shown = self._printed(value)
                shown = _later(_CONVERSIONS[conversion], shown) if conversion > 0 else shown
                return _later(formatted, shown, self._printed(spec) if spec else "")
            case ast.Call(ast.Attribute(text, "format")) if _is_string(text):
                return self._printed_call(self.evaluate(text).format, node)
            case ast.Call(function) if self._is_builtin(function, "str", "repr"):
                return self._printed_call(self.evaluate(function), node)
            case ast.BinOp(left, ast.Add() | ast.Mod() as op, right):
                operands = self._printed(left), self._printed(right)
                if any(isinstance(each, str | _Later) for each in operands):
                    combine = operator.add if isinstance(op, ast.Add) else operator.mod
                    return _later(combine, *operands)
                return self.operate(op, *operands)
            case _:
                return self.evaluate(node)

    def visit_Import(self, node: ast.Import) -> None:
        """For `import pdb; pdb.set_trace()`."""
        for alias in node.names:
            if alias.name not in _DEBUGGERS:
                raise unsupported("`import` is not supported in a kernel")
            module = self.translation.call(import_module, [alias.name], name="`import`")
            self.scopes[-1][alias.asname or alias.name] = module


@lru_cache(maxsize=64)
def _source_of(kernel: KernelFunction, tree: ast.FunctionDef) -> SourceFunction:
    lines = {kernel.span(node).line for node in ast.walk(tree) if isinstance(node, ast.stmt)}
    place = kernel.text.file, kernel.text.first_line, tuple(sorted(lines))
    return SourceFunction(kernel.__name__, *place, kernel.__globals__)


class _SteppedFunction(_InterpretedFunction):
    """Reports what Python would tell a debugger. The language's own functions are one step."""

    @property
    def _is_stepped(self) -> bool:
        return not Path(self.kernel.file_name).is_relative_to(_LIBRARY)

    def _variables(self) -> dict[str, Any]:
        """Those that the kernel could read here. Looking at them does not count as a read."""
        merged = {name: value for scope in self.scopes for name, value in scope.items()}
        return {
            name: value.value if isinstance(value, LoopCarried) else value
            for name, value in merged.items()
            if name.isidentifier() and not isinstance(value, Unavailable)
        }

    def run(self, arguments: Mapping[str, Any]) -> Any:
        if not self._is_stepped:
            return super().run(arguments)
        _report(Stepper.enter, _source_of(self.kernel, self.kernel.tree), dict(arguments))
        _report(Stepper.leave, result := super().run(arguments))
        return result

    def evaluate(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.stmt) or not self._is_stepped:
            return super().evaluate(node)
        is_docstring = isinstance(node, ast.Expr) and _is_string(node.value)
        if not is_docstring or len(self.kernel.tree.body) == 1:
            _report(Stepper.reach, self.kernel.span(node).line, self._variables())
        if isinstance(node, ast.For | ast.While):  # each iteration ends on the loop's first line
            node = copy(node)
            node.body = [*node.body, ast.copy_location(ast.Pass(), node)]
        super().evaluate(node)
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):  # it may be the last
            _report(Stepper.show, self._variables())
