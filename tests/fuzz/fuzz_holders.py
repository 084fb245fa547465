"""Random ways for a kernel to come by a number: objects and functions, nested in each other.

Each level may add a term of its own, so the number is the sum of all terms. The text names a term
as `$t1`, and each term has the statements that change it in a running process.
"""

from typing import NamedTuple

IMPORTS = """\
import abc, argparse, collections, dataclasses, enum, fractions, functools, importlib, os, sys
import types, typing
import numpy as np
import xdsl_xpu as triton
import xdsl_xpu.language as tl"""
DECORATORS = "", "", "@triton.constexpr_function", "@functools.partial"
#: Each gives the lines of a class called NAME, whose instances hold what they are given as `held`.
_INIT = "    def __init__(self, held):\n        self.held = held"
_CLASSES = {
    "plain": f"class NAME:\n{_INIT}",
    "slots": f"class NAME:\n    __slots__ = ('held',)\n{_INIT}",
    "inherited slots": (
        "class NAMEBase:\n    __slots__ = ('held',)\n"
        f"class NAME(NAMEBase):\n    __slots__ = ('other',)\n{_INIT}"
    ),
    "dict": f"class NAME(dict):\n{_INIT}",
    "abstract": f"class NAME(abc.ABC):\n{_INIT}",
    "all equal": (
        f"class NAME:\n{_INIT}\n    __eq__ = lambda self, other: True\n"
        "    __hash__ = lambda self: 0\n    __repr__ = lambda self: 'same'"
    ),
    "dataclass": "@dataclasses.dataclass\nclass NAME:\n    held: object",
    "frozen dataclass": "@dataclasses.dataclass(frozen=True)\nclass NAME:\n    held: object",
    "frozen tuple": "class NAME(typing.NamedTuple):\n    held: object",
    "frozen aggregate": f"@triton.aggregate\nclass NAME:\n    held: tl.constexpr\n{_INIT}",
}
#: The name of a member, its decorator, what it makes of a number, and how that is read back.
_MEMBERS = [
    *[("size", "", "{}", "{}.size()"), ("size", "property", "{}", "{}.size")] * 3,
    ("size", "property", "{}", "getattr({}, 'size')"),
    ("size", "", "dict(key={})", "dict(**{}.size())['key']"),
    ("__call__", "", "{}", "{}()"),
    ("__getitem__", "", "{}", "{}['any']"),
    ("__len__", "", "{}", "len({})"),
    ("__int__", "", "{}", "int({})"),
    ("__neg__", "", "{}", "(-{})"),
    ("__radd__", "", "{}", "(0 + {})"),
    ("__str__", "", "'x' * ({})", "len(f'{{}}')"),
    ("__iter__", "", "iter([0, {}])", "max(*{})"),
    ("__iter__", "", "iter([{}])", "[each for each in {}][0]"),
]


class Place(NamedTuple):
    """Where an object is to be found from outside: an expression in a module."""

    module: str
    path: str

    def then(self, template):
        return Place(self.module, template.format(self.path))


class Holder(NamedTuple):
    make: str  # an expression in the module of its place
    read: str  # of the number, with `{}` for the object


class Holders:
    def __init__(self, rng, modules):
        """A module imports those that follow it."""
        self.rng, self.modules = rng, modules
        self.definitions = {module: [] for module in modules}
        self.edits = {}  # for each term: modules, and statements to run there
        self.variables = {}  # of the environment, by term
        self._names = 0

    def name(self, stem):
        self._names += 1
        return f"{stem}{self._names}"

    def term(self):
        self.edits[name := self.name("t")] = []
        return f"${{{name}}}"

    def edit(self, place, statement):
        """It brings each term in its text up to date."""
        for term, edits in self.edits.items():
            if f"${{{term}}}" in statement:
                edits.append((place.module, statement))

    def define(self, place, *lines):
        self.definitions[place.module].append("\n".join(filter(None, lines)))

    def holder(self, place, depth, in_python=False):
        """`in_python` says that a Python function reads it, and not a kernel."""
        if depth <= 0:
            return self.rng.choice([self._number, self._number, self._array, self._variable])(place)
        makers = [self._container, self._instance, self._instance, self._method, self._method]
        makers += [self._closure, self._function, self._member, self._partial, self._inherited]
        makers += (
            [] if in_python else [self._kernel_function, self._kernel_closure, self._passed] * 2
        )
        return self.rng.choice(makers)(place, depth - 1, in_python)

    def settable(self, place, depth, in_python):
        """A holder in a place that can be assigned to."""
        held = self.holder(place, depth, in_python)
        self.edit(place, f"{place.path} = {held.make}")
        return held

    def global_read(self, place, depth, in_python):
        """Gives a line that must come first, if any, and an expression that reads a new global."""
        name = self.name("GLOBAL")
        home = self.rng.choice(self.modules[self.modules.index(place.module) :])
        held = self.settable(there := Place(home, name), depth, in_python)
        self.define(there, f"{name} = {held.make}")
        if in_python and self.rng.random() < 0.15:
            ways = [f"getattr(sys.modules[{home!r}], {name!r})", f"__import__({home!r}).{name}"]
            ways += [f"importlib.import_module({home!r}).{name}"]
            if home == place.module:
                ways += [f"globals()[{name!r}]", f"eval({name!r})"]
            else:
                ways += [f"getattr({home}, {name!r})", f"vars({home})[{name!r}]"]
            return "", reading(held, self.rng.choice(ways))
        if home == place.module:
            return "", reading(held, name)
        if in_python and self.rng.random() < 0.3:
            return f"    import {home} as late", reading(held, f"late.{name}")
        return "", reading(held, f"{home}.{name}")

    def _number(self, place):
        make, read = self.rng.choice(
            [
                *[("{}", "{}")] * 4,
                ("tl.constexpr({})", "int({})"),
                ("np.int64({})", "int({})"),
                ("('x' * {})", "len({})"),
                ("set(range({}))", "len({})"),
                ("bytearray({})", "len({})"),
                ("range({})", "len({})"),
                ("fractions.Fraction({})", "{}.numerator"),
                ("(None, tl.int8, tl.int16, tl.int32)[{}]", "{}.itemsize.bit_length()"),
            ]
        )
        return Holder(make.format(self.term()), read)

    def _array(self, place):
        self.edit(place, f"{place.path}[1] = {(term := self.term())}")
        return Holder(f"np.array([0, {term}])", "int({}[1])")

    def _variable(self, place):
        term, name = self.term(), self.name("setting")
        self.variables[term[2:-1]] = variable = f"FUZZ_{name.upper()}"
        self.edit(place, f"os.environ['{variable}'] = '{term}'")
        getter = self.rng.choice(["os.getenv({!r})", "os.environ[{!r}]", "os.environ.get({!r})"])
        body = f"    return int({getter.format(variable)})"
        self.define(place, self.rng.choice(DECORATORS), f"def {name}():", body)
        return Holder(name, "{}()")

    def _container(self, place, depth, in_python):
        make, step, is_settable = self.rng.choice(
            [
                ("(0, {})", "{}[1]", False),
                ("[{}]", "{}[0]", True),
                ("dict(key={})", "{}['key']", True),
                ("collections.OrderedDict(key={})", "{}['key']", True),
                ("collections.deque([{}])", "{}[0]", True),
                ("collections.UserDict(key={})", "{}['key']", True),
                ("collections.ChainMap(dict(key={}))", "{}['key']", True),
                ("types.MappingProxyType(dict(key={}))", "{}['key']", False),
                ("argparse.Namespace(held={})", "{}.held", True),
                ("types.SimpleNamespace(held={})", "{}.held", True),
                ("type('Made', (), dict(held=staticmethod({})))", "{}.held", True),
                ("given(types.ModuleType('made'), {})", "{}.held", True),
                ("given(lambda: None, {})", "{}.held", True),
            ]
        )
        held = (self.settable if is_settable else self.holder)(place.then(step), depth, in_python)
        return Holder(make.format(held.make), reading(held, step))

    def _class(self, place, depth, in_python):
        kind, text = self.rng.choice([*_CLASSES.items()])
        find = self.holder if "frozen" in kind else self.settable
        name = self.name("Class")
        return name, text.replace("NAME", name), find(place.then("{}.held"), depth, in_python)

    def _instance(self, place, depth, in_python):
        name, text, held = self._class(place, depth, in_python)
        self.define(place, text)
        return Holder(f"{name}({held.make})", reading(held, "{}.held"))

    def _code(self, place, owner, result, member):
        """A member of a class that gives a result: its lines, and how it is read."""
        name, wrapper, form, read = member
        result = form.format(result)
        if owner:
            self.edit(place, f"{owner}.{name} = {wrapper}(lambda self, *rest: {result})")
        lines = [f"    @{wrapper}"] * bool(wrapper)
        return [*lines, f"    def {name}(self, *rest):", f"        return {result}"], read

    def _method(self, place, depth, in_python):
        name, text, held = self._class(place, depth, in_python=True)
        result, term = reading(held, "self.held"), self.term()
        # A tuple is a value of the language, whose operators are the language's.
        member = self.rng.choice([m for m in _MEMBERS if "Tuple" not in text or m[0] == "size"])
        if self.rng.random() < 0.6:
            lines, read = self._code(place, name, f"{result} + {term}", member)
            self.define(place, text, *lines)
            return Holder(f"{name}({held.make})", read)
        lines, read = self._code(place, None, f"{result} + term", member)
        body = [f"    {line}" for line in (*text.splitlines(), *lines, f"return {name}")]
        self.define(place, f"def make{name}(term):", *body)
        return Holder(f"make{name}({term})({held.make})", read)

    def _inherited(self, place, depth, in_python):
        """An attribute of a base class, which an edit may hide with one that is nearer."""
        name = self.name("Class")
        held = self.holder(place.then("{}.held"), depth, in_python)
        self.edit(place, f"{place.path}.held = {held.make}")
        self.edit(
            place,
            f"vars({place.path}).clear(); type({place.path}).held = staticmethod({held.make})",
        )
        base = f"type('Base', (), dict(held=staticmethod({held.make})))"
        return Holder(f"type('{name}', ({base},), dict())()", reading(held, "{}.held"))

    def _passed(self, place, depth, in_python):
        """A kernel hands the object on: to a @jit function, or to a plain one beside a tensor."""
        name, is_jit = self.name("take"), self.rng.random() < 0.6
        held = self.holder(place.then("{}[1]"), depth, not is_jit)
        lines = ["@triton.jit"] * is_jit + [f"def {name}(held, beside=None):"]
        self.define(place, *lines, f"    return {reading(held, 'held')} + {self.term()}")
        beside = ", tl.program_id(0)" * self.rng.randint(0, 1)
        return Holder(f"({name}, {held.make})", f"{{}}[0]({{}}[1]{beside})")

    def _member(self, place, depth, in_python):
        first, result = self.global_read(place, depth, in_python=True)
        name, base = self.name("Choice"), self.rng.choice(["enum.Enum", "enum.IntEnum"])
        lines = [f"class {name}({base}):", "    ONE = 1", "    def size(self):"]
        lines += [first and f"    {first}", f"        return {result} + term", f"return {name}"]
        self.define(place, f"def make{name}(term):", *(f"    {line}" for line in lines if line))
        return Holder(f"make{name}({self.term()}).ONE", "{}.size()")

    def _closure(self, place, depth, in_python):
        name, is_default = self.name("make"), self.rng.random() < 0.4
        step = "{}.__defaults__[0]" if is_default else "{}.__closure__[0].cell_contents"
        held = (self.holder if is_default else self.settable)(place.then(step), depth, True)
        if is_default:
            self.edit(place, f"{place.path}.__defaults__ = ({held.make},)")
        inner = f"lambda {'held=held' * is_default}: {reading(held, 'held')} + {self.term()}"
        self.define(place, f"def {name}(held):", f"    return {inner}")
        return Holder(f"{name}({held.make})", "{}()")

    def _partial(self, place, depth, in_python):
        held = self.settable(place.then("{}.keywords['held']"), depth, in_python=True)
        name = self.name("unpack")
        self.define(place, f"def {name}(term, held):", f"    return {reading(held, 'held')} + term")
        return Holder(f"functools.partial({name}, {self.term()}, held={held.make})", "{}()")

    def _function(self, place, depth, in_python):
        first, result = self.global_read(place, depth, in_python=True)
        name, decorator = self.name("function"), self.rng.choice(DECORATORS)
        result += f" + {self.term()}"
        self.define(place, decorator, f"def {name}():", first, f"    return {result}")
        if not first and not decorator:
            self.edit(place, f"{name}.__code__ = (lambda: {result}).__code__")
        return Holder(name, "{}()")

    def new_source(self, place, name, text):
        update = f"{name}._unsafe_update_src({text!r})"
        self.edit(place, update)
        # Libraries that make kernels from text put the template's lines back, for messages.
        self.edit(place, f"lines = {name}.raw_src; {update}; {name}.raw_src = lines")

    def _kernel_function(self, place, depth, in_python):
        name, (_, result) = self.name("callee"), self.global_read(place, depth, in_python)
        text = f"def {name}():\n    return {result} + {self.term()}\n"
        self.define(place, "@triton.jit", text.rstrip())
        self.new_source(place, name, text)
        return Holder(name, "{}()")

    def _kernel_closure(self, place, depth, in_python):
        """Its source is read when it is made, which may be long after the import."""
        held = self.settable(place.then("{}.fn.__closure__[0].cell_contents"), depth, in_python)
        name, result = self.name("make"), f"{reading(held, 'held')} + {self.term()}"
        inner = ["    @triton.jit", "    def inner():", f"        return {result}"]
        self.define(place, f"def {name}(held):", *inner, "    return inner")
        return Holder(f"{name}({held.make})", "{}()")


def reading(holder, expression):
    return holder.read.replace("{}", expression)
