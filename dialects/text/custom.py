"""Reads the ops whose syntax `SYNTAX` cannot describe."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    FileLineColLoc,
    FunctionType,
    IndexType,
    IntAttr,
    IntegerAttr,
    LocationAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
    VectorType,
)
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.irdl import IRDLOperation

from .. import arith, input_only, scf, tt
from ..base import SEGMENT_SIZES
from ..types import i32, i64
from .regions import VALUE, Argument, Operand, RegionReader


@dataclass
class Draft:
    """What has been read of an op."""

    kind: type[IRDLOperation]
    operands: list[Operand] = field(default_factory=list[Operand])
    results: list[Attribute] = field(default_factory=list[Attribute])
    attributes: dict[str, Attribute] = field(default_factory=dict[str, Attribute])
    regions: list[Region] = field(default_factory=list[Region])
    successors: list[Block] = field(default_factory=list[Block])
    groups: dict[str, list[Operand]] = field(default_factory=dict[str, list[Operand]])
    types: dict[str, Attribute] = field(default_factory=dict[str, Attribute])


class CustomReader(RegionReader):
    """`positions` tells afterwards where in the text each op's name stands."""

    def __init__(self, text: str, file: str, first_line: int) -> None:
        super().__init__(text, file, first_line)
        self.positions: dict[Operation, int] = {}
        self._file = StringAttr(file)

    def _here(self, position: int) -> LocationAttr:
        return FileLineColLoc(self._file, *map(IntAttr, self.line_and_column(position)))

    def _state_types(
        self, operands: Sequence[Operand], types: Sequence[Attribute], at: int
    ) -> None:
        if len(operands) != len(types):
            self.fail(f"there are {len(operands)} operands, but {len(types)} types", at)
        for operand, kind in zip(operands, types, strict=True):
            operand.type = kind

    def _signature(self, draft: Draft) -> None:
        start = self.position
        inputs, draft.results = self.function_type()
        self._state_types(draft.operands, inputs, start)

    def _keyed_attributes(self, draft: Draft) -> None:
        if self.accept("attributes"):
            draft.attributes |= self.dictionary()

    def _constant(self, draft: Draft) -> None:
        draft.attributes = self.dictionary()
        start, value = self.position, self.attribute()
        if isinstance(value, arith.LiteralAttr):
            draft.results = [value.data.type]
        elif isinstance(value, IntegerAttr):
            draft.results = [cast(IntegerAttr, value).type]
        else:
            self.fail("a constant must be a number or dense<...>", start)
        draft.attributes["value"] = value

    def _module(self, draft: Draft) -> None:
        if self.at("@"):
            draft.attributes["sym_name"] = StringAttr(self.symbol())
        self._keyed_attributes(draft)
        draft.regions = [self._region([])]

    def _function(self, draft: Draft) -> None:
        arguments: list[Argument] = []

        def described() -> tuple[Attribute, dict[str, Attribute]]:
            return self.type(), self.dictionary()

        def parameter() -> tuple[Attribute, dict[str, Attribute]]:
            start, name = self.position, self.match(VALUE)
            if name:
                self.expect(":")
            found, location = described(), self.optional_location()
            if name:
                arguments.append(Argument(name[0], start, found[0], location))
            return found

        if word := next(filter(self.accept, ("public", "private", "nested")), None):
            draft.attributes["sym_visibility"] = StringAttr(word)
        draft.attributes["sym_name"] = StringAttr(self.symbol())
        inputs = self.enclosed("()", parameter)
        outputs: list[tuple[Attribute, dict[str, Attribute]]] = []
        if self.accept("->"):
            outputs = self.enclosed("()", described) if self.at("(") else [(self.type(), {})]
        for key, items in (("arg_attrs", inputs), ("res_attrs", outputs)):
            if any(hints for _, hints in items):
                draft.attributes[key] = ArrayAttr([DictionaryAttr(hints) for _, hints in items])
        signature = FunctionType.from_lists([t for t, _ in inputs], [t for t, _ in outputs])
        draft.attributes["function_type"] = signature
        self._keyed_attributes(draft)
        draft.regions = [self._region(arguments) if self.at("{") else Region()]
        self._check_defined()

    def _bindings(self, draft: Draft) -> list[Argument]:
        """`(%a = %x, ...)`. The arguments are given without their types."""

        def binding() -> Argument:
            argument = self._argument(i32)
            self.expect("=")
            draft.operands.append(self._operand())
            return argument

        return self.enclosed("()", binding)

    def _for(self, draft: Draft) -> None:
        if self.accept("unsigned"):
            draft.attributes["unsignedCmp"] = UnitAttr()
        arguments = [self._argument(i32)]
        for word in ("=", "to", "step"):
            self.expect(word)
            draft.operands.append(self._operand())
        start = self.position
        if self.accept("iter_args"):
            arguments += self._bindings(draft)
            self.expect("->")
            draft.results = self.result_types()
        iv = self.type() if self.accept(":") else IndexType()
        self._state_types(draft.operands[3:], draft.results, start)
        self._state_types(draft.operands[:3], [iv] * 3, start)
        typed = zip(arguments, [iv, *draft.results], strict=True)
        draft.regions = [self._region([argument._replace(type=t) for argument, t in typed])]
        draft.attributes |= self.dictionary()

    def _if(self, draft: Draft) -> None:
        draft.operands = [self._operand()]
        self._optional_results(draft)
        draft.regions = [self._region([]), self._region([]) if self.accept("else") else Region()]
        draft.attributes = self.dictionary()

    def _while(self, draft: Draft) -> None:
        arguments = self._bindings(draft) if self.at("(") else []
        self.expect(":")
        self._signature(draft)
        typed = zip(arguments, draft.operands, strict=True)
        before = self._region([argument._replace(type=init.type) for argument, init in typed])
        self.expect("do")
        draft.regions = [before, self._region()]
        self._keyed_attributes(draft)

    def _switch(self, draft: Draft) -> None:
        flag = self._operand()
        self.expect(":")
        flag.type = kind = self.type()
        numbers: list[int] = []
        groups: list[list[Operand]] = []

        def case() -> None:
            if groups:
                numbers.append(self._bits(self._number(), kind))
            else:
                self.expect("default")
            self.expect(":")
            draft.successors.append(self._successor())
            groups.append([])
            if self.accept("("):
                start, groups[-1] = self.position, self.separated(self._operand)
                self.expect(":")
                self._state_types(groups[-1], self.separated(self.type), start)
                self.expect(")")

        self.expect(",")
        self.expect("[")
        self.separated(case)
        self.expect("]")
        default, *counts = map(len, groups)
        draft.operands = [flag, *(operand for group in groups for operand in group)]
        draft.attributes = self.dictionary() | {
            SEGMENT_SIZES: DenseArrayBase.from_list(i32, [1, default, sum(counts)]),
            "case_operand_segments": DenseArrayBase.from_list(i32, counts),
        }
        if numbers:
            listed = arith.Literal(tuple(numbers), VectorType(kind, [len(numbers)]))
            draft.attributes["case_values"] = arith.LiteralAttr(listed)

    def _optional_results(self, draft: Draft) -> None:
        if self.accept("->"):
            draft.results = self.result_types() if self.at("(") else self.separated(self.type)

    def _execute_region(self, draft: Draft) -> None:
        self._optional_results(draft)
        if self.accept("no_inline"):
            draft.attributes["no_inline"] = UnitAttr()
        draft.regions = [self._region([])]
        draft.attributes |= self.dictionary()

    def _index_switch(self, draft: Draft) -> None:
        draft.operands, draft.attributes = [self._operand()], self.dictionary()
        self._optional_results(draft)
        cases: list[int] = []
        while self.accept("case"):
            cases.append(arith.signed(self._bits(self._number(), i64), 64))
            draft.regions.append(self._region([]))
        self.expect("default")
        draft.regions.insert(0, self._region([]))
        draft.attributes["cases"] = DenseArrayBase.from_list(i64, cases)

    def _warp_specialize(self, draft: Draft) -> None:
        start, draft.operands = self.position, self.enclosed("()", self._operand)
        self._keyed_attributes(draft)
        self.expect("default")
        default, partitions, warps = self._region([]), list[Region](), list[int]()
        while self.accept(f"partition{len(partitions)}"):
            arguments = self.enclosed("()", self._argument)
            self.expect("num_warps")
            self.expect("(")
            warps.append(arith.signed(self._bits(self._number(), i32), 32))
            self.expect(")")
            with self.nested():
                partitions.append(self._region(arguments))
        self.expect(":")
        self._signature(draft)
        captures, draft.operands = [*map(self._value_of, draft.operands)], []
        holder = input_only.PartitionsOp.create(operands=captures, regions=partitions)
        holder.location, self.positions[holder] = self._here(start), start
        draft.regions = [default, Region(Block([holder]))]
        draft.attributes["partitionNumWarps"] = DenseArrayBase.from_list(i32, warps)

    def _mask(self, draft: Draft) -> None:
        draft.operands, draft.regions = [self._operand()], [self._region([])]
        draft.attributes = self.dictionary()
        draft.results = self.separated(self.type) if self.accept(":") else []

    _CUSTOM: Any = {  # noqa: RUF012
        arith.ConstantOp: _constant,
        ModuleOp: _module,
        tt.FuncOp: _function,
        scf.ForOp: _for,
        scf.IfOp: _if,
        scf.WhileOp: _while,
        input_only.SwitchOp: _switch,
        scf.ExecuteRegionOp: _execute_region,
        scf.IndexSwitchOp: _index_switch,
        input_only.WarpSpecializeOp: _warp_specialize,
        input_only.MaskOp: _mask,
    }
