"""The traits that every op has: its effects, and valid types and properties."""

from enum import Flag, auto
from functools import lru_cache
from typing import Any, cast

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, IntegerType
from xdsl.ir import Attribute, Operation, OpTrait, SSAValue
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind

from .attributes import ForeignType
from .constraints import VerificationError, kind_of, need
from .encodings import DotOperandAttr, Encoding, SliceAttr, rank_of
from .properties import EnumProp, props_of
from .types import (
    DescriptorType,
    MemDescType,
    PointerType,
    element_of,
    encoding_of,
    is_block_pointer,
    shape_of,
)


class Effect(Flag):
    """What an op does besides giving its results. Every pass takes this from `effects_of`."""

    NONE = 0
    READ = auto()  # memory
    WRITE = auto()
    ORDER = auto()  # no access may move across it, and it is never dropped or repeated
    OUTPUT = auto()  # it prints, may stop the program, or is a hint that has no result


class OwnEffects(MemoryEffect):
    """An op's `effects`, for xDSL's passes. To them, an order or an output is an unknown effect."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance] | None:
        effects: Effect = cast(Any, op).effects
        if effects & (Effect.ORDER | Effect.OUTPUT):
            return None
        kinds = {Effect.READ: MemoryEffectKind.READ, Effect.WRITE: MemoryEffectKind.WRITE}
        return {EffectInstance(kinds[effect]) for effect in effects}


class WellFormed(OpTrait):
    """The types that an op defines are valid, and its properties can be decoded."""

    def verify(self, op: Operation) -> None:
        for prop in props_of(type(op)).values():
            stored = op.properties.get(prop.key)
            if isinstance(prop, EnumProp) and isinstance(stored, IntegerAttr):
                known, number = (
                    range(prop.first, prop.first + len(prop.keywords)),
                    stored.value.data,
                )
                need(number in known, f"'{prop.key}' from {known[0]} to {known[-1]}", number)
            elif isinstance(stored, DenseArrayBase):
                integers = isinstance(cast(DenseArrayBase, stored).elt_type, IntegerType)
                need(integers, f"integers in '{prop.key}'")
        for value in defined_by(op):
            check_type(value.type)


def defined_by(op: Operation) -> list[SSAValue]:
    """The arguments of an op's blocks, and its results."""
    blocks = [block for region in op.regions for block in region.blocks]
    return [*(argument for block in blocks for argument in block.args), *op.results]


def _is_element(item: Attribute) -> bool:
    """A type that we do not know may be a number format of a later release."""
    return bool(kind_of(item)) or isinstance(element_of(item), ForeignType)


@lru_cache(maxsize=1024)
def check_type(kind: Attribute) -> None:
    if isinstance(kind, PointerType):
        check_type(kind.pointee)
    elif isinstance(kind, DescriptorType):
        need(shape_of(kind.block), "a descriptor's block to have a shape", kind)
        need(_is_element(kind.block), "a descriptor's block to hold numbers", kind)
    elif isinstance(kind, MemDescType):
        need(_is_element(kind.data.element), "a buffer to hold numbers or pointers", kind)
    elif (element := element_of(kind)) is not kind:
        need(_is_element(element), "elements that are numbers or pointers", kind)
        need(not is_block_pointer(element), "no tile of block pointers", kind)
        if (encoding := encoding_of(kind)) is not None:
            _check_with_parents(encoding)
            fits = (rank := rank_of(encoding)) in (None, len(shape_of(kind)))
            need(fits, f"a layout of rank {rank} on a tile of that rank", kind)


def _check_with_parents(encoding: Attribute) -> None:
    if isinstance(encoding, SliceAttr | DotOperandAttr):
        _check_with_parents(encoding.data.parent)
    try:
        if isinstance(encoding, Encoding):
            encoding.check()
    except VerificationError as error:
        raise VerificationError(f"has {encoding}, which {error}") from None
