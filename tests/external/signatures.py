"""Guesses a kernel's arguments from its source, for compiling it without its launcher."""

import ast
import re
from collections import defaultdict
from functools import cache

import xdsl_xpu.language as tl
from xdsl_xpu import JITFunction

ACCESSES = re.compile(r"load|store|atomic_\w+|make_block_ptr|make_tensor_descriptor")
FLAG = re.compile(r"(?i)^(is|has|use|do|need|apply|enable|store|save|even|return|output|with)s?_")
FLOAT = re.compile(r"(?i)eps|scale$|alpha|beta$|_m(in|ax)$|cap$|limit|threshold|temperature")


def names_in(node):
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def called(node):
    """The last name of what a call calls."""
    function = getattr(node, "func", None)
    return getattr(function, "attr", None) or getattr(function, "id", "")


class Uses:
    """Which of a function's variables are pointers, integers, dtypes or conditions."""

    def __init__(self, kernel):
        self.kernel, self.values = kernel, defaultdict(list)
        self.pointers, self.integers, self.integer_pointers = set(), set(), set()
        self.dtypes, self.conditions, self.compared = set(), set(), defaultdict(list)
        self.unrolling = set()
        nodes = [node for statement in kernel.tree.body for node in ast.walk(statement)]
        for node in nodes:
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value:
                self.assign(getattr(node, "target", None) or node.targets[0], node.value, node)
        for node in nodes:
            self.note(node)

    def assign(self, target, value, statement):
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for pair in zip(target.elts, value.elts, strict=False):
                self.assign(*pair, statement)
        elif isinstance(target, ast.Name):
            if isinstance(statement, ast.AugAssign):
                value = ast.BinOp(target, statement.op, value)
            self.values[target.id].append(value)

    def note(self, node):
        match node:
            case ast.Call(args=args, keywords=keywords):
                given = [*args, *(each.value for each in keywords)]
                callee = self.kernel.captured(getattr(node.func, "id", ""))
                if isinstance(callee, JITFunction):
                    named = {each.arg: each.value for each in keywords}
                    self.pass_on(callee, dict(zip(callee.arg_names, args, strict=False)) | named)
                elif ACCESSES.fullmatch(called(node)) and given:
                    self.pointers |= self.bases(given[0], set())
                    for each in given[1:] if called(node).startswith("make") else ():
                        self.need_integer(each)
                elif called(node) in ("range", "static_range", "arange", "cdiv"):
                    for each in args:
                        self.need_integer(each)
                    if called(node) == "static_range" and len(args) < 3:
                        self.unrolling |= self.behind(names_in(node))
                elif called(node) in ("to", "cast", "zeros", "full") and given:
                    self.dtypes.add(getattr(args[-1] if args else given[0], "id", None))
            case ast.keyword(arg="dtype" | "out_dtype", value=ast.Name(id=name)):
                self.dtypes.add(name)
            case ast.Attribute(attr="element_ty", value=ast.Attribute(value=pointer)):
                self.pointers |= self.bases(pointer, set())
            case ast.BinOp(op=ast.LShift() | ast.RShift() | ast.FloorDiv()):
                self.need_integer(node)
            case ast.Compare(left=ast.Name(id=name), comparators=[ast.Constant(value=value)]):
                self.compared[name].append(value)
            case ast.If(test=test) | ast.IfExp(test=test) | ast.UnaryOp(ast.Not(), test):
                self.conditions.add(getattr(test, "id", None))
            case ast.BoolOp(values=values):
                self.conditions |= {getattr(each, "id", None) for each in values}

    def pass_on(self, callee, arguments):
        inner = uses_of(callee)
        for name, value in arguments.items() if inner else ():
            if name in inner.pointers:
                bases = self.bases(value, set())
                self.pointers |= bases
                self.integer_pointers |= bases if name in inner.integer_pointers else set()
            elif name in inner.integers:
                self.need_integer(value)
            if isinstance(value, ast.Name):
                self.compared[value.id] += inner.compared[name]
                self.unrolling |= {value.id} if name in inner.unrolling else set()
                self.dtypes |= {value.id} if name in inner.dtypes else set()
                self.conditions |= {value.id} if name in inner.conditions else set()

    def bases(self, node, seen):
        """The parameters that an address starts from. What is added to them must be integers."""
        match node:
            case ast.Name(id=name) if name not in seen:
                found = {name} & {*self.kernel.arg_names}
                return found.union(*(self.bases(each, seen | {name}) for each in self.values[name]))
            case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                if (found := self.bases(left, seen)) or names_in(left) & seen:
                    self.need_integer(right)
                    return found
                return self.bases(right, seen)
            case ast.IfExp(_, one, other) | ast.Call(ast.Attribute(attr="where"), [_, one, other]):
                return self.bases(one, seen) | self.bases(other, seen)
            case ast.Subscript(inner) | ast.Call(ast.Attribute(attr="multiple_of"), [inner, *_]):
                return self.bases(inner, seen)
            case ast.Call(ast.Attribute(attr="make_block_ptr"), args, keywords):
                return self.bases(args[0] if args else keywords[0].value, seen)
        return set()

    def need_integer(self, node):
        if isinstance(node, ast.Name) and node.id not in self.integers:
            self.integers.add(node.id)
            for value in self.values[node.id]:
                self.need_integer(value)
        elif called(node) == "load" and node.args:
            self.integer_pointers |= self.bases(node.args[0], set())
        elif not isinstance(node, ast.Compare):
            for child in ast.iter_child_nodes(node):
                self.need_integer(child)

    def behind(self, names):
        """These variables, and all that they are computed from."""
        more = {each for name in names for value in self.values[name] for each in names_in(value)}
        return names if more <= names else self.behind(names | more)


@cache
def _uses_of(kernel):
    return Uses(kernel)


def uses_of(kernel, _open=set()):  # noqa: B006
    """None inside a recursion."""
    if kernel in _open:
        return None
    _open.add(kernel)
    try:
        return _uses_of(kernel)
    finally:
        _open.remove(kernel)


def candidates(kernel, param, tuned):
    """Types for a parameter, or values for a constant one, the likeliest first."""
    uses, name = uses_of(kernel), param.name
    if not param.is_constexpr:
        if param.annotation_type:
            return [param.annotation_type]
        narrow = ["*fp16"] * ("tl.dot(" in kernel.src)
        if name.endswith("desc"):
            return [*(f"tensordesc<fp16[{block}]>" for block in ("32,32", "1,32,32")), "*fp32"]
        narrow = ["*u8"] if "tl.dot_scaled(" in kernel.src else narrow
        if name in uses.integer_pointers:
            return ["*i32", *narrow, "*fp32", "*u8", "*i64", "i32"]
        if name in uses.pointers or re.search("(?i)ptr$", name):
            return [*narrow, "*fp32", "*i32", "*i64", "*u8", "*bf16", "*fp8e4nv", "i32"]
        is_float = FLOAT.search(name) and name not in uses.integers
        return ["fp32", "i32", "*fp32"] if is_float else ["i32", "i64", "fp32", "*fp32", "*i32"]
    known = [tuned[name]] if name in tuned else [param.default] if param.has_default else []
    if name in uses.dtypes or (name.lower().endswith("dtype") and not uses.compared[name]):
        return [*known, tl.float32, tl.float16, tl.int32, 0]
    if "precision" in name.lower():
        return [*known, "ieee", True]
    if re.search(r"(?i)(^|_)(tma|ptx|asm)(_|$)", name):  # for NVIDIA's GPUs
        return [False, True]
    if name not in uses.integers and (name in uses.conditions or FLAG.search(name)):
        return [*known, True, False]
    if FLOAT.search(name) and name not in uses.integers:
        return [*known, 0.5, 16]
    named = [value for value in uses.compared[name] if value is not None]
    sizes = [32, 16, 64, 128, 2, 1, 4, 256, 512]
    small = re.search(r"(?i)num_|split|top_?k|rank|stages|ndim|_per_|kernel_|width", name)
    sizes = [2, *sizes] if small or name in uses.unrolling else sizes
    return [*known, *sizes, *named] if name in uses.integers else [*known, *named, *sizes]
