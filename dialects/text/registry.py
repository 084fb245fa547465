"""The names that text may use: our ops and attributes, their older spellings, and foreign ops."""

from functools import cache
from typing import cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    var_operand_def,
    var_region_def,
    var_result_def,
)

from .. import get_all_dialects
from ..attributes import ATTRIBUTES, DialectAttribute
from ..base import OPS

_OLD_DIALECTS = {"triton_gpu": "ttg", "triton_intel_gpu": "ttig"}
_OLD_NAMES = {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    "gpu.barrier": "ttg.barrier",
    "ttg.local_barrier": "ttg.barrier",
    "cf.assert": "tt.assert",
    "ttg.upcast_mxfp": "ttig.upcast_mxfp",
    "ttig.descriptor_gather": "tt.descriptor_gather",
    "ttig.descriptor_scatter": "tt.descriptor_scatter",
    "ttg.shared": "ttg.swizzled_shared",
    **{
        f"tt.experimental_descriptor_{verb}": f"tt.descriptor_{verb}"
        for verb in ("load", "store", "gather", "scatter")
    },
}

FLOATS: dict[str, Attribute] = {
    name: value for name, value in vars(builtin).items() if isinstance(value, builtin.AnyFloat)
}


class ForeignOp(IRDLOperation):
    """An op of a dialect that we lack. It is no `Op`, so passes take it to have every effect."""

    arguments = var_operand_def()
    outputs = var_result_def()
    bodies = var_region_def()


@cache
def foreign_op(name: str) -> type[IRDLOperation]:
    return irdl_op_definition(
        cast(type[ForeignOp], type("ForeignOp", (ForeignOp,), {"name": name}))
    )


def current_dialect(name: str) -> str:
    """`name`, with the prefix that its dialect has today."""
    dialect, dot, rest = name.partition(".")
    return _OLD_DIALECTS.get(dialect, dialect) + dot + rest if dot else name


def current_name(name: str) -> str:
    name = current_dialect(name)
    return _OLD_NAMES.get(name, name)


def _load(name: str) -> None:
    """Has the dialect of this name define its classes. Any of ours does so for all but `spirv`."""
    dialects = get_all_dialects()
    dialects.get(name.partition(".")[0], dialects["tt"])()


def op_named(name: str) -> type[IRDLOperation] | None:
    if name not in OPS:
        _load(name)
    return builtin.ModuleOp if name == builtin.ModuleOp.name else OPS.get(name)


def attribute_named(name: str) -> type[DialectAttribute] | None:
    """`name` has its # or !."""
    if name[1:] not in ATTRIBUTES:
        _load(name[1:])
    kind = ATTRIBUTES.get(name[1:])
    fits = kind is not None and issubclass(kind, TypeAttribute) == (name[0] == "!")
    return cast(type[DialectAttribute], kind) if fits else None
