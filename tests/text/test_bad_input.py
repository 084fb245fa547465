"""Whatever is wrong with a text, the answer is one error with its place."""

import random
import re
from pathlib import Path

import pytest
from xdsl_xpu.core import limits
from xdsl_xpu.core.errors import CompilationError
from xdsl_xpu.dialects.text import parse_module, print_module, read_module

STORED = sorted(Path(__file__).with_name("stored").glob("*.mlir"))
TOKEN = re.compile(r'"[^"\n]*"|[%#!^@]?[\w.]+|\s+|.')


def diagnostic(text):
    with pytest.raises(CompilationError) as caught:
        parse_module(text, "in.mlir")
    return caught.value


def test_an_error_shows_its_place_and_line():
    error = diagnostic("tt.func @f(%x: f32) {\n\t%0 = arith.addi %x, %x : f32\n\ttt.return\n}")
    assert str(error).split("\n") == [
        "in.mlir:2:7: error: arith.addi needs integers as its operands, but has f32",
        "\t%0 = arith.addi %x, %x : f32",
        "\t     ^^^^^^^^^^",
    ]


def test_an_error_is_in_the_text_even_if_the_op_names_another_place():
    error = diagnostic('%0 = tt.make_range {start = 0 : i32} : tensor<4xi32> loc("k.py":9:9)')
    assert str(error).startswith("in.mlir:1:6: error: tt.make_range needs 'end'")


def test_every_truncation_is_refused():
    text = STORED[0].read_text().rstrip()
    for end in range(text.index("module") + 1, len(text), 97):
        assert diagnostic(text[:end]).spans


def mutants(count, seed):
    """One function of a stored file, with tokens dropped, doubled, or swapped for their like."""
    chooser = random.Random(seed)
    cases = []
    for path in STORED:
        head, *functions = re.split(r"(?=  tt\.func public)", path.read_text().removesuffix("}\n"))
        for generic in (False, True):
            for function in functions:
                extra = "  tt.func private @declared(i32) -> i32\n" * ("tt.call" in function)
                module = parse_module(f"{head}{function}{extra}}}")
                cases.append(TOKEN.findall(print_module(module, generic=generic)))
    pool = sorted({token for case in cases for token in case} | {"-1", "0", "9" * 30, "index"})
    for _ in range(count):
        tokens = list(chooser.choice(cases))
        at = chooser.choice([n for n, token in enumerate(tokens) if token.strip()])
        alike = [t for t in pool if re.sub(r"\w", "", t[0]) == re.sub(r"\w", "", tokens[at][0])]
        choices = [
            "",
            f"{tokens[at]} {tokens[at]}",
            chooser.choice(pool),
            *chooser.choices(alike, k=4),
        ]
        tokens[at] = chooser.choice(choices)
        yield "".join(tokens)


@pytest.mark.parametrize("count", [400, pytest.param(5000, marks=pytest.mark.wide)])
def test_damaged_text_is_refused_or_reads_back(count):
    refused = 0
    for text in mutants(count, seed=count):
        try:
            printed = print_module(parse_module(text))
        except CompilationError as error:
            assert len(error.spans) == 1, text
            refused += 1
        else:
            assert print_module(parse_module(printed)) == printed, text
    assert count / 2 < refused < count


def doubling(first, step, count):
    return f"#a0 = {first}\n" + "".join(
        f"#a{n + 1} = {step.replace('#a', f'#a{n}')}\n" for n in range(count)
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("module {" * 5000, "nested more than"),
        ("#a = " + "[" * 5000, "nested more than"),
        ("#a = " + "{x = " * 5000, "nested more than"),
        ("#a = " + "#ttg.slice<{dim = 0, parent = " * 5000, "nested more than"),
        ("!a = " + "!tt.ptr<" * 5000, "nested more than"),
        ("!a = " + "(" * 5000, "nested more than"),
        ("#a = dense<" + "[" * 5000, "nested more than"),
        ("#a = loc(" + '"n"(' * 5000, "nested more than"),
        ("#a = #b\n#b = #a", "nested more than"),
        (doubling("1", "[#a]", 5000), "nested more than"),
        (doubling("1", "[#a, #a]", 60), "stand for more than"),
        (doubling("1", "#other.thing<#a, #a>", 60), "stand for more than"),
        ("!a = tensor<65536x65536xf32>", "from 1 to 2147483648 elements"),
        ("!a = tensor<" + "1x" * 5000 + "f32>", "at most 100 dimensions"),
        ("#a = " + "9" * 5000, "is not a value of i64"),
        ('#a = "' + "x" * 5000, "a closed string"),
    ],
    ids=lambda value: value[:24],
)
def test_limits(text, cause):
    assert cause in diagnostic(text).message


def test_nesting_up_to_the_limit_is_read():
    depth = limits.MAX_IR_NESTING - 1
    text = f"tt.func @f(%c: i1) {{ {'scf.if %c {' * (depth - 1)} {'}' * (depth - 1)} tt.return }}"
    assert print_module(parse_module(text)).count("scf.if") == depth - 1


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"\x03\x02\x23\x07\0\x04\x01\0", "binary file"),
        (b"ML\xefR\r\x01", "binary file"),
        (b"\x89\xfe", "expected an operation"),
    ],
)
def test_binary_files(raw, cause, tmp_path):
    (path := tmp_path / "f.mlir").write_bytes(raw)
    with pytest.raises(CompilationError, match=f"f.mlir:1:1: error: .*{cause}"):
        read_module(path)


def test_a_huge_file(tmp_path):
    with (path := tmp_path / "f.mlir").open("wb") as stream:
        stream.truncate(limits.MAX_IR_BYTES + 1)
    with pytest.raises(CompilationError, match="larger than 64 MiB"):
        read_module(path)
