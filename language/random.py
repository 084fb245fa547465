"""Counter-based random numbers: Philox 4x32 and 4x64 (Salmon et al., 2011), in Triton's streams."""

from __future__ import annotations

from math import tau
from typing import Any

from ..core import dtypes, limits
from .context import builtin, needs
from .math import cos, log, sin, sqrt, umulhi
from .operators import maximum
from .tensors import broadcast_all, cast, describe, integer, promote, tensor, to_tensor

# fmt: off
__all__ = [
    "pair_uniform_to_normal", "philox", "philox_impl", "rand", "rand4x", "randint", "randint4x",
    "randn", "randn4x", "uint_to_uniform_float",
]
# fmt: on

N_ROUNDS_DEFAULT = 10
#: By the width of a word: the two multipliers, and what each round adds to the two keys.
_MULTIPLIERS = {32: (0xD2511F53, 0xCD9E8D57), 64: (0xD2E7470EE14C6C93, 0xCA5A826395121157)}
_KEY_STEPS = {32: (0x9E3779B9, 0xBB67AE85), 64: (0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B)}
#: A little less than one over the largest signed word, so that rounding never reaches 1.
_SCALES = {32: (1 - 2**-24) * 2**-31, 64: (1 - 2**-23) * 2**-63}


def _integers(value: Any, what: str) -> tensor:
    if not (value := to_tensor(value)).dtype.is_int():
        raise needs(f"integers for {what}", f"got {describe(value)}")
    return value


def _word_width(value: Any) -> int:
    if (width := _integers(value, "its words").dtype.int_bitwidth) < 32:
        raise needs("32- or 64-bit words", f"got {describe(value)}")
    return width


@builtin
def philox_impl(
    c0: Any, c1: Any, c2: Any, c3: Any, k0: Any, k1: Any, n_rounds: Any = N_ROUNDS_DEFAULT
) -> tuple[tensor, ...]:
    """Scrambles four counter words under two key words."""
    width, rounds = _word_width(c0), integer(n_rounds, "a number of rounds")
    if not 0 <= rounds <= limits.MAX_RANDOM_ROUNDS:
        raise needs(f"0 to {limits.MAX_RANDOM_ROUNDS} rounds", f"got {rounds}")
    word = dtypes.get_int_dtype(width, signed=False)
    c0, c1, c2, c3, k0, k1 = (
        cast(_integers(n, "its words"), word) for n in (c0, c1, c2, c3, k0, k1)
    )
    (first, second), steps = _MULTIPLIERS[width], _KEY_STEPS[width]
    for _ in range(rounds):
        c0, c1, c2, c3 = (
            umulhi(c2, second) ^ c1 ^ k0,
            c2 * second,
            umulhi(c0, first) ^ c3 ^ k1,
            c0 * first,
        )
        k0, k1 = k0 + steps[0], k1 + steps[1]
    return tuple(broadcast_all(c0, c1, c2, c3))


def _halves(value: tensor) -> tuple[tensor, tensor]:
    high = value >> 32 if value.dtype.int_bitwidth > 32 else 0
    return cast(value, dtypes.uint32), cast(high, dtypes.uint32)


@builtin
def philox(
    seed: Any, c0: Any, c1: Any, c2: Any, c3: Any, n_rounds: Any = N_ROUNDS_DEFAULT
) -> tuple[tensor, ...]:
    """Like `philox_impl`, with the key taken from a 64-bit seed."""
    key = cast(_integers(seed, "a seed"), dtypes.uint64)
    low, high = _halves(key) if _word_width(c0) == 32 else (key, 0)
    return philox_impl(c0, c1, c2, c3, low, high, n_rounds)


@builtin
def randint4x(seed: Any, offset: Any, n_rounds: Any = N_ROUNDS_DEFAULT) -> tuple[tensor, ...]:
    """Four uint32 for each offset."""
    if (offset := to_tensor(offset)).dtype.is_floating():
        offset = cast(offset, dtypes.uint32)
    return philox(seed, *_halves(_integers(offset, "offsets")), 0, 0, n_rounds)


@builtin
def randint(seed: Any, offset: Any, n_rounds: Any = N_ROUNDS_DEFAULT) -> tensor:
    return randint4x(seed, offset, n_rounds)[0]


@builtin
def uint_to_uniform_float(x: Any) -> tensor:
    """Random bits as an f32 in [0, 1)."""
    width = _word_width(x)
    signed = cast(x, dtypes.get_int_dtype(width, signed=True))
    return (signed ^ (signed >> width - 1)) * _SCALES[width]


@builtin
def rand(seed: Any, offset: Any, n_rounds: Any = N_ROUNDS_DEFAULT) -> tensor:
    """Uniform in [0, 1)."""
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


@builtin
def rand4x(seed: Any, offsets: Any, n_rounds: Any = N_ROUNDS_DEFAULT) -> tuple[tensor, ...]:
    return tuple(map(uint_to_uniform_float, randint4x(seed, offsets, n_rounds)))


@builtin
def pair_uniform_to_normal(u1: Any, u2: Any) -> tuple[tensor, tensor]:
    """The Box-Muller transform."""
    u1, u2 = promote(u1, u2)
    radius, angle = sqrt(log(maximum(u1, 1e-7)) * -2.0), u2 * tau
    return radius * cos(angle), radius * sin(angle)


@builtin
def randn(seed: Any, offset: Any, n_rounds: Any = N_ROUNDS_DEFAULT) -> tensor:
    """Normal, with mean 0 and variance 1."""
    return pair_uniform_to_normal(*rand4x(seed, offset, n_rounds)[:2])[0]


@builtin
def randn4x(seed: Any, offset: Any, n_rounds: Any = N_ROUNDS_DEFAULT) -> tuple[tensor, ...]:
    uniform = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(*uniform[:2]) + pair_uniform_to_normal(*uniform[2:])
