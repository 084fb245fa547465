"""The rules of `xe`."""

from xdsl.ir import SSAValue

from .. import tt, xe
from ..types import (
    bits_of,
    element_of,
    i1,
    i8,
    i32,
    i64,
    is_tensor,
    length_of,
    shape_of,
    vector,
)
from .rules import FLOAT, INTEGER, check, need, need_kind, need_type

_ATOMICS = (*tt.RMW_KINDS, "cas", "load", "store")
_DPAS_FORMATS = ("f16", "bf16", "tf32", "s8", "u8", "e4m3", "e5m2", "e2m1")


def _need_registers(value: SSAValue, role: str) -> None:
    need(not is_tensor(value), f"a scalar or a vector as its {role}", value)
    need_kind(value, role, INTEGER, FLOAT)


def _need_one_of(found: object, known: tuple[object, ...] | list[str], role: str) -> None:
    if found not in known:
        need(False, f"one of {', '.join(map(str, known))} as its {role}", found)


@check
def pick(op: xe.PickOp) -> None:
    need(op.sources and op.indices, "operands and indices")
    element = element_of(op.sources[0])
    for source in op.sources:
        _need_registers(source, "operand")
        need(element_of(source) == element, "one element type", element, source)
    total = sum(map(length_of, op.sources))
    need(0 <= min(op.indices) <= max(op.indices) < total, f"indices below {total}")
    need_type(op.result, vector(len(op.indices), element), "result")


@check
def repack(op: xe.RepackOp) -> None:
    _need_registers(op.source, "operand")
    _need_registers(op.result, "result")
    sizes = {length_of(value) * bits_of(value) for value in (op.source, op.result)}
    need(len(sizes) == 1, "as many bits on both sides", op.source, op.result)


@check
def extract(op: xe.ExtractOp) -> None:
    _need_registers(op.source, "operand")
    need_type(op.result, element_of(op.source), "result")


@check
def insert(op: xe.InsertOp) -> None:
    _need_registers(op.target, "operand")
    need_type(op.value, element_of(op.target), "value")
    need_type(op.result, op.target, "result")


@check
def unpack_fp4(op: xe.UnpackFp4Op) -> None:
    need(element_of(op.source) == i8, "i8", op.source)
    need_kind(op.result, "result", FLOAT)
    need_type(op.result, vector(2 * length_of(op.source), element_of(op.result)), "result")


@check
def across_lanes(op: xe.ShuffleOp | xe.WarpReduceOp) -> None:
    _need_registers(op.source, "operand")
    need_type(op.result, op.source, "result")
    if isinstance(op, xe.WarpReduceOp):
        _need_one_of(op.kind, sorted(xe.WarpReduceOp.KINDS), "kind")
        need_kind(op.source, "operand", FLOAT if op.kind.endswith("f") else INTEGER)
        need(op.cluster > 0 and op.cluster.bit_count() == 1, "a power of two as its cluster")


@check
def allocate(op: xe.AllocOp) -> None:
    _need_one_of(op.result.type, (xe.LOCAL, xe.PRIVATE), "result")
    need(op.size >= 0 and op.offset >= 0, "a size and an offset from 0", op.size, op.offset)


@check
def access(op: xe.AccessOp) -> None:
    _need_one_of(op.base.type, (i64, xe.LOCAL, xe.PRIVATE), "base")
    _need_one_of(op.offset.type, (i32, i64), "offset")
    if isinstance(op, xe.PrefetchOp):
        return
    data = op.results[0] if op.results else op.operands[2]
    _need_registers(data, "data")
    need(element_of(data) != i1, "data that is not i1")
    if isinstance(op, xe.PlainAccessOp):
        need(op.alignment > 0 and op.alignment.bit_count() == 1, "a power of two as its alignment")
        _need_one_of(op.cache, tt.CACHE_MODIFIERS, "cache")
    if isinstance(op, xe.LoadOp):
        need((op.mask is None) == (op.other is None), "a mask and another value together")
        need_type(op.other, op.result, "other value")


@check
def atomic(op: xe.AtomicOp) -> None:
    _need_one_of(op.kind, _ATOMICS, "kind")
    _need_one_of(op.sem, tt.SEMANTICS, "order")
    _need_one_of(op.scope, tt.SCOPES, "scope")
    need(not shape_of(op.value), "a scalar", op.value)
    need((op.expected is not None) == (op.kind == "cas"), "an expected value only for cas")
    need_type(op.expected, op.value, "expected value")
    need_type(op.result, op.value, "result")


@check
def block(op: xe.BlockOp) -> None:
    need(len(op.dimensions) == 4 and min(op.dimensions) > 0, "four positive sizes in its block")
    _need_one_of(op.block.element_bytes, (1, 2, 4, 8), "element size")
    for data in (*op.results, *op.operands[6:]):
        _need_registers(data, "data")
        need_kind(data, "data", INTEGER)
    if isinstance(op, xe.BlockLoadOp):
        _need_one_of(op.kind, ("plain", "transform", "transpose"), "kind")


@check
def dpas(op: xe.DpasOp) -> None:
    for operand, name in ((op.a, op.a_format), (op.b, op.b_format)):
        _need_one_of(name, _DPAS_FORMATS, "format")
        _need_registers(operand, "operand")
        need_kind(operand, f"{name} operand", FLOAT if name == "tf32" else INTEGER)
    _need_registers(op.c, "accumulator")
    _need_one_of(length_of(op.c), (1, 2, 4, 8), "number of rows")
    _need_one_of(len(op.scales), (0, 2), "number of scales")
    need_type(op.result, op.c, "result")


@check
def printing(op: xe.PrintOp) -> None:
    need(len(op.signed) >= len(op.values), "a sign for each value")
    for value in op.values:
        need(not shape_of(value), "scalars", value)
