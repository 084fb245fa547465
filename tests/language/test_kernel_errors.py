import contextlib
import inspect
import subprocess
import sys
from random import Random

import pytest
import xdsl_xpu as triton
import xdsl_xpu.language as tl
from snippets import build
from xdsl_xpu.dialects.locations import spans_of
from xdsl_xpu.dialects.verify import verify
from xdsl_xpu.language.context import translation
from xdsl_xpu.language.frontend import build_module

SCALED = "tl.dot_scaled(packed, {}, 'e2m1', tl.zeros((128, 32), tl.bfloat16), {}, 'bf16')"
BLOCK = "tl.make_block_ptr(p, (n,), (1,), ({},), (8,), (0,))"
#: The statements, of which « and » mark the part to blame, and words that the error must have.
WRONG = [
    ("x = «nn» + 1", "`nn` is not defined", "did you mean `n`?"),
    ("«tl.lod»(p)", "`tl` has no attribute `lod`", "did you mean `load`?"),
    ("«i.reshap»(8, 8)", "a tile of int32[64] has no attribute", "did you mean `reshape`?"),
    ("«tl.load(p, msk=n > 0)»", "tl.load has no parameter `msk`", "did you mean `mask`?"),
    ("«tl.store(p)»", "tl.store: missing 1 required positional argument: 'value'"),
    ("«endless(y=1, x=2)»", "endless has no parameter `y`"),
    ("«tl.arange(0, n)»", "known at compile time", "tl.constexpr", "length=N"),
    ("«tl.zeros((8, 24), tl.float32)»", "the shape is [8, 24]", "round up to 32"),
    ("«tl.zeros((2048, 1024), tl.int8)»", "at most 1048576 elements"),
    ("«tl.arange(0, 2048)[:, None] + tl.arange(0, 1024)»", "at most 1048576 elements"),
    ("«tl.zeros((8,), 'float32')»", "needs a dtype"),
    ("x = 1 + («a + b»)", "`+` needs shapes that broadcast", "[16, 64] and [64, 16]"),
    ("«packed + 256»", "a number that uint8 holds"),
    ("«i // i.to(tl.uint32)»", "both signed or both unsigned"),
    ("«i[:, :, None]»", "at most 1 `:`"),
    ("«i.reshape(8, 8, size=2)»", "has no parameter `size`"),
    ("«a @ b»", "tl.dot"),
    ("«-p»", "needs numbers, but got a run-time pointer"),
    ("«n in 4»", "not iterable"),
    ("«list(range(10**12))»", "at most 16384 items"),
    ("«float(n)»", ".to(tl.float32)"),
    ("«a.float»()", ".to(tl.float32)"),
    ("«a.astype»(tl.float32)", ".to(tl.float32)"),
    ("«sum(i)»", "tl.sum"),
    ("«for _ in tl.range(n, loop_unroll_factor=2**40): pass»", "fits int32"),
    ("«a.to(p.dtype)»", ".dtype.element_ty"),
    ("«p.element_ty»", "did you mean `.dtype.element_ty`?"),
    ("«tl.tanh»(a)", "tl.extra.libdevice.tanh"),
    ("«tl.sum(a, dim=1)»", "did you mean `axis`?"),
    ("«tl.store(p + i, a)»", "a value that broadcasts to [64], but got a tile of fp16[16, 64]"),
    ("«tl.store(p + i, 0, a > 0)»", "a mask that broadcasts to [64]"),
    ("«return n»", "a kernel returns nothing"),
    ("«a // 2»", "`//` needs integers"),
    ("«a ** 2»", "libdevice.pow"),
    ("«p + 1.5»", "an integer to move a pointer by"),
    ("«a.to(tl.int32, bitcast=True)»", "one width"),
    ("«a.to(tl.float32, 'rtz')»", "narrower float"),
    ("«tl.softmax(a, 2)»", "tl.softmax needs an axis from -2 to 1, but got 2"),
    ("«a.reshape(8, 8)»", "a shape of 1024 elements"),
    ("«tl.topk(i, 3)»", "power of two"),
    ("«tl.reduce(i, 0, tl.div_rn)»", "a function that returns int32", "it returns fp32"),
    ("«tl.load(n)»", "needs a pointer, but got a run-time int32"),
    ("«tl.load(p + i, other=0)»", "a `mask` to go with `other`"),
    ("«tl.load(p, cache_modifier='.cgg')»", "did you mean `.cg`?"),
    ("«tl.store(p, i)»", "broadcasts to a scalar"),
    ("«tl.store(fixed, 1)»", "tl.const"),
    (f"«{BLOCK.format('n.to(tl.int64)')}»", "`offsets` that fit int32"),
    (f"«tl.advance({BLOCK.format(0)}, (8,))»", "the result of tl.advance is not used"),
    ("«libdevice.popc(a)»", "(i32) or (i64)"),
    ("«(1, 2)[2]»", "IndexError"),
    ("«1 // 0»", "ZeroDivisionError"),
    ("«2 ** 10 ** 10»", "too large"),
    ("«x, y» = 1, 2, 3", "cannot unpack 3 values into 2 names"),
    ("«tl.static_assert(a.shape[0] > 16, f'got {a.shape}')»", "failed: got (16, 64)"),
    ("if «i < n»: pass", "must be a scalar", "tl.where"),
    ("if n: x = 1\n«x»", "only one side of a run-time `if`"),
    ("if n: i = a\n«i»", "a tile of fp16[16, 64] on one side", "int32[64] on the other"),
    ("for _ in range(n): x = 1\n«x»", "only inside a loop"),
    ("x = 0.0\n«for _ in range(n): x += i»", "a run-time fp32 before the loop", "fp32[64] after"),
    ("x = None\n«for _ in range(n): x = n if x is None else x»", "is None before the loop"),
    ("«for _ in range(0, n, 0): pass»", "a step other than zero"),
    ("«while True: pass»", "never ends"),
    ("for _ in «tl.static_range(n)»: pass", "known at compile time"),
    ("for _ in «tl.static_range(10**30)»: pass", "the limit is"),
    ("for _ in tl.static_range(999):\n for _ in «tl.static_range(999)»: pass", "998001 copies"),
    ("«tl.dot(a, a)»", "as many columns on the left as rows on the right"),
    ("«tl.dot(a, b.to(tl.float32))»", "got fp16 and fp32"),
    ("«tl.dot(a, b, a)»", "`acc` of shape [16, 16]"),
    ("«tl.dot(a, b, input_precision='tf23')»", "'tf32', 'tf32x3', 'ieee', 'bf16x3', 'bf16x6'"),
    (f"«{SCALED.format('packed', None)}»", "`lhs_scale` of shape [16, 4], but got [16, 64]"),
    (f"«{SCALED.format(None, 'tl.zeros((4, 32), tl.uint8)')}»", "`rhs_scale` of shape [32, 4]"),
    (f"«{SCALED.format('a', None)}»", "E8M0 bytes"),
    ("«tl.dot_scaled(packed, None, 'e2m1', b, None, 'fp16')»", "has K = 128", "has K = 64"),
    ("«tl.dot_scaled(packed, None, 'fp4', b, None, 'fp16')»", "'e2m1', 'e4m3', 'e5m2', 'bf16'"),
    ("«tl.dot_scaled(a, None, 'e4m3', b, None, 'fp16')»", "`lhs` in fp8e4nv or uint8"),
    ("«tl.dot_scaled(a, None, 'fp16', b, None, 'fp16', rhs_k_pack=False)»", "'e2m1'"),
    ("«tl.atomic_add(byte, 1)»", "this one points to int8"),
    ("«tl.atomic_max(half, 1)»", "fp32, fp64, but this one points to fp16"),
    ("«tl.atomic_xor(p, 1)»", "a pointer to int32, uint32, int64, uint64,"),
    ("«tl.atomic_cas(byte, 0, 1)»", "points to int8"),
    ("«tl.atomic_poll(p, 1)»", "points to fp32"),
    ("«tl.atomic_add(fixed, 1)»", "tl.const"),
    ("«tl.atomic_add(p, 1, sem='seq_cst')»", "'acq_rel', 'acquire', 'release', 'relaxed'"),
    ("«tl.atomic_add(p, 1, scope='warp')»", "'gpu', 'cta', 'sys'"),
    ("«tl.atomic_load(p, sem='release')»", "one of 'acquire', 'relaxed'"),
    ("«tl.atomic_store(p, 1, sem='acq_rel')»", "one of 'release', 'relaxed'"),
    ("«tl.make_tensor_descriptor(p, [n], [1], [8]).atomic_or([0], 1)»", "holds fp32"),
]
UNSUPPORTED = [
    ("«tl.inline_asm_elementwise('mov.b32 $0, $1;', '=r,r', [i], tl.int32, True, 1)»", "inline"),
    ("«tl.extra.cuda.smid()»", "tl.extra.cuda.smid is not supported"),
    ("«libdevice.jn(2, a)»", "libdevice.jn is not supported"),
    ("«p[0]»", "tl.load"),
    ("«i[3]»", "tl.gather"),
    ("«i[:]» = 0", "only names"),
    ("for _ in range(n): «break»", "`break`"),
    ("for _ in range(n): «return»", "inside a run-time loop"),
    ("x = «{1: 2}»", "a dict"),
]


@pytest.mark.parametrize("case", WRONG + UNSUPPORTED, ids=lambda case: case[0])
def test_an_error_blames_the_right_words(case):
    body, *words = case
    with pytest.raises(triton.CompilationError) as caught:
        build(body.replace("«", "").replace("»", ""))
    assert isinstance(caught.value, triton.UnsupportedError) == (case in UNSUPPORTED)
    (span,) = caught.value.spans
    assert span.text[span.column - 1 :][: span.length] == body.split("«")[1].split("»")[0]
    assert span.line == 3 + body.split("«")[0].count("\n")
    for each in words:
        assert each in str(caught.value)
    assert caught.value.error_message == caught.value.message


@triton.jit
def columns(WIDTH: tl.constexpr):
    return tl.arange(0, WIDTH)


@triton.jit
def fill(out, WIDTH: tl.constexpr):
    tl.store(out + columns(WIDTH), 0)


def test_an_error_shows_the_calls_and_none_of_the_compiler():
    with pytest.raises(triton.CompilationError) as caught:
        fill[(1,)](None, 96)
    inner, outer = (each.fn.__code__.co_firstlineno + 2 for each in (columns, fill))
    assert str(caught.value).splitlines() == [
        f"{__file__}:{inner}:12: error: "
        "tl.arange needs a power-of-two length, but end - start is 96",
        "    return tl.arange(0, WIDTH)",
        "           ^^^^^^^^^^^^^^^^^^^",
        f"{__file__}:{outer}:20: note: called from here",
        "    tl.store(out + columns(WIDTH), 0)",
        "                   ^^^^^^^^^^^^^^",
        "note: round up to 128 and mask the extra elements",
    ]
    assert not any("frontend" in str(entry.path) for entry in caught.traceback)


def test_every_op_has_its_place_and_its_callers():
    module = build_module(fill, {"out": "*i32"}, {"WIDTH": 8})
    lines = {op.name: [span.line for span in spans_of(op.location)] for op in module.walk()}
    inner, outer = (each.fn.__code__.co_firstlineno + 2 for each in (columns, fill))
    assert lines["tt.make_range"] == [inner, outer] and lines["tt.store"] == [outer]
    assert all(lines.values())


def test_the_binary_carries_the_lines_of_the_source():
    binary = triton.compile(triton.ASTSource(fill, {"out": "*i32"}, {"WIDTH": 64}), "pvc").kernel
    words, at, lines = memoryview(binary).cast("I"), 5, set()
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        lines |= {words[at + 2]} if opcode == 8 else set()  # OpLine
        at += length
    assert fill.fn.__code__.co_firstlineno + 2 in lines and __file__.encode() in binary


def test_too_much_local_memory_is_refused():
    @triton.jit
    def kernel(x, index):
        i = tl.arange(0, 1 << 16)
        tl.store(x + i, tl.gather(tl.load(x + i), tl.load(index + i), 0))

    source = triton.ASTSource(kernel, {"x": "*fp32", "index": "*i32"})
    with pytest.raises(triton.OutOfResources, match="bytes of local memory") as caught:
        triton.compile(source, "pvc", {"num_warps": 32})
    assert "tl.gather" in str(caught.value)


def test_runaway_recursion_is_refused():
    with pytest.raises(triton.CompilationError, match="nested more than") as caught:
        build("endless(n)")
    assert caught.value.spans[-1].file == "<kernel>" and len(caught.value.spans) < 10


@triton.jit
def doubling(DEPTH: tl.constexpr):
    if DEPTH:
        doubling(DEPTH - 1)
        doubling(DEPTH - 1)


def test_runaway_inlining_is_refused():
    with pytest.raises(triton.CompilationError, match="more than 2048 recursive calls"):
        build_module(doubling, {}, {"DEPTH": 40})


def test_runaway_unrolling_is_refused_after_a_few_iterations(capsys):
    with pytest.raises(triton.CompilationError, match="grows past 131072 statements"):
        build(f"for k in tl.static_range(10000): {'i += k; ' * 20}tl.static_print(k)")
    assert len(capsys.readouterr().out.split()) < 20


def identity(x):
    return x


def doubled(inner):
    @triton.jit
    def outer(x):
        tl.static_print("called")
        if x > 0:
            return inner(x) + inner(x + 1)
        else:
            return inner(x - 1) - inner(x)

    return outer


def test_calls_that_double_are_refused_after_a_few(capsys):
    kernel = triton.jit(identity)
    for _ in range(18):
        kernel = doubled(kernel)
    with pytest.raises(triton.CompilationError, match="grows past 131072 statements"):
        build_module(kernel, {"x": "i32"})
    assert len(capsys.readouterr().out.split()) < 512


def test_a_body_is_translated_once_however_deep_the_loops(capsys):
    nest = "".join(f"{' ' * depth}for _ in range(n):\n" for depth in range(16))
    verify(build(f"{nest}{' ' * 16}i += 1; tl.static_print('once')\ntl.store(p + i, 0)"))
    assert capsys.readouterr().out == "once\n"


def test_a_bug_in_a_builtin_is_not_blamed_on_the_kernel(monkeypatch):
    monkeypatch.setattr("xdsl_xpu.language.shapes.emit", None)
    with pytest.raises(triton.InternalError, match="arange failed"):
        build("pass")


def test_kernels_and_builtins_refuse_the_host():
    with pytest.raises(triton.CompilationError, match="inside a @jit kernel"):
        tl.zeros((4,), tl.int32)
    with pytest.raises(triton.CompilationError, match=r"fill\[grid\]"):
        fill(None, 8)
    with pytest.raises(triton.CompilationError, match="did you mean `out`"):
        build_module(fill, {"outt": "*i32"}, {"WIDTH": 8})


def test_the_language_loads_without_xdsl():
    program = "import sys, xdsl_xpu.language; sys.exit('xdsl' in sys.modules)"
    subprocess.run([sys.executable, "-P", "-c", program], check=True)


BUILTINS = [
    name
    for name in tl.__all__
    if inspect.isfunction(getattr(tl, name))
    and name not in ("aggregate", "constexpr_function", "must_use_result", "static_print")
]


@pytest.mark.filterwarnings("ignore:the condition of")
@pytest.mark.parametrize("name", BUILTINS)
def test_any_arguments_give_valid_ir_or_a_user_error(name):
    function, random = getattr(tl, name), Random(name)
    parameters = inspect.signature(function).parameters.values()
    required = sum(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)

    def attempts(p, n):
        i, a = tl.arange(0, 16), tl.zeros((16, 16), tl.float16)
        block = tl.make_block_ptr(p, (n,), (1,), (0,), (16,), (0,))
        tensors = [p, p + i, n, i, i < n, a, a.to(tl.uint8), a.to(tl.float8e5), block]
        tensors.append(a.to(tl.float8e4b15))
        others = [None, 0, 1, -1, 16, 2**70, 0.5, True, "e5m2", (), (16,), (n,), (i, i), tl.add]
        pool = [
            *tensors * 2,
            *others,
            tl.int32,
            p.dtype,
            tl.void,
            tl.make_tensor_descriptor(p, [n], [1], [16]),
        ]
        for _ in range(100):
            count = required + random.choice([0, 0, 1, 2])
            with contextlib.suppress(triton.CompilationError):
                translation().call(function, random.choices(pool, k=count))

    verify(build_module(host, {"p": "*i32", "n": "i32"}, {"function": attempts}, debug=True))


@triton.jit
def host(function: tl.constexpr, p, n):
    function(p, n)
