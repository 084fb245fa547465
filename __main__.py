"""Runs an unchanged Triton program: `python -m xdsl_xpu script.py`, or `-m module`."""

import os
import runpy
import sys
from importlib.util import find_spec

from .compat.imports import FOR_CHILDREN, as_triton

USAGE = """\
usage: python -m xdsl_xpu (SCRIPT | -m MODULE) [ARGUMENT ...]

Runs a program in which `import triton` gives xdsl-xpu."""


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return 0
    as_module = arguments[:1] == ["-m"]
    sys.argv = arguments[as_module:]
    if not sys.argv or sys.argv[0].startswith("-"):
        print(USAGE, file=sys.stderr)
        return 2
    program = sys.argv[0]
    as_triton()
    if not (find_spec(program.partition(".")[0]) if as_module else os.path.exists(program)):
        print(f"error: there is no {'module' if as_module else 'file'} {program}", file=sys.stderr)
        return 2
    # Processes that the program starts import `triton` by themselves.
    inherited = filter(None, [FOR_CHILDREN, os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join(inherited)
    if as_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        if not sys.flags.safe_path:  # as `python script.py` has it
            sys.path[0] = os.path.dirname(os.path.realpath(program))
        runpy.run_path(os.path.abspath(program), run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main())
