"""Random edits between launches. After each, a kernel gives what a cold process and cache would.

That is the sum of the terms as they then are, which is known without running anything. The
processes of one history share a folder and the disk cache.
"""

import linecache
import os
import random
import subprocess
import sys
from dataclasses import dataclass
from string import Template
from unittest import mock

import xdsl_xpu
from fuzz_holders import IMPORTS, Holders, Place, reading

#: Names for the user's modules. Python has modules of the last three, which nothing here imports.
HELPERS = "settings_of_user", "tables_of_user", "sched", "wave", "tabnanny"
MAIN = "kernels_of_user"
GIVEN = "def given(owner, held):\n    owner.held = held\n    return owner"
PROLOGUE = f"""\
import pathlib, sys
import numpy as np
import xdsl_xpu

def within(module, statement):
    exec(statement, vars(sys.modules[module]))

def write(files):
    for name, text in files.items():
        pathlib.Path(__file__).with_name(f"{{name}}.py").write_text(text)

def expect(number):
    {MAIN}.launch(out := np.zeros(1, np.int32))
    assert out[0] == number, f"wrong numbers: {{out[0]}}, not {{number}}"
"""
#: Once a file is edited under a running process, that may refuse a kernel of the file.
EPILOGUE = """\
try:
    steps()
except xdsl_xpu.CompilationError as error:
    if not any(f"{name}.py has changed" in str(error) for name in edited):
        raise
"""


@dataclass
class History:
    scripts: list[str]  # one for each process
    modules: list[str]
    in_new_processes: bool

    def check(self, folder):
        """On the current device."""
        for number, script in enumerate(self.scripts):
            (path := folder / f"process{number}.py").write_text(script)
            if self.in_new_processes:
                environment = os.environ | {"XPU_DEVICE": xdsl_xpu.get_device().name}
                command = [sys.executable, "-B", path]
                done = subprocess.run(command, env=environment, capture_output=True, text=True)
                assert done.returncode == 0, done.stderr
            else:
                self._run_as_if_new(path)

    def _run_as_if_new(self, path):
        """Which costs a tenth. All that a process has of a kernel hangs on the user's modules."""
        with (
            mock.patch.dict(os.environ),
            mock.patch.object(sys, "path", [str(path.parent), *sys.path]),
            mock.patch.object(sys, "dont_write_bytecode", True),
        ):
            linecache.clearcache()
            try:
                exec(compile(path.read_text(), str(path), "exec"), {"__file__": str(path)})
            finally:
                for name in self.modules:
                    sys.modules.pop(name, None)
                sys.path_importer_cache.pop(str(path.parent), None)


def _kernel(made, depth):
    """Defines `kernel` and `launch`, with one of the ways in which a kernel is given an object."""
    place, way = Place(MAIN, "ROOT"), made.rng.choice(["global", "argument", "default", "closure"])
    parameter = argument = ""
    if way == "global":
        _, result = made.global_read(place, depth, in_python=False)
    else:
        if way == "closure":
            place = Place(MAIN, "kernel.fn.__closure__[0].cell_contents")
        held = (made.holder if way == "default" else made.settable)(place, depth, False)
        made.define(place, f"ROOT = {held.make}")
        result = reading(held, "held")
        parameter = {"argument": ", held: tl.constexpr", "default": ", held: tl.constexpr = ROOT"}
        parameter, argument = parameter.get(way, ""), ", ROOT" * (way == "argument")
    if made.rng.random() < 0.3:  # more often, new text would hide what else goes stale
        result += f" + {made.term()}"
    text = f"def kernel(out{parameter}):\n    tl.store(out, {result})\n"
    if way == "closure":
        body = [f"    {line}" for line in ("@triton.jit", *text.splitlines(), "return kernel")]
        made.define(place, "def make_kernel(held):", *body, "kernel = make_kernel(ROOT)")
        made.edit(place, f"kernel = make_kernel({held.make})")
    else:
        made.define(place, "@triton.jit", text.rstrip())
        made.new_source(place, "kernel", text)
    made.define(place, "def launch(out):", f"    kernel[1,](out{argument})")


def _files(made, terms, shuffled=False):
    files = {}
    for n, module in enumerate(made.modules):
        imports = [f"import {other}" for other in made.modules[n + 1 :]]
        parts = [GIVEN, *made.definitions[module]]
        if shuffled:  # as an editor leaves it, with other text at a function's old line
            parts = made.rng.sample(parts, len(parts)) + made.rng.choices(parts, k=2)
        files[module] = Template("\n".join([IMPORTS, *imports, *parts, ""])).substitute(terms)
    return files


def _process(made, saved):
    """Its edits in memory end with it."""
    rng, terms = made.rng, dict(saved)
    files = _files(made, terms)
    variables = {variable: str(terms[term]) for term, variable in made.variables.items()}
    lines = [f"write({files!r})", f"import os; os.environ.update({variables})", f"import {MAIN}"]
    steps = []
    for last in [False] * rng.randint(0, 3) + [True]:
        if last or rng.random() < 0.8:
            steps.append(f"expect({sum(terms.values())})")
        if last:
            break
        if rng.random() < 0.15:
            steps.append(f"{MAIN}.kernel.cache_key")
        if rng.random() < 0.15:
            others = _files(made, {term: rng.randint(1, 3) for term in terms}, rng.random() < 0.5)
            steps.append(f"write({others!r}); edited += {made.modules}")
        term = rng.choice([term for term in terms if made.edits[term]] or [None])
        if term:
            terms[term] = _another(rng, terms[term])
            module, statement = rng.choice(made.edits[term])
            steps.append(f"within({module!r}, {Template(statement).substitute(terms)!r})")
    body = [f"    {step}" for step in ("global edited", *steps)]
    return "\n".join([PROLOGUE, *lines, "edited = []", "def steps():", *body, EPILOGUE])


def _another(rng, value):
    """Of so few that a history comes back to what the caches have."""
    return rng.choice([other for other in (1, 2, 3) if other != value])


def generate(seed, in_new_processes=False):
    rng = random.Random(seed)
    made = Holders(rng, [MAIN, *rng.sample(HELPERS, 2)])
    _kernel(made, rng.randint(0, 4))
    saved, scripts = {term: rng.randint(1, 3) for term in made.edits}, []
    for _ in range(rng.randint(2, 3)):
        scripts.append(_process(made, saved))
        if rng.random() < 0.7:
            term = rng.choice([*saved])
            saved[term] = _another(rng, saved[term])
    return History(scripts, made.modules, in_new_processes)
