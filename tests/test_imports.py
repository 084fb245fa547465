"""No modules import each other in a circle, not even inside functions."""

import ast
import tomllib
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
MODULES = {
    f"{package}.{path.stem}".removesuffix(".__init__"): (package, path)
    for package in PACKAGES
    for path in ROOT.joinpath(*package.split(".")[1:]).glob("*.py")
}


def imports_in(node, package):
    if isinstance(node, ast.ImportFrom) and node.level:
        home = resolve_name("." * node.level + (node.module or ""), package)
        names = (f"{home}.{alias.name}" for alias in node.names)
        yield from (name if name in MODULES else home for name in names)
    for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if for_types else ast.iter_child_nodes(node):
        yield from imports_in(child, package)


def test_there_is_no_cycle():
    graph = {
        name: set(imports_in(ast.parse(path.read_bytes()), package))
        for name, (package, path) in MODULES.items()
    }
    assert "xdsl_xpu.dialects.text.parser" in graph["xdsl_xpu.dialects.text"]
    TopologicalSorter(graph).prepare()
