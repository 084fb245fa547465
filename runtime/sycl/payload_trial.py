"""A small kernel that calls each kind of IGC's payload builtins, for trying them on a driver."""

from typing import Any

from ... import language as tl
from ...compiler.compilation import Compilation
from ...compiler.metadata import Binary
from ...compiler.source import ASTSource
from ...core.conditions import LaunchFacts
from ...core.options import Options
from ...core.targets import find_target
from ...language.kernel import KernelFunction


def payloads(a: Any, c: Any, n: Any) -> None:
    rows, columns = tl.expand_dims(tl.arange(0, 16), 1), tl.expand_dims(tl.arange(0, 16), 0)
    total = tl.zeros((16, 16), tl.float32)
    for k in tl.range(0, n, 16):
        x, y = tl.load(a + rows * 64 + k + columns), tl.load(a + (k + rows) * 64 + columns)
        total += tl.dot(x, y) + tl.dot(x, tl.load(a + columns * 64 + k + rows))
    tl.store(c + rows * 16 + columns, total)


def trial_binary() -> Binary:
    source = ASTSource(KernelFunction(payloads), {"a": "*fp16", "c": "*fp32", "n": "i32"})
    whole = Compilation(source, find_target("pvc"), Options(num_warps=1))
    return whole.for_launch(LaunchFacts((1, 1, 1), (0, 0, 64))).binary
