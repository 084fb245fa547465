"""The state of one translation: where ops go, which calls are open, and how errors get a place."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from traceback import walk_tb
from types import MethodType
from typing import TYPE_CHECKING, Any

from xdsl.ir import Attribute, Block, SSAValue
from xdsl.traits import IsTerminator

from ...core import limits
from ...core.errors import CompilationError, InternalError, TritonError
from ...dialects.builder import Builder, OpT
from ..constants import plain
from ..context import ACTIVE, definition_of, error, suggest, unsupported
from ..kernel import KernelFunction
from ..reads import Reads
from ..tensors import describe, tensor
from .aliases import Aliases
from .debugging import add_breakpoint, enters_debugger
from .mutations import Objects
from .sizes import LeastSizes

if TYPE_CHECKING:
    from .debugging import Interpreted
    from .statements import Function

_LANGUAGE = __name__.partition(".frontend")[0]
_CALLERS = (__name__, Reads.__module__, f"{_LANGUAGE}.core")  # the last wraps libraries' builtins
_SHOWN_CALLS = 8
#: After each so many statements, the syntax is searched for signs of too many more.
_FORECAST_INTERVAL = 512


def _has_ended(block: Block | None) -> bool:
    end = block.last_op if block is not None and block.parent is not None else None
    return end is not None and end.has_trait(IsTerminator)


class _LocatingBuilder(Builder):
    """Makes a location only when an op needs one."""

    def __init__(self, block: Block, functions: Sequence[Function]) -> None:
        super().__init__(block)
        self._functions = functions

    def insert(self, op: OpT) -> OpT:
        for operand in op.operands:
            block = operand.owner if isinstance(operand.owner, Block) else operand.owner.parent
            if block is not self.block and _has_ended(block):
                raise error(
                    "this uses a tensor from a branch, loop or kernel that has ended",
                    "a Python function has kept it: return it and assign it to a variable instead",
                )
        op.location = self._functions[-1].location()
        return super().insert(op)


class Translation:
    def __init__(
        self, function_type: type[Function], debug: bool, num_warps: int, reads: Reads
    ) -> None:
        self._function_type, self.debug, self.num_warps = function_type, debug, num_warps
        self.reads = reads
        self.has_read_warps = False  # then the compiler may choose no other number
        self.interpreted: Interpreted | None = None  # set if the module is for the interpreter
        self.functions: list[Function] = []  # the kernel, then each call that is being inlined
        self.builder: Builder = _LocatingBuilder(Block(), self.functions)
        self.callee = "the kernel"
        self.copies = 1  # how often the static loops around us repeat the present statement
        self.steps = self._recursive_calls = 0
        self.hinted: dict[SSAValue, SSAValue] = {}  # a value, and its copy that carries a hint
        self._least_sizes = LeastSizes()
        self.objects, self.aliases = Objects(self._variables, reads), Aliases()

    def _variables(self) -> list[Any]:
        scopes = [scope for function in self.functions for scope in function.scopes]
        return [value for scope in scopes for value in scope.values()]

    @contextmanager
    def running(self) -> Generator[None]:
        """Lets builtins find this translation, and gives any error the place where it stopped."""
        token = ACTIVE.set(self)
        try:
            with self.reads.recording():
                yield
        except RecursionError:
            raise self._located(error("the kernel nests calls or branches too deeply")) from None
        except TritonError as failure:
            raise self._located(failure).with_traceback(None) from failure.__cause__
        except Exception as failure:
            raise self._located(InternalError(f"the front end failed: {failure!r}")) from failure
        finally:
            ACTIVE.reset(token)

    def _located(self, failure: TritonError) -> TritonError:
        spans = [function.span() for function in reversed(self.functions)]
        if len(spans) > _SHOWN_CALLS:
            failure.notes += (f"{len(spans) - _SHOWN_CALLS} calls in between are not shown",)
            spans = spans[: _SHOWN_CALLS - 1] + spans[-1:]
        failure.spans = failure.spans or tuple(spans)
        return failure

    @contextmanager
    def entering(self, kernel: KernelFunction) -> Generator[Function]:
        """After an error the function stays open, so that the error can name it."""
        if len(self.functions) > limits.MAX_CALL_DEPTH:
            raise error(
                f"calls are nested more than {limits.MAX_CALL_DEPTH} deep",
                "every call is inlined, so a recursion must end by a compile-time condition",
            )
        self._recursive_calls += any(each.kernel is kernel for each in self.functions)
        if self._recursive_calls > limits.MAX_RECURSIVE_CALLS:
            raise error(
                f"the kernel makes more than {limits.MAX_RECURSIVE_CALLS} recursive calls",
                "every call is inlined; `range` keeps a loop rolled",
            )
        self.reads.entered(kernel)
        function = self._function_type(self, kernel, self.functions[-1] if self.functions else None)
        self.functions.append(function)
        if kernel.is_gluon():
            raise unsupported(
                f"`{kernel.__name__}` is a Gluon kernel, and Gluon is not supported",
                "use the library's Triton kernel, or write it with @triton.jit and `tl`",
            )
        yield function
        self.functions.pop()

    @contextmanager
    def region(self, arguments: Sequence[Attribute]) -> Generator[Block]:
        """Builds a block that makes its own constants."""
        outer, self.builder = (
            self.builder,
            _LocatingBuilder(Block(arg_types=arguments), self.functions),
        )
        with self.own_hints(), self.objects.unchanged(f"the function given to {self.callee}"):
            yield self.builder.block
        self.builder = outer

    @contextmanager
    def own_hints(self) -> Generator[None]:
        """A hint that is given in a block ends with it."""
        outer, self.hinted = self.hinted, dict(self.hinted)
        yield
        self.hinted = outer

    def with_hints(self, value: Any) -> Any:
        while isinstance(value, tensor) and value.handle in self.hinted:
            value = tensor(self.hinted[value.handle], value.dtype)
        return value

    def count_step(self, foreseen: int = 0) -> None:
        self.steps += 1
        if self.steps % _FORECAST_INTERVAL == 0:
            least = max(self._least_sizes[function.kernel] for function in self.functions)
            foreseen = max(foreseen, least - self.steps)
        if self.steps + foreseen > limits.MAX_KERNEL_STATEMENTS:
            raise error(
                f"the kernel grows past {limits.MAX_KERNEL_STATEMENTS} statements",
                "static loops are unrolled and calls are inlined; `range` keeps a loop rolled",
            )

    def call(
        self,
        function: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> Any:
        """Inlines a @jit function, or runs any other. Errors speak of it as `name`."""
        if isinstance(function, MethodType) and isinstance(function.__func__, KernelFunction):
            function, args = function.__func__, (function.__self__, *args)
        if not callable(function):
            raise error(f"{describe(function)} cannot be called")
        outer, self.callee = self.callee, name or self.callee
        if isinstance(function, KernelFunction):
            bound = self._run(function.signature.bind, args, kwargs or {}, function.arg_names)
            bound.apply_defaults()
            with self.entering(function) as callee:
                result = callee.run({key: plain(value) for key, value in bound.arguments.items()})
        elif enters_debugger(function):
            result = add_breakpoint(function, args, kwargs or {})
        else:
            is_passed_on = any(key.startswith("_") for key in kwargs or ())
            function = function if is_passed_on else definition_of(function)
            result = plain(self._run(function, args, kwargs or {}))
        self.callee = outer
        return result

    def _run(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        parameters: Sequence[str] | None = None,
    ) -> Any:
        try:
            if parameters is not None:  # it only binds them
                return function(*args, **kwargs)
            owner = function.__self__ if isinstance(function, MethodType) else function
            with self.aliases.call((owner, *args, *kwargs.values())):
                return self.reads.call(function, args, kwargs)
        except (TritonError, RecursionError):
            raise
        except Exception as failure:
            # An exception from inside a builtin is our fault. Any other is the kernel's.
            modules = (
                frame.f_globals.get("__name__", "") for frame, _ in walk_tb(failure.__traceback__)
            )
            module = next((name for name in modules if name not in _CALLERS), "")
            theirs = isinstance(failure, ArithmeticError) or module.endswith(".constants")
            if module.startswith(_LANGUAGE) and not theirs:
                raise InternalError(f"{self.callee} failed: {failure!r}") from failure
            raise self._python_error(failure, function, parameters) from None

    def _python_error(
        self, failure: Exception, function: Any, parameters: Sequence[str] | None
    ) -> CompilationError:
        text = re.sub(r"^[\w.<>]+\(\) ", "", str(failure)) if isinstance(failure, TypeError) else ""
        if found := re.search(r"unexpected keyword argument '(\w+)'", text):
            code = getattr(
                function.__init__ if isinstance(function, type) else function, "__code__", None
            )
            known = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if code else ()
            notes = suggest(found[1], parameters or known)
            return error(f"{self.callee} has no parameter `{found[1]}`", *notes)
        return error(f"{self.callee}: {text or f'{type(failure).__name__}: {failure}'}")
