"""Prints ops as upstream does."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IndexType, ModuleOp, UnitAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, Region, SSAValue
from xdsl.irdl import IRDLOperation

from .. import arith, input_only, scf, tt
from ..attributes import Foreign, ForeignAttr
from ..base import SEGMENT_SIZES
from ..properties import EnumProp, props_of
from ..scanner import quoted
from ..types import bits_of, is_integer, shape_of
from .attribute_printer import AttributePrinter, bare_or_quoted
from .syntax import FLAGS, KEYWORDS, WITH_CACHE_POLICY, WITH_IMPLIED_YIELD, Piece, Syntax, syntax_of


class Printer:
    """Collects `lines`, and in `owners` the op that each belongs to."""

    def __init__(self, debug_info: bool = False, generic: bool = False) -> None:
        self.lines: list[str] = []
        self.owners: list[Operation] = []
        self.show = AttributePrinter(aliases=True)
        self._debug_info, self._generic = debug_info, generic
        self._names: dict[SSAValue | Block, str] = {}
        self._taken: set[str] = set()
        self._counts = Counter[str]()

    # ---- Names ----

    def _fresh(self, hint: str | None, stem: str) -> str:
        """The hint if it is free, or else the next numbered name."""
        hint = hint if hint and hint.isascii() else None
        name, stem = hint, f"{hint}_" if hint else stem
        while name is None or name in self._taken:
            name = f"{stem}{self._counts[stem]}"
            self._counts[stem] += 1
        self._taken.add(name)
        return name

    def _name(self, value: SSAValue) -> str:
        if value not in self._names:
            if not isinstance(value, OpResult):
                self._names[value] = "%" + self._fresh(value.name_hint, "arg")
            elif len(results := value.op.results) == 1:
                self._names[value] = "%" + self._fresh(value.name_hint or _hint(value.op), "")
            elif len({result.name_hint for result in results} - {None}) == len(results):
                self._names |= {r: "%" + self._fresh(r.name_hint, "") for r in results}
            else:
                name = self._fresh(results[0].name_hint, "")
                self._names |= {result: f"%{name}#{result.index}" for result in results}
        return self._names[value]

    def _values(self, values: Iterable[SSAValue]) -> str:
        return ", ".join([self._name(value) for value in values])

    def _label(self, block: Block) -> str:
        if block not in self._names:
            region = block.parent
            for n, sibling in enumerate(region.blocks if region else [block]):
                self._names[sibling] = f"^bb{n}"
        return self._names[block]

    # ---- Ops and regions ----

    def op(self, op: Operation, indent: str = "") -> None:
        if isinstance(op, tt.FuncOp):
            self._taken, self._counts = set(), Counter[str]()
        results = self._values(op.results)
        if "#" in results:
            results = f"{results.partition('#')[0]}:{len(op.results)}"
        line = indent + (f"{results} = " if results else "")
        try:
            parts = None if self._generic else self._custom(op)
        except (AttributeError, LookupError, TypeError, ValueError):
            parts = None  # a broken op must still be printed, for whoever debugs it
        for part in parts or self._generic_form(op):
            if isinstance(part, str):
                line += part
            else:
                self._add(op, line + "{")
                self._region(op, *part, indent)
                line = indent + "}"
        self._add(op, line + self._location(op))

    def _add(self, op: Operation, line: str) -> None:
        self.lines.append(line)
        self.owners.append(op)

    def _region(self, op: Operation, region: Region, labelled: bool, indent: str) -> None:
        for block in region.blocks:
            if block is not region.first_block or (labelled and (block.args or block.is_empty)):
                arguments = ", ".join(self._argument(argument) for argument in block.args)
                self._add(op, f"{indent}{self._label(block)}{arguments and f'({arguments})'}:")
            for inner in block.ops:
                implied = not labelled and isinstance(op, WITH_IMPLIED_YIELD)
                empty = type(inner) is scf.YieldOp and not inner.operands and not inner.attributes
                if not (implied and empty and inner.next_op is None):
                    self.op(inner, indent + "  ")

    def _argument(self, argument: BlockArgument, attributes: str = "") -> str:
        typed = f"{self._name(argument)}: {self.show(argument.type)}"
        return typed + attributes + self._location(argument)

    def _location(self, item: Operation | BlockArgument) -> str:
        return f" loc({self.show.location(item.location)})" if self._debug_info else ""

    def _dictionary(self, entries: Mapping[str, Attribute], keyword: str = "") -> str:
        return f" {keyword}{self.show.dictionary(entries)}" if entries else ""

    # An op is text, and regions with whether their first block shows its arguments.
    _Parts = list[str | tuple[Region, bool]]

    def _generic_form(self, op: Operation) -> _Parts:
        parts: Printer._Parts = [f"{quoted(op.name)}({self._values(op.operands)})"]
        if op.successors:
            parts.append(f"[{', '.join(map(self._label, op.successors))}]")
        if op.properties:
            parts.append(f" <{self.show.dictionary(op.properties)}>")
        for n, region in enumerate(op.regions):
            parts += [", " if n else " (", (region, True)]
        signature = self.show.function(op.operand_types, op.result_types)
        return [*parts, ")" * bool(op.regions), self._dictionary(op.attributes), f" : {signature}"]

    def _custom(self, op: Operation) -> _Parts | None:
        attributes = self._dictionary(op.attributes) if op.regions else ""
        match op:
            case arith.ConstantOp():
                return [f"{op.name}{self._dictionary(op.attributes)} {self.show(op.value)}"]
            case ModuleOp():
                name = f" @{bare_or_quoted(op.sym_name.data)}" if op.sym_name else ""
                attributes = self._dictionary(op.attributes, "attributes ")
                return [f"module{name}{attributes} ", (op.body, False)]
            case tt.FuncOp():
                return self._function(op)
            case scf.ForOp():
                iv, lower, upper, step = map(self._name, [op.induction_var, *op.operands[:3]])
                text = f"scf.for {'unsigned ' * op.unsigned}{iv} = {lower} to {upper} step {step}"
                if op.inits:
                    text += f" iter_args({self._bound(op.iter_args, op.inits)})"
                    text += f" -> ({self.show.all(op.result_types)})"
                if not isinstance(op.induction_var.type, IndexType):
                    text += f"  : {self.show(op.induction_var.type)}"
                return [f"{text} ", (op.body, False), attributes]
            case scf.IfOp():
                types = f" -> ({self.show.all(op.result_types)})" if op.results else ""
                head = f"scf.if {self._name(op.condition)}{types} "
                otherwise = [" else ", (op.else_region, False)] if op.else_region.blocks else []
                return [head, (op.then_region, False), *otherwise, attributes]
            case scf.WhileOp():
                bound = f" ({self._bound(op.before.block.args, op.inits)})" if op.inits else ""
                head = (
                    f"scf.while{bound} : {self.show.function(op.operand_types, op.result_types)} "
                )
                attributes = self._dictionary(op.attributes, "attributes ")
                return [head, (op.before, False), " do ", (op.after, True), attributes]
            case input_only.SwitchOp():
                return [self._switch(op)]
            case scf.ExecuteRegionOp():
                types = f" -> {self.show.results(op.result_types)}" if op.results else ""
                head = f"{op.name}{types}{' no_inline' * op.no_inline} "
                return [head, (op.body, False), attributes]
            case scf.IndexSwitchOp():
                types = f" -> {self.show.all(op.result_types)}" if op.results else ""
                parts: Printer._Parts = [f"{op.name} {self._name(op.flag)}{attributes}{types}"]
                for case, body in zip(op.cases, op.bodies, strict=True):
                    parts += [f" case {case} ", (body, False)]
                return [*parts, " default ", (op.default, False)]
            case input_only.WarpSpecializeOp():
                return self._warp_specialize(op)
            case IRDLOperation() if syntax := syntax_of(type(op)):
                gap = "" if isinstance(op, scf.ConditionOp) else " "
                return [(op.name + gap + self._declared(op, syntax).lstrip()).rstrip()]
            case _:
                return None

    def _bound(self, arguments: Sequence[SSAValue], inits: Sequence[SSAValue]) -> str:
        pairs = zip(arguments, inits, strict=True)
        return ", ".join(f"{self._name(argument)} = {self._name(init)}" for argument, init in pairs)

    def _switch(self, op: input_only.SwitchOp) -> str:
        numbers = ["default", *(arith.signed(bits, bits_of(op.flag)) for bits in op.cases)]
        cases: list[str] = []
        for number, (block, values) in zip(numbers, op.jumps, strict=True):
            typed = f"({self._values(values)} : {self.show.all(v.type for v in values)})"
            cases.append(f"{number}: {self._label(block)}{typed * bool(values)}")
        flag = f"{self._name(op.flag)} : {self.show(op.flag.type)}"
        return f"{op.name} {flag}, [{', '.join(cases)}]{self._dictionary(op.attributes)}"

    def _warp_specialize(self, op: input_only.WarpSpecializeOp) -> _Parts:
        (holder,) = op.holder.block.ops
        captures = [*op.captures, *holder.operands]
        attributes = self._dictionary(op.attributes, "attributes ")
        head = f"{op.name}({self._values(captures)}){attributes} default "
        parts: Printer._Parts = [head, (op.default, False)]
        for n, (warps, body) in enumerate(zip(op.warps, holder.regions, strict=True)):
            arguments = ", ".join(map(self._argument, body.blocks[0].args))
            parts += [f" partition{n}({arguments}) num_warps({warps}) ", (body, False)]
        return [*parts, f" : {self.show.function([v.type for v in captures], op.result_types)}"]

    def _function(self, op: tt.FuncOp) -> _Parts:
        attributes, entry = dict(op.attributes), op.body.first_block
        hints = [self._dictionary(op.attributes_of(n)) for n in range(len(op.function_type.inputs))]
        if entry is None:
            inputs = [self.show(t) + h for t, h in zip(op.function_type.inputs, hints, strict=True)]
        else:
            inputs = [self._argument(a, hint) for a, hint in zip(entry.args, hints, strict=True)]
        text = f"tt.func {op.visibility} @{bare_or_quoted(op.symbol)}({', '.join(inputs)})"
        outputs = op.function_type.outputs.data
        if described := cast(ArrayAttr[DictionaryAttr] | None, attributes.pop("res_attrs", None)):
            pairs = zip(outputs, described, strict=True)
            text += f" -> ({', '.join(self.show(t) + self._dictionary(d.data) for t, d in pairs)})"
        elif outputs:
            text += f" -> {self.show.results(outputs)}"
        text += self._dictionary(attributes, "attributes ")
        return [text] if entry is None else [f"{text} ", (op.body, False)]

    # ---- An op's SYNTAX: $ a value, @ a type, ^ a successor, & flags, ` an optional group ----

    def _declared(self, op: Operation, syntax: Syntax) -> str:
        rest = op.attributes | op.properties
        if isinstance(op, WITH_CACHE_POLICY) and rest.keys() & {"cache", "evict"}:
            policy = f"<cache_modifier = {op.cache}, eviction_policy = {op.evict}>"
            rest = {key: value for key, value in rest.items() if key not in ("cache", "evict")}
            rest["cachePolicy"] = ForeignAttr(Foreign("#tt.cache_policy", (policy,)))
        if op.name in ("ttig.prefetch", "ttig.upcast_mxfp"):  # upstream has no defaults for these
            props = props_of(type(op)).values()
            rest |= {p.key: p.encode(p.default) for p in props if p.key not in op.properties}
        successors = iter(op.successors)
        texts: list[str | None] = []
        for piece in syntax.pieces:
            shown = piece.inner if piece.kind == "`" and _is_present(op, piece) else (piece,)
            for part in shown:
                if part.kind == "^":
                    texts.append(self._label(next(successors)))
                else:
                    texts.append(None if part.kind == "{}" else self._piece(op, syntax, part, rest))
        return "".join([self._dictionary(rest) if text is None else text for text in texts])

    def _piece(
        self, op: Operation, syntax: Syntax, piece: Piece, rest: dict[str, Attribute]
    ) -> str:
        """Takes what it prints out of `rest`."""
        match piece.kind:
            case "$" if piece.text == "operands":
                return self._values(op.operands)
            case "$" if piece.text in syntax.operands:
                rest.pop(SEGMENT_SIZES, None)
                return self._values(_field(op, piece.text))
            case "$":
                return self._property(op, piece.text, rest)
            case "@" if piece.text == "function":
                return self.show.function(op.operand_types, op.result_types)
            case "@":
                text = self.show.all([value.type for value in _field(op, piece.text)])
                return text.removeprefix(f"!{piece.stripped}") if piece.stripped else text
            case "&":
                flags = [(word, rest.pop(key)) for word, key in FLAGS.items() if key in rest]
                return "".join(
                    f" {word}" + ("" if isinstance(flag, UnitAttr) else self._bracketed(flag))
                    for word, flag in flags
                )
            case " ":
                return " "
            case _:
                return piece.text

    def _bracketed(self, flag: Attribute) -> str:
        text = self.show(flag)
        return text[text.index("<") :]

    def _property(self, op: Operation, name: str, rest: dict[str, Attribute]) -> str:
        if (prop := props_of(type(op)).get(name)) is None:
            return self.show(rest.pop(name))
        rest.pop(prop.key, None)
        value: Any = getattr(op, name)
        if prop.key in KEYWORDS:
            return {stored: word for word, stored in KEYWORDS[prop.key].items()}[value]
        if isinstance(prop, EnumProp) or isinstance(op, tt.BarrierOp):
            return value
        if isinstance(value, bool):
            return prop.key
        if isinstance(value, str):
            return quoted(value)
        return str(value) if isinstance(value, int) else ", ".join(map(str, value))


def _field(op: Operation, name: str) -> Sequence[SSAValue]:
    found: Any = getattr(op, name)
    if isinstance(found, SSAValue):
        return [cast(SSAValue, found)]
    return found or ()


def _is_present(op: Operation, group: Piece) -> bool:
    anchor = next(piece.text for piece in group.inner if piece.kind in ("$", "@"))
    if isinstance(op, arith.SelectOp):
        return bool(shape_of(op.condition))
    if prop := props_of(type(op)).get(anchor):
        return prop.key in op.properties
    return bool(_field(op, anchor))


def _hint(op: Operation) -> str | None:
    """MLIR's names for constants."""
    if not isinstance(op, arith.ConstantOp) or "value" not in op.properties:
        return None
    kind, bits = op.result.type, op.bits[0]
    if isinstance(kind, IndexType):
        return f"c{arith.signed(bits, 64)}"
    if not is_integer(kind) or shape_of(kind):
        return "cst"
    width = bits_of(kind)
    return ("false", "true")[bits] if width == 1 else f"c{arith.signed(bits, width)}_i{width}"
