"""The CPU's product of a few rows with weights of four bits, as in decoding.

A lane holds a whole word of weights, and takes them from it one at a time. So the weights are never
shuffled, and a group's scale multiplies a word's sum and not each weight.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..runtime.jit import jit
from ._kit import Value, constexpr, tl
from ._matmul import Block, source_for
from ._operands import Operand
from ._plans import Plan
from ._tiles import across, count_programs, down, load, locate, store, strided

#: With more rows than this, unpacking the weights once for a dot is quicker.
_MOST_ROWS = 3
_OUTPUTS = 64  # of one program


class Format(NamedTuple):
    word: Any  # an integer type
    #: Takes words and a position in them. Gives those weights, and the factor that they are too
    #: large by, which is cheaper to take out of the other side.
    weights: Callable[[Value, int], tuple[Value, float]]


def _unsigned(words: Value, n: int) -> tuple[Value, float]:
    half = words >> 16 if n >= 4 else words
    return (half & 15 << 4 * (n % 4)).to(tl.float32), 16.0 ** (n % 4)


def _e2m1(words: Value, n: int) -> tuple[Value, float]:
    """The sign and the other three bits go to where an f16 has them."""
    bits = (words << 12 - 4 * n >> 3) & -0x7200
    return bits.to(tl.float16, bitcast=True).to(tl.float32), 2.0**-14


UNSIGNED, E2M1 = Format(tl.int32, _unsigned), Format(tl.int16, _e2m1)


def _unzipped(x: Value, count: int) -> list[Value]:
    """Every `count`-th element of a row, from each start."""
    if count == 1:
        return [x]
    halves = [_unzipped(each, count // 2) for each in tl.split(tl.reshape(x, (1, x.numel // 2, 2)))]
    return [each for pair in zip(*halves, strict=True) for each in pair]


def _word_sums(words: Value, x: Value, weights: Callable[..., Any]) -> Value:
    """Two chains of additions run side by side."""
    sums: list[Value] = []
    for n, part in enumerate(_unzipped(x, x.numel // words.shape[1])):
        w, factor = weights(words, n)
        part = part * (1 / factor)
        sums.append(w * part if n < 2 else tl.fma(w, part, sums[n - 2]))
    return sums[-2] + sums[-1]


@jit
def product_by_words(
    sources: Value,
    packed: Value,
    out: Value,
    sizes: Value,
    K: Value,
    INPUTS: constexpr,
    WORD: constexpr,
    WEIGHTS: constexpr,
    DEPTH: constexpr,
    INDEX: constexpr,
):
    """`INPUTS` gives a row's slice of K, the scales of its groups, and what else to add."""
    corner = locate(sizes, INDEX, _OUTPUTS)
    batch, row, column = corner[:-2], corner[-2], corner[-1]
    outputs = down(column, _OUTPUTS)
    per_word: constexpr = WORD.primitive_bitwidth // 4
    packed = packed._replace(data=packed.data.to(tl.pointer_type(WORD)))
    total = tl.zeros((_OUTPUTS, DEPTH // per_word), tl.float32)
    added = tl.zeros((_OUTPUTS,), tl.float32)
    for k in range(0, K, DEPTH):
        at = Block(batch, row, column, k, (*sizes[-2:], K), (1, _OUTPUTS, DEPTH))
        x, scales, rest = INPUTS(at, *sources)
        places = across(k // per_word, DEPTH // per_word)
        words = load(packed, (outputs, places), (outputs < sizes[-1]) & (places < K // per_word))
        by_group = tl.broadcast_to(scales[:, :, None], (*scales.shape, total.numel // scales.numel))
        total = tl.fma(_word_sums(words, x, WEIGHTS), tl.reshape(by_group, total.shape), total)
        added += rest
    columns = column + tl.arange(0, _OUTPUTS)
    store(out, (*batch, row, columns), tl.sum(total, 1) + added, columns < sizes[-1])


def suits(plan: Plan, out: Operand, packed: Operand) -> bool:
    """`packed` is [N, K / 2], and must consist of words."""
    is_words = packed.strides[1] == 1 and not (packed.strides[0] | packed.misalignment) % 4
    return not plan.on_gpu and out.shape[-2] <= _MOST_ROWS and is_words


def multiply_by_words(
    plan: Plan,
    inputs: Callable[..., Any],
    sources: Sequence[Any],
    packed: Operand,
    format: Format,
    out: Operand,
) -> None:
    k, size = 2 * packed.shape[1], format.word.primitive_bitwidth // 8
    words = replace(packed, strides=(packed.strides[0] // size, 1))
    plan.launch(
        product_by_words,
        count_programs(out.shape, _OUTPUTS),
        *(tuple(source_for(out, each) for each in sources), strided(words), strided(out)),
        *(out.shape, k),
        INPUTS=inputs,
        WORD=format.word,
        WEIGHTS=format.weights,
        DEPTH=64 if 0 < k % 128 <= 64 else 32 * size,
    )
