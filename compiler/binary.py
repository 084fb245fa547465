"""Writes a module of the `spirv` dialect as a SPIR-V 1.4 binary."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ..core.errors import UnsupportedError
from ..dialects import module as settings
from ..dialects import spirv
from ..dialects.locations import spans_of
from ..dialects.spirv import Literals
from ..dialects.spirv_grammar import CAPABILITIES, INSTRUCTIONS, NEEDS, OPENCL, STRUCTURE, value_of
from ..dialects.types import bits_of, e4m3, e5m2, element_of, i8, i64, is_float, length_of

__all__ = ["write_binary"]

_MAGIC, _VERSION = 0x07230203, 0x00010400
_MAX_WORDS = 0xFFFF  # of one instruction
_FLOAT_HINT = 5  # VecTypeHint's code for f32
_ENCODINGS: dict[Attribute, list[str]] = {e4m3: ["Float8E4M3EXT"], e5m2: ["Float8E5M2EXT"]}
Words = list[int]


def write_binary(module: ModuleOp) -> bytes:
    return Writer(module).binary()


def string_words(text: str) -> Sequence[int]:
    data = text.encode(errors="replace").replace(b"\0", b"?")
    data += bytes(4 - len(data) % 4)
    return struct.unpack(f"<{len(data) // 4}I", data)


def _literals(op: Operation, key: str = "literals") -> Literals:
    found = op.properties.get(key)
    return () if found is None else cast(spirv.LiteralsAttr, found).data


class Writer:
    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self.functions = {op.symbol: op for op in module.ops if isinstance(op, spirv.FunctionOp)}
        self.capabilities = {"Addresses", "Kernel"}
        self.bound = 1
        self.ids: dict[object, int] = {}  # of values, blocks, and all that is declared once
        self.types: dict[int, int] = {}  # by identity, as hashing a type is slow
        self.interface: Words = []
        self.sets: Words = []
        self.strings: Words = []
        self.decorations: Words = []
        self.globals: Words = []
        self.imports: Words = []
        self.code: Words = []

    def binary(self) -> bytes:
        for function in self.functions.values():
            self.function(function)
        entry: Words = []
        self.put(entry, "MemoryModel", "Physical64", "OpenCL")
        kernels = {
            symbol: self.id_of(("function", symbol))
            for symbol, function in self.functions.items()
            if function.kernel
        }
        for symbol, kernel in kernels.items():
            self.put(entry, "EntryPoint", "Kernel", kernel, *string_words(symbol), *self.interface)
        for kernel in kernels.values():
            self.execution_modes(entry, kernel)
        words = [_MAGIC, _VERSION, 0, self.bound, 0]
        needed = sorted(CAPABILITIES[name] for name in self.capabilities)
        for number, _ in needed:
            self.put(words, "Capability", number)
        for extension in sorted({name for _, names in needed for name in names.split()}):
            self.put(words, "Extension", *string_words(extension))
        words += self.sets + entry + self.strings + self.decorations + self.globals
        words += self.imports + self.code
        return struct.pack(f"<{len(words)}I", *words)

    def execution_modes(self, words: Words, kernel: int) -> None:
        module = self.module
        target, lanes = settings.target_of(module), settings.lanes_of(module)
        modes: list[Literals] = [("LocalSize", settings.warps_of(module) * lanes, 1, 1)]
        if target.is_gpu:
            modes.append(("SubgroupSize", lanes))
        else:  # this keeps the driver from vectorizing across work-items
            modes.append(("VecTypeHint", target.register_bytes // 4 << 16 | _FLOAT_HINT))
        if settings.setting(module, settings.NO_FP_FUSION):
            modes.append(("ContractionOff",))
        for mode in modes:
            self.put(words, "ExecutionMode", kernel, *mode)
        if target.is_gpu and (registers := settings.setting(module, settings.REGISTERS)):
            threads = string_words(f"num-thread-per-eu {1024 // registers}")
            self.put(self.decorations, "Decorate", kernel, "UserSemantic", *threads)

    # ---- Words and ids ----

    def word(self, literal: int | str) -> int:
        if literal in NEEDS:
            self.capabilities.add(NEEDS[literal])
        return value_of(literal)

    def put(self, words: Words, name: str, *operands: int | str) -> None:
        if len(operands) >= _MAX_WORDS:
            raise UnsupportedError("a name or a text in the kernel is too long for SPIR-V")
        words.append(len(operands) + 1 << 16 | STRUCTURE[name])
        words += map(self.word, operands)

    def id_of(self, key: object) -> int:
        if (found := self.ids.get(key)) is None:
            found = self.ids[key] = self.bound
            self.bound += 1
        return found

    def declare(self, words: Words, name: str, *operands: int | str, typed: bool = False) -> int:
        """The id of an instruction that is written once. If `typed`, its type comes first."""
        key = (name, *operands)
        if key not in self.ids:
            self.put(words, name, *operands[:typed], self.id_of(key), *operands[typed:])
        return self.ids[key]

    # ---- Types, constants and variables ----

    def type(self, given: Attribute | None) -> int:
        if (found := self.types.get(id(given))) is None:
            name, *operands = self.type_words(given)
            found = self.types[id(given)] = self.declare(self.globals, f"Type{name}", *operands)
        return found

    def type_words(self, given: Attribute | None) -> Literals:
        if given is None:
            return ("Void",)
        if isinstance(given, spirv.PointerType):
            return "Pointer", given.storage.data, self.type(given.pointee)
        if isinstance(given, spirv.ArrayType):
            return "Array", self.type(given.element), self.constant(i32, [given.length.value.data])
        if (length := length_of(given)) > 1:
            self.capabilities.update(["Vector16"] if length > 4 else [])
            return "Vector", self.type(element_of(given)), length
        if (bits := bits_of(given)) == 1:
            return ("Bool",)
        kind = "Float" if is_float(given) else "Int"
        self.capabilities.update({f"{kind}{bits}"} & CAPABILITIES.keys())
        return kind, bits, *(_ENCODINGS.get(given, []) if is_float(given) else [0])

    def constant(self, given: Attribute, each: Sequence[int]) -> int:
        name, words = "Constant", list(each)
        if len(each) > 1 and not any(each):
            name, words = "ConstantNull", []
        elif len(each) > 1:
            name, words = "ConstantComposite", [self.constant(element_of(given), [n]) for n in each]
        elif bits_of(given) == 1:
            name, words = "ConstantTrue" if each[0] else "ConstantFalse", []
        elif bits_of(given) == 64:
            words = [each[0] & 0xFFFFFFFF, each[0] >> 32]
        return self.declare(self.globals, name, self.type(given), *words, typed=True)

    def global_variable(self, key: object, op: Operation, decoration: Literals, *rest: int) -> int:
        if key not in self.ids:
            pointer, variable = cast(spirv.PointerType, op.results[0].type), self.id_of(key)
            storage = pointer.storage.data
            self.put(self.globals, "Variable", self.type(pointer), variable, storage, *rest)
            self.put(self.decorations, "Decorate", variable, *decoration)
            self.interface.append(variable)
        return self.ids[key]

    def hoist(self, op: spirv.InstructionOp) -> int | None:
        """The id of an op that belongs outside functions."""
        match op.kind, _literals(op):
            case "Constant", each:
                return self.constant(op.results[0].type, cast(tuple[int, ...], each))
            case "Undef", _:
                return self.declare(
                    self.globals, "Undef", self.type(op.results[0].type), typed=True
                )
            case "BuiltIn", (name,):
                return self.global_variable(("BuiltIn", name), op, ("BuiltIn", name))
            case "Variable", ("Workgroup", alignment):
                return self.global_variable("local memory", op, ("Alignment", alignment))
            case "Text", (str(text),):
                array = self.type(cast(spirv.PointerType, op.results[0].type).pointee)
                data = [self.constant(i8, [byte]) for byte in text.encode() + b"\0"]
                value = self.declare(self.globals, "ConstantComposite", array, *data, typed=True)
                return self.global_variable(("Text", text), op, ("Constant",), value)
            case _:
                return None

    # ---- Functions ----

    def begin(
        self,
        words: Words,
        symbol: str,
        result: Attribute | None,
        parameters: Sequence[tuple[object, Attribute]],
    ) -> None:
        types = [self.type(given) for _, given in parameters]
        signature = self.declare(self.globals, "TypeFunction", self.type(result), *types)
        # The CPU driver is quickest if the functions of emulation stay functions.
        inlines = symbol not in self.functions or self.functions[symbol].kernel
        control, function = "None" if inlines else "DontInline", self.id_of(("function", symbol))
        self.put(words, "Function", self.type(result), function, control, signature)
        for (key, _), type_id in zip(parameters, types, strict=True):
            self.put(words, "FunctionParameter", type_id, self.id_of(key))

    def callee(self, op: Operation) -> int:
        symbol = str(_literals(op)[0])
        key = ("function", symbol)
        if symbol not in self.functions and key not in self.ids:
            parameters = [((symbol, n), value.type) for n, value in enumerate(op.operands)]
            self.begin(self.imports, symbol, next(iter(op.result_types), None), parameters)
            self.put(self.imports, "FunctionEnd")
            linkage = ("LinkageAttributes", *string_words(symbol), "Import")
            self.put(self.decorations, "Decorate", self.id_of(key), *linkage)
        return self.id_of(key)

    def function_pointer_type(self, result: Attribute | None) -> int:
        """Of the functions that are called by their address, which all take one i64."""
        signature = self.declare(self.globals, "TypeFunction", self.type(result), self.type(i64))
        return self.declare(self.globals, "TypePointer", "CodeSectionINTEL", signature)

    def function(self, function: spirv.FunctionOp) -> None:
        blocks = list(function.body.blocks)
        parameters = [(argument, argument.type) for argument in blocks[0].args]
        self.begin(self.code, function.symbol, function.result_type, parameters)
        entering: dict[Block, list[Operation]] = defaultdict(list)
        for block in blocks:
            end = cast(Operation, block.last_op)
            for target in end.successors:
                entering[target].append(end)
        # These stand in the first block, and a phi may name them before its own block does.
        first = cast(list[spirv.InstructionOp], list(blocks[0].ops))
        hoisted: set[Operation] = set()
        for op in first:
            if (found := self.hoist(op)) is not None:
                self.ids[op.results[0]] = found
                hoisted.add(op)
        for block in blocks:
            self.put(self.code, "Label", self.id_of(block))
            for argument in block.args if block is not blocks[0] else ():
                edges = [(end.operands[argument.index], end.parent) for end in entering[block]]
                sources = [self.id_of(item) for edge in edges for item in edge]
                self.put(self.code, "Phi", self.type(argument.type), self.id_of(argument), *sources)
            location = None
            for op in block.ops:
                if op not in hoisted:
                    if op.location is not location and not op.successors:
                        self.line(location := op.location)
                    self.instruction(cast(spirv.InstructionOp, op))
        self.put(self.code, "FunctionEnd")

    def line(self, location: Attribute) -> None:
        for span in spans_of(location)[:1]:
            if ("file", span.file) not in self.ids:
                self.put(
                    self.strings,
                    "String",
                    self.id_of(("file", span.file)),
                    *string_words(span.file),
                )
            self.put(self.code, "Line", self.ids["file", span.file], span.line, span.column)

    def instruction(self, op: spirv.InstructionOp) -> None:
        kind, literals, id_of = op.kind, _literals(op), self.id_of
        results = op.results
        head = [self.type(results[0].type), id_of(results[0])] if results else []
        operands = [*map(id_of, op.operands)]
        if "decoration" in op.properties:
            self.put(self.decorations, "Decorate", head[1], *_literals(op, "decoration"))
        if (known := INSTRUCTIONS.get(kind)) is None:
            self.special(op, head, operands)
            return
        if known.capability:
            self.capabilities.add(known.capability)
        if kind.startswith("Atomic"):
            self.atomic_needs(kind, results[0] if results else op.operands[1])
        if isinstance(op, spirv.TerminatorOp):
            operands = [] if kind == "Branch" else operands
            operands += map(id_of, op.successors)
        elif kind == "LoopMerge":  # it names its blocks by their positions
            blocks = cast(spirv.FunctionOp, op.parent_op()).body.blocks
            operands, literals = [id_of(blocks[int(n)]) for n in literals[:2]], literals[2:]
        rest = map(self.word, literals)
        for code in known.layout:
            if code == "*":
                head += operands
            elif code == "%":
                head.append(operands.pop(0))
            else:
                head.append(self.constant(i32, [next(rest)]) if code == "c" else next(rest))
        head += rest
        self.code.append(len(head) + 1 << 16 | known.opcode)
        self.code += head

    def special(self, op: spirv.InstructionOp, head: Words, operands: Words) -> None:
        if op.kind == "Variable":
            storage, alignment = _literals(op)
            self.put(self.code, "Variable", *head, storage)
            self.put(self.decorations, "Decorate", head[1], "Alignment", alignment)
            return
        head = head or [self.type(None), self.id_of(op)]
        if op.kind == "FunctionCall":
            self.put(self.code, "FunctionCall", *head, self.callee(op), *operands)
        elif op.kind == "FunctionAddress":
            pointed = self.function_pointer_type(None), self.callee(op)
            pointer = self.declare(
                self.globals, "ConstantFunctionPointerINTEL", *pointed, typed=True
            )
            self.code += [4 << 16 | INSTRUCTIONS["ConvertPtrToU"].opcode, *head, pointer]
        elif op.kind == "CallAddress":
            converted = self.function_pointer_type(i32), self.id_of((op, "pointer"))
            self.code += [4 << 16 | INSTRUCTIONS["ConvertUToPtr"].opcode, *converted, operands[0]]
            self.put(self.code, "FunctionPointerCallINTEL", *head, converted[1], operands[1])
        else:
            opencl = self.declare(self.sets, "ExtInstImport", *string_words("OpenCL.std"))
            number = OPENCL[op.kind.removeprefix("CL.")]
            self.put(self.code, "ExtInst", *head, opencl, number, *operands)

    def atomic_needs(self, kind: str, value: SSAValue) -> None:
        if kind == "AtomicFAddEXT":
            self.capabilities.add(f"AtomicFloat{bits_of(value)}AddEXT")
        elif bits_of(value) == 64:
            self.capabilities.add("Int64Atomics")
