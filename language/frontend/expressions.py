"""Evaluates a function's expressions."""

from __future__ import annotations

import ast
import builtins
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from types import MethodType, ModuleType
from typing import TYPE_CHECKING, Any, cast

from xdsl.dialects.builtin import CallSiteLoc, FileLineColLoc, IntAttr, LocationAttr, StringAttr

from ...core import limits
from ...core.errors import Span
from .. import constants
from ..aggregates import is_aggregate
from ..constants import constexpr, plain
from ..context import callee, error, needs, suggest, translation, unsupported, warn
from ..debug import device_print, static_assert
from ..dependencies import MISSING
from ..extra import libdevice
from ..kernel import KernelFunction
from ..operators import logical_and, logical_or, maximum, minimum
from ..shapes import item
from ..tensors import (
    CONVERSION_NOTE,
    Number,
    describe,
    integer,
    items,
    known,
    tensor,
    to_tensor,
    truth,
)
from .scopes import Scope, Unavailable, lookup

if TYPE_CHECKING:
    from .translation import Translation


def _contains(value: Any, container: Any) -> Any:
    if not any(isinstance(each, tensor) for each in (value, *items(container))):
        return translation().call(operator.contains, [container, value])
    options = translation().call(tuple, [container])
    return reduce(logical_or, [value == each for each in options], False)


def _not(value: Any) -> Any:
    return ~truth(value) if isinstance(value, tensor) else not value


def _lacks(value: Any, container: Any) -> Any:
    return _not(_contains(value, container))


#: Each operator's symbol, and its name in the module `operator` or else its meaning.
_OPERATORS: dict[type[ast.AST], tuple[str, str | Callable[..., Any]]] = {
    ast.Add: ("+", "add"),
    ast.Sub: ("-", "sub"),
    ast.Mult: ("*", "mul"),
    ast.Div: ("/", "truediv"),
    ast.FloorDiv: ("//", "floordiv"),
    ast.Mod: ("%", "mod"),
    ast.Pow: ("**", "pow"),
    ast.MatMult: ("@", "matmul"),
    ast.LShift: ("<<", "lshift"),
    ast.RShift: (">>", "rshift"),
    ast.BitAnd: ("&", "and_"),
    ast.BitOr: ("|", "or_"),
    ast.BitXor: ("^", "xor"),
    ast.Eq: ("==", "eq"),
    ast.NotEq: ("!=", "ne"),
    ast.Lt: ("<", "lt"),
    ast.LtE: ("<=", "le"),
    ast.Gt: (">", "gt"),
    ast.GtE: (">=", "ge"),
    ast.Is: ("is", "is_"),
    ast.IsNot: ("is not", "is_not"),
    ast.In: ("in", _contains),
    ast.NotIn: ("not in", _lacks),
    ast.USub: ("-", "neg"),
    ast.UAdd: ("+", "pos"),
    ast.Invert: ("~", "invert"),
    ast.Not: ("not", _not),
}


def _extreme(of_constants: Any, of_tensors: Any) -> Callable[..., Any]:
    def choose(*args: Any, **options: Any) -> Any:
        values = items(args[0]) if len(args) == 1 else args
        if len(values) < 2 and not (values and isinstance(args[0], tuple)):
            raise needs(
                "two or more values", f"got {len(values)}", "tl.max and tl.min reduce a tile"
            )
        if any(isinstance(value, tensor) for value in values):
            propagate_nan = options.get("propagate_nan", constants.PropagateNan.NONE)
            return reduce(lambda x, y: of_tensors(x, y, propagate_nan), values)
        if any(value != value for value in values if isinstance(value, float)):
            warn(f"{callee()} of constants follows Python, where a NaN wins only if it comes first")
        return translation().call(of_constants, [values], options)

    return choose


def _isinstance(value: Any, kinds: Any) -> bool:
    if any(kind is constexpr for kind in items(kinds)) and not isinstance(value, tensor | tuple):
        return True
    return translation().call(isinstance, [value, kinds])


#: The builtins of Python that mean something else in a kernel.
_BUILTINS: dict[str, Any] = vars(builtins) | {
    "range": constants.range,
    "print": device_print,
    "min": _extreme(min, minimum),
    "max": _extreme(max, maximum),
    "isinstance": _isinstance,
}
_MEASURED_ITERATIONS = 16
_FOREIGN_CASTS = ("astype", "float", "double", "half", "bfloat16", "int", "long", "bool")
_SYNTAX_NAMES = {
    "Dict": "a dict",
    "Set": "a set",
    "DictComp": "a dict",
    "SetComp": "a set",
    "FunctionDef": "a nested function",
    "ClassDef": "a class",
    "ImportFrom": "`import`",
    "Delete": "`del`",
}


class Evaluator:
    """One call of a @jit function. `node` is the piece of syntax that is being translated."""

    def __init__(
        self, translation: Translation, kernel: KernelFunction, caller: Evaluator | None
    ) -> None:
        self.translation, self.kernel = translation, kernel
        self.node: ast.AST = kernel.tree
        self.scopes: list[Scope] = [{}]
        self._call_site = caller and caller.location()
        self._locations: dict[ast.AST, LocationAttr] = {}

    def span(self) -> Span:
        return self.kernel.span(self.node)

    def location(self) -> LocationAttr:
        if (found := self._locations.get(self.node)) is None:
            span = self.span()
            found = FileLineColLoc(StringAttr(span.file), IntAttr(span.line), IntAttr(span.column))
            found = CallSiteLoc(found, self._call_site) if self._call_site else found
            self._locations[self.node] = found
        return found

    def evaluate(self, node: ast.AST) -> Any:
        outer, self.node = self.node, node
        kind = type(node).__name__
        if (visit := getattr(self, f"visit_{kind}", None)) is None:
            name = _SYNTAX_NAMES.get(kind, f"`{kind.lower()}`")
            raise unsupported(f"{name} is not supported in a kernel")
        value = visit(node)
        self.node = outer
        return self.translation.with_hints(value)

    def operate(self, op: ast.AST, *operands: Any) -> Any:
        symbol, meaning = _OPERATORS[type(op)]
        function = getattr(operator, meaning) if isinstance(meaning, str) else meaning
        if not any(isinstance(each, tensor) for each in operands):
            _check_size(symbol, *operands)
        return self.translation.call(function, operands, name=f"`{symbol}`")

    def condition(self, node: ast.expr) -> tensor | bool:
        """A run-time scalar, or a bool if the answer is known now."""
        return known(self.truth_of(node))

    def truth_of(self, node: ast.expr) -> tensor | bool:
        """Like `condition`, but a variable gives a scalar even if its value is known."""
        value = self.evaluate(node)
        value = value.condition if isinstance(value, constants.condition) else value
        outer, self.node = self.node, node
        if not isinstance(value, tensor):
            value = self.translation.call(bool, [value], name="a condition")
        elif value.numel > 1:
            note = "tl.where chooses for each element"
            raise error(f"a condition must be a scalar, but this is {describe(value)}", note)
        else:
            value = item(truth(value))
        self.node = outer
        return value

    def bind(
        self, target: ast.expr, value: Any, stored: Callable[[str, Any], Any] | None = None
    ) -> None:
        """`stored` gives what a name holds of its part of the value."""
        outer, self.node = self.node, target
        if isinstance(target, ast.Name):
            self.scopes[-1][target.id] = stored(target.id, value) if stored else value
        elif isinstance(target, ast.Tuple | ast.List):
            for each, part in zip(target.elts, _unpack(target.elts, value), strict=True):
                self.bind(each.value if isinstance(each, ast.Starred) else each, part, stored)
        else:
            note = "values in a kernel never change: build a new one, as with tl.where"
            raise unsupported("only names can be assigned to in a kernel", note)
        self.node = outer

    def static_items(self, values: Any) -> Iterator[Any]:
        """The iterations of a loop that is unrolled."""
        state = self.translation
        if isinstance(values, constants.range | constants.static_range):
            state.callee = "an unrolled loop"
            bounds = [integer(each, "a bound") for each in (values.start, values.end, values.step)]
            values = state.call(range, bounds, name="range")
            count = max(0, -((values.start - values.stop) // values.step))
        else:
            values = state.call(tuple, [values], name="a loop")
            count = len(values)
        outer = state.copies
        if outer * count > limits.MAX_UNROLLED_ITERATIONS:
            raise error(
                f"unrolling would make {outer * count} copies of this loop's body, "
                f"and the limit is {limits.MAX_UNROLLED_ITERATIONS}",
                "`range` keeps a loop rolled",
            )
        shortest = limits.MAX_KERNEL_STATEMENTS
        for done, value in enumerate(values):
            # Once the body's size has shown, refuse without unrolling the rest.
            state.count_step(shortest * (count - done) if done >= _MEASURED_ITERATIONS else 0)
            state.copies, before = outer * count, state.steps
            yield value
            shortest = min(shortest, state.steps - before)
        state.copies = outer

    def _all(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        values: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += self.translation.call(tuple, [self.evaluate(node.value)], name="`*`")
            else:
                values.append(self.evaluate(node))
        return tuple(values)

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        name = node.id
        value = lookup(self.scopes, name)
        if isinstance(value, Unavailable):
            raise error(f"`{name}` {value.message}", value.note)
        if value is MISSING:
            value = plain(
                self.translation.objects.adopt(self.translation.reads.name(self.kernel, name))
            )
        if value is MISSING and (value := _BUILTINS.get(name, MISSING)) is MISSING:
            names = [each for scope in (*self.scopes, self.kernel.__globals__) for each in scope]
            raise error(f"`{name}` is not defined", *suggest(name, names))
        return value

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner, name = self.evaluate(node.value), node.attr
        self.translation.callee = f"`.{name}`"
        if (value := self.translation.reads.attribute(owner, name)) is not MISSING:
            if is_aggregate(owner) and not isinstance(value, MethodType):
                is_field = name in vars(owner) or getattr(owner.__class__, name, MISSING) is value
                self.translation.aliases.read(owner, name if is_field else None)
            if isinstance(owner, ModuleType | type) or isinstance(value, MethodType):
                self.translation.objects.adopt(getattr(value, "__func__", value))
            return plain(value)
        if name == "value" or (name == "values" and isinstance(owner, tuple)):
            return cast(Any, owner)  # as if it were wrapped in `constexpr` or `tl.tuple`
        if name == "type" and not isinstance(owner, ModuleType):
            return _type_of(owner)
        if isinstance(owner, Number) and hasattr(scalar := to_tensor(owner), name):
            return getattr(scalar, name)
        shown = f"`{ast.unparse(node.value)}`" if isinstance(owner, ModuleType) else describe(owner)
        raise error(f"{shown} has no attribute `{name}`", *_attribute_notes(owner, name))

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        operands = self.evaluate(node.value), self.evaluate(node.slice)
        return self.translation.call(operator.getitem, operands, name="indexing")

    def visit_Slice(self, node: ast.Slice) -> Any:
        return slice(
            *[each and self.evaluate(each) for each in (node.lower, node.upper, node.step)]
        )

    def visit_Tuple(self, node: ast.Tuple | ast.List) -> Any:
        return self._all(node.elts)

    visit_List = visit_Tuple

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> Any:
        def run(clauses: Sequence[ast.comprehension]) -> Iterator[Any]:
            if not clauses:
                yield self.evaluate(node.elt)
                return
            for value in self.static_items(self.evaluate(clauses[0].iter)):
                self.bind(clauses[0].target, value)
                self.translation.callee = "a comprehension's `if`"
                if all(self.condition(test) for test in clauses[0].ifs):
                    yield from run(clauses[1:])

        self.scopes.append({})
        values = tuple(run(node.generators))
        self.scopes.pop()
        return values

    visit_GeneratorExp = visit_ListComp

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return self.operate(node.op, self.evaluate(node.left), self.evaluate(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        return self.operate(node.op, self.evaluate(node.operand))

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._connect(isinstance(node.op, ast.Or), map(self.evaluate, node.values))

    def visit_Compare(self, node: ast.Compare) -> Any:
        def links() -> Iterator[Any]:
            left = self.evaluate(node.left)
            for op, right in zip(node.ops, map(self.evaluate, node.comparators), strict=True):
                yield self.operate(op, left, right)
                left = right

        return next(links()) if len(node.ops) == 1 else self._connect(False, links())

    def _connect(self, is_or: bool, values: Iterator[Any]) -> Any:
        """Only a constant cuts an `and` or an `or` short. Tensors are combined by element."""
        call, name = self.translation.call, "`or`" if is_or else "`and`"
        found = value = None
        for value in values:
            if isinstance(value, tensor):
                join = logical_or if is_or else logical_and
                found = value if found is None else call(join, [found, value], name=name)
            elif call(bool, [value], name=name) == is_or:
                return value
        return value if found is None else found

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Any:
        return "".join(map(self.evaluate, node.values))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        value = known(self.evaluate(node.value))
        if isinstance(value, tensor):
            note = "pass it to tl.device_print as an argument"
            raise error(f"an f-string is made at compile time, but got {describe(value)}", note)
        conversion = f"!{chr(node.conversion)}" if node.conversion > 0 else ""
        spec = self.evaluate(node.format_spec) if node.format_spec else ""
        return self.translation.call(f"{{{conversion}:{spec}}}".format, [value], name="an f-string")

    def visit_Call(self, node: ast.Call, is_statement: bool = False) -> Any:
        function, args = self.evaluate(node.func), self._all(node.args[:1])
        if function is static_assert and args and known(args[0]) is True:
            return None  # its message may speak of what exists only when it fails
        args += self._all(node.args[1:])
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs |= {keyword.arg: value} if keyword.arg else self._keywords_in(value)
        name = _name_of(node.func)
        if is_statement and (reason := getattr(function, "_must_use_result", None)) is not None:
            raise error(f"the result of {name} is not used", *filter(None, [reason]))
        return self.translation.call(function, args, kwargs, name)

    def _keywords_in(self, mapping: Any) -> dict[str, Any]:
        """Item by item, so that each is among the recorded reads."""
        call = self.translation.call
        given = call(dict, [mapping])
        return {name: call(operator.getitem, [given, name]) for name in call(tuple, [given])}


def _type_of(value: Any) -> Any:
    if isinstance(value, tuple):
        fields = getattr(cast(Any, value), "_fields", None)
        return constants.tuple_type(map(_type_of, items(value)), fields)
    return value.type if isinstance(value, tensor) else constants.constexpr_type(value)


def _attribute_notes(owner: Any, name: str) -> list[str]:
    if isinstance(owner, ModuleType) and name in ("libdevice", *libdevice.__all__):
        path = "libdevice" if name == "libdevice" else f"libdevice.{name}"
        return [f"there is tl.extra.{path}"]
    if isinstance(owner, tensor) and hasattr(owner.dtype, name):
        return [f"did you mean `.dtype.{name}`?"]
    if isinstance(owner, tensor) and name in _FOREIGN_CASTS:
        return [CONVERSION_NOTE]
    return suggest(name, dir(owner))


def _name_of(node: ast.expr) -> str:
    """A callee as the user wrote it, such as `tl.dot`, without any long expression before it."""
    if isinstance(node, ast.Attribute):
        inner = node.value
        return (
            f"{_name_of(inner) if isinstance(inner, ast.Name | ast.Attribute) else ''}.{node.attr}"
        )
    return node.id if isinstance(node, ast.Name) else "this call"


def _unpack(targets: Sequence[ast.expr], value: Any) -> tuple[Any, ...]:
    if not isinstance(value, tuple):
        raise error(f"only a tuple can be unpacked, but this is {describe(value)}")
    parts = cast(tuple[Any, ...], value)
    for start, target in enumerate(targets):
        if isinstance(target, ast.Starred) and len(parts) >= len(targets) - 1:
            end = start + len(parts) - len(targets) + 1
            parts = (*parts[:start], parts[start:end], *parts[end:])
    if len(parts) != len(targets):
        raise error(f"cannot unpack {len(parts)} values into {len(targets)} names")
    return parts


def _check_size(symbol: str, x: Any, y: Any = None) -> None:
    """Refuses a constant that would take all memory to compute."""
    size = 0
    if symbol == "*" and isinstance(x, int) and not isinstance(y, Number):
        x, y = y, x
    if isinstance(y, int) and isinstance(x, int):
        size = {"**": (x.bit_length() - 1) * y, "<<": y}.get(symbol, 0)
    elif symbol == "*" and isinstance(y, int) and isinstance(x, tuple | str):
        size = len(cast(Sequence[Any], x)) * y
    if size > limits.MAX_TILE_ELEMENTS:
        raise error(f"the result of this `{symbol}` is too large")
