"""The names that text may use: our ops and attributes, older spellings, and foreign attributes."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, BuiltinAttribute, Data, Operation, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    var_operand_def,
    var_region_def,
    var_result_def,
)

from .. import encodings
from ..base import Op, Spelled

if TYPE_CHECKING:
    from xdsl.printer import Printer

T = TypeVar("T")

_DIALECTS = ("arith", "cf", "plan", "rare", "rare_control", "scf", "tt", "ttg", "ttig", "xe")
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


class Record(NamedTuple):
    """How an encoding is written: upstream's key for each field of our record, in order."""

    attribute: type[encodings.Encoding[Any]]
    fields: type
    keys: str


RECORDS = {
    record.attribute.name: record
    for record in [
        Record(
            encodings.BlockedAttr,
            encodings.Blocked,
            "sizePerThread threadsPerWarp warpsPerCTA order",
        ),
        Record(encodings.SliceAttr, encodings.Slice, "dim parent"),
        Record(
            encodings.DpasAttr,
            encodings.Dpas,
            "repeatCount systolicDepth executionSize opsPerChan threadsPerWarp warpsPerCTA "
            "repCluster",
        ),
        Record(encodings.DotOperandAttr, encodings.DotOperand, "opIdx parent kWidth"),
        Record(encodings.LinearAttr, encodings.Linear, "register lane warp"),
        Record(encodings.SwizzledAttr, encodings.Swizzled, "vec perPhase maxPhase order"),
    ]
}


class Foreign(NamedTuple):
    """Something that we keep but give no meaning: its name, then its text and the aliases in it."""

    name: str  # with its # or !
    parts: tuple[str | Attribute, ...] = ()


class _AsWritten(Spelled, BuiltinAttribute):
    """Messages show it as its file did, without our name for it."""

    def print_builtin(self, printer: "Printer") -> None:
        from .spelling import Speller

        printer.print_string(Speller()(self))


@irdl_attr_definition
class ForeignAttr(_AsWritten, Data[Foreign]):
    name = "xe.foreign"


@irdl_attr_definition
class ForeignType(_AsWritten, Data[Foreign], TypeAttribute):
    name = "xe.foreign_type"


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


def _named_subclasses(base: type[T]) -> dict[str, type[T]]:
    found: dict[str, type[T]] = {}
    for kind in base.__subclasses__():
        if isinstance(name := vars(kind).get("name"), str):
            found[name] = kind
        found |= _named_subclasses(kind)
    return found


@cache
def _load(with_spirv: bool) -> None:
    for dialect in _DIALECTS:
        import_module(f"...{dialect}", __name__)
    if with_spirv:
        from .. import spirv

        spirv.dialect()


_ops: dict[str, type[Operation]] = {"builtin.module": builtin.ModuleOp}


def known_ops(wanted: str) -> dict[str, type[Operation]]:
    """Every op that derives from `Op`, a plug-in's too. It looks again if `wanted` is missing."""
    if wanted not in _ops:
        _load(wanted.startswith("spirv."))
        _ops.update(_named_subclasses(Op))
    return _ops


@cache
def private_attribute(name: str) -> type[Attribute] | None:
    """The class of an attribute or type of the dialects whose text is ours to choose."""
    if not name.startswith(("xe.", "spirv.")) or name.startswith(ForeignAttr.name):
        return None
    _load(name.startswith("spirv."))
    return _named_subclasses(Attribute).get(name)
