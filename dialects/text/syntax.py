"""The notation of an op's `SYNTAX`, which both the parser and the printer follow.

    $name       an operand or operands, or a property as a keyword, number, string or symbol
    @name       the type or types of an operand or result; `@name~tt.ptr` leaves that name out
    $operands, @operands, @results      all of them
    @function   (operand types) -> result types
    ^           the next successor
    {}          the attributes, and the properties that stand nowhere else
    &flags      `arith`'s promises, such as overflow<nsw>
    `...`       an optional part, present if its first $, @ is; `!...` is read but never printed

The rest stands for itself. Functions, loops, switches, branches with regions and constants have
code of their own, in `custom`; any other op with a region has the generic form.
"""

import re
from functools import cache
from typing import NamedTuple

from xdsl.irdl import IRDLOperation

from .. import scf, tt
from ..base import Infer


class Piece(NamedTuple):
    kind: str  # one of the signs above, " " for a space, or "" for plain text
    text: str = ""
    stripped: str = ""
    inner: tuple["Piece", ...] = ()


class Syntax(NamedTuple):
    pieces: tuple[Piece, ...]
    infer: Infer | None
    operands: tuple[str, ...]
    results: tuple[str, ...]


_PLAIN = "` $operands`{}` : @results`"

#: Keywords of properties that are stored as other numbers than their positions.
KEYWORDS = {"propagateNan": {"none": 0, "all": tt.ClampFOp.PROPAGATE}}
#: The attribute that each of `arith`'s promises is kept as. Dropping one changes no result.
FLAGS = {
    "overflow": "overflowFlags",
    "fastmath": "fastmath",
    "exact": "isExact",
    "nneg": "nonNeg",
}
#: Ops whose regions may leave out an empty `scf.yield`.
WITH_IMPLIED_YIELD = (scf.ForOp, scf.IfOp, scf.IndexSwitchOp)
#: Ops on which upstream prints `cache` and `evict` as one attribute.
WITH_CACHE_POLICY = (tt.LoadOp, tt.StoreOp, tt.DescriptorLoadOp)

_PIECE = re.compile(r"`(!?)([^`]*)`|([$@&])(\w+)(?:~([\w.]+))?|(\{\}|\^| )|(->|\w+|.)")


def _pieces(form: str) -> tuple[Piece, ...]:
    pieces: list[Piece] = []
    for found in _PIECE.finditer(form):
        hidden, group, sign, name, stripped, special, text = found.groups()
        if group is not None:
            pieces.append(Piece(hidden or "`", inner=_pieces(group)))
        else:
            pieces.append(Piece(sign or special or "", name or text or "", stripped or ""))
    return tuple(pieces)


@cache
def syntax_of(kind: type[IRDLOperation]) -> Syntax | None:
    definition = kind.get_irdl_definition()
    entry: str | tuple[str, Infer] = getattr(kind, "SYNTAX", "")
    if not entry and (definition.regions or definition.successors):
        return None
    form, infer = (entry or _PLAIN, None) if not isinstance(entry, tuple) else entry
    operands = tuple(name for name, _ in definition.operands)
    return Syntax(_pieces(form), infer, operands, tuple(name for name, _ in definition.results))
