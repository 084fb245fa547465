import re
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from xdsl_xpu.language.frontend import build_module


class Pair(NamedTuple):
    first: object
    second: object


def output_of(capfd):
    triton.synchronize()
    return [re.sub(r" idx \(\)", "", line) for line in capfd.readouterr().out.splitlines()]


def test_scalars_print_exactly_and_once_for_each_program(device, capfd):
    @triton.jit
    def kernel(big, real):
        tl.device_print("signed", -big + tl.program_id(0))
        tl.device_print("unsigned: ", (-big).to(tl.uint64))
        tl.device_print("byte", big.to(tl.uint8), hex=True)
        tl.device_print("pair", Pair(real, (big > 0, None)))
        tl.device_print('100%s "done"')

    kernel[(2,)](2**62 + 0xAB, 1.5)
    expected = [
        f"pid ({program}, 0, 0) {text}"
        for program in (0, 1)
        for text in (
            f"signed: {program - 2**62 - 0xAB}",
            f"unsigned: {2**64 - 2**62 - 0xAB}",
            "byte: 0xab",
            "pair.first: 1.500000",
            "pair.second[0]: 1",
            "pair.second[1]: None",
            '100%s "done"',
        )
    ]
    assert sorted(output_of(capfd)) == sorted(expected)


def test_a_tile_prints_each_element_once(device, capfd):
    @triton.jit
    def kernel():
        tl.device_print("tile", tl.arange(1000, 1008).reshape(2, 4))

    kernel[(1,)]()
    assert sorted(re.findall(r"\d{4}", " ".join(output_of(capfd)))) == list(
        map(str, range(1000, 1008))
    )


def test_static_print_shows_types(capsys):
    @triton.jit
    def kernel(x, N: tl.constexpr):
        tl.static_print(x + tl.arange(0, N), f"{N=:03}", x.dtype.element_ty, sep="; ")

    build_module(kernel, {"x": "*fp16"}, {"N": 8})
    assert capsys.readouterr().out == "pointer<fp16>[8]; N=008; fp16\n"


@triton.jit
def guarded(out, limit, skip):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.device_assert(i < limit, "100% out of range", mask=i != skip)
    assert skip >= 0
    tl.store(out + i, 1)


def test_a_failed_assert_is_an_exception_and_the_device_lives_on(device):
    def launch(limit, skip):
        guarded[(2,)](out := np.zeros(512, np.int32), limit, skip, debug=True)
        triton.synchronize()
        return out

    with pytest.raises(triton.KernelAssertionError, match="100% out of range") as caught:
        launch(511, 7)
    assert "tl.device_assert(i < limit" in str(caught.value) and "(1, 0, 0)" in str(caught.value)
    with pytest.raises(AssertionError, match="skip >= 0"):
        launch(515, -7)
    assert launch(511, 511).all()


@pytest.mark.devices("cpu")
def test_asserts_cost_nothing_unless_they_are_asked_for(device):
    compiled = guarded[(2,)](out := np.zeros(512, np.int32), 3, -7)
    assert out.all() and "tt.assert" not in compiled.asm["ttir"]


def test_a_kernel_that_prints_may_have_the_builtins_name(device, capfd):
    @triton.jit
    def printf(x):
        tl.device_print("x", x)

    printf[1,](2)
    assert output_of(capfd) == ["pid (0, 0, 0) x: 2"]


def test_indices_are_padded_and_floats_in_hex_are_cs(device, capfd):
    @triton.jit
    def kernel(x):
        tl.device_print("", tl.full((2, 16), x, tl.float16), hex=True)

    kernel[(1,)](-2.5)
    lines = output_of(capfd)
    if device == "interpret":
        assert " ".join(lines).count("-0x1.4p+1") == 32
    else:
        assert len(lines) == 32 and "pid (0, 0, 0) idx (1,  3): -0x1.4p+1" in lines


@triton.jit
def add_below(left, right, limit):
    if right > 0:
        tl.device_assert(left + right <= limit, "the sum overflows")
    return left + right


@pytest.mark.parametrize("user", ["reduce", "scan", "map"])
def test_an_assert_in_a_function_of_elements(device, user):
    """The limit is the exact total, so a call on values that are dropped would fail too."""

    @triton.jit(debug=True)
    def kernel(out, limit, USER: tl.constexpr):
        i, add = tl.arange(0, 128), partial(add_below, limit=limit)
        if USER == "reduce":
            tl.store(out + i, tl.reduce(i, 0, add))
        elif USER == "scan":
            tl.store(out + i, tl.associative_scan(i, 0, add))
        else:
            tl.store(out + i, tl.map_elementwise(add, i * 63, i))

    kernel[(1,)](out := np.zeros(128, np.int32), 8128, user)
    triton.synchronize()
    assert out[-1] == 8128
    with pytest.raises(RuntimeError, match="the sum overflows") as caught:
        kernel[(1,)](out, 8112, user)
        triton.synchronize()
    assert "tl.device_assert" in caught.value.spans[0].excerpt()[0]
