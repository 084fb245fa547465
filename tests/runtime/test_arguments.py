import struct
import weakref
from collections import namedtuple
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import xdsl_xpu as xpu
import xdsl_xpu.language as tl
from launch_kit import add, copy, put
from xdsl_xpu.runtime.arguments.readers import view_of
from xdsl_xpu.runtime.arguments.snapshots import Snapshot
from xdsl_xpu.runtime.arguments.staging import on_device
from xdsl_xpu.runtime.arguments.views import aligned_bytes
from xdsl_xpu.runtime.devices import slices

on_cpu = pytest.mark.devices("cpu")
on_interpreter = pytest.mark.devices("interpret")
NUMBERS = [
    *(np.bool_, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64),
    *(np.float16, np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2),
]


@xpu.jit
def put_each(outs, values):
    for i in tl.static_range(len(outs)):
        tl.store(outs[i], values[i])


def test_every_scalar_type_arrives_bit_for_bit(device):
    patterns = [
        b"\1" if kind is np.bool_ else b"\xa5\xc3\x81\xff\x11\x22\x33\xc4" for kind in NUMBERS
    ]
    values = [np.frombuffer(p, kind, 1)[0] for p, kind in zip(patterns, NUMBERS, strict=True)]
    outs = [np.zeros(1, kind) for kind in NUMBERS]
    put_each[(1,)](tuple(outs), tuple(values))
    assert [out.tobytes() for out in outs] == [np.asarray(value).tobytes() for value in values]


def test_python_numbers_take_the_smallest_type_that_holds_them(device):
    values = (True, 1, -(2**31), 2**31, -(2**63), 2**64 - 1, 0.1)
    kinds = (np.bool_, np.int32, np.int64, np.int64, np.int64, np.uint64, np.float64)
    outs = [np.zeros(1, kind) for kind in kinds]
    put_each[(1,)](tuple(outs), values)
    assert [out.item() for out in outs] == [*values[:-1], float(np.float32(0.1))]


@xpu.jit
def annotated(out, wide: tl.float64, brain: tl.bfloat16, small: tl.int8):
    tl.store(out, wide)
    tl.store(out + 1, brain)
    tl.store(out + 2, small)


def test_annotations_fix_a_scalars_type(device):
    annotated[(1,)](out := np.zeros(3), 0.1, 1 + 3 * 2**-8, -5)
    assert out.tolist() == [0.1, 1.015625, -5]
    with pytest.raises(xpu.LaunchError, match="'small' is 128, which does not fit its type i8"):
        annotated[(1,)](out, 0.1, 1.0, 128)


Pair = namedtuple("Pair", ["source", "scale"])


@xpu.jit
def optional(out, pair, bias):
    value = tl.load(pair.source) * pair.scale
    if bias is not None:
        value += tl.load(bias)
    tl.store(out, value)


@on_cpu
def test_none_and_named_tuples_specialize(device):
    out, x = np.zeros(1, np.int32), np.array([7], np.int32)
    for scale, bias, expected in [(3, None, 21), (3, x, 28), (1, None, 7), (3, None, 21)]:
        optional[(1,)](out, Pair(x, scale), bias)
        assert out[0] == expected


@xpu.jit
def put_constant(out, VALUE: tl.constexpr):
    tl.store(out, 1.0 / tl.full((), VALUE, tl.float32))


@on_cpu
def test_equal_constants_are_told_apart(device):
    out = np.zeros(1, np.float32)
    kernels = []
    for value, expected in [(0.0, np.inf), (-0.0, -np.inf), (1, 1), (True, 1), (1.0, 1)]:
        kernels.append(put_constant[(1,)](out, value))
        assert out[0] == expected
    assert len(set(kernels)) == 5


def test_strides_offsets_and_gaps_are_kept(device):
    x, out = np.arange(64, dtype=np.int16), np.full(64, -1, np.int16)
    expected = out.copy()
    expected[3:33:3] = x[41:21:-2]
    copy[(1,)](x[41:21:-2], out[3:33:3], 10, -2, 3)
    np.testing.assert_array_equal(out, expected)


@xpu.jit
def store_then_load(first, second, out):
    tl.store(first + 2, 99)
    tl.debug_barrier()
    tl.store(out, tl.load(second))


def test_overlapping_arguments_alias(device):
    x, out = np.zeros(16, np.int32), np.zeros(1, np.int32)
    store_then_load[(1,)](x[2:6], x[4:], out)
    assert out[0] == x[4] == 99


@xpu.jit
def put_address(out, x):
    tl.store(out, x.to(tl.int64))


@on_cpu
def test_the_cpu_works_in_place(device):
    put_address[(1,)](out := np.zeros(1, np.int64), x := np.zeros(64, np.float32)[5:])
    assert out[0] == x.ctypes.data


@pytest.mark.devices("emulate:pvc")
@pytest.mark.parametrize(
    ("starts", "staged"),
    [([16], [0]), ([52], [4]), ([16, 64], [16, 0]), ([16, 32, 36], [48, 0, 4])],
)
def test_staging_aligns_one_view_and_makes_none_less_aligned(device, starts, staged):
    views = [view_of(memory[start:]) for memory in [aligned_bytes(256)] for start in starts]
    queue = xpu.get_device().queue
    for arguments in (views, Snapshot.take(views, staged=True).restore()):
        with on_device(queue, arguments, []) as copies:
            assert [view.address % 64 for view in copies] == staged
    with on_device(queue, Snapshot.take(views).restore(), []) as copies:  # as a replay has them
        assert [view.address % 64 for view in copies] == [start % 64 for start in starts]


@pytest.mark.devices("emulate:pvc")
def test_staging_copies_back_only_what_the_kernel_wrote(device):
    source, table = np.zeros(8, np.int32), np.zeros((4, 2), np.int32)
    with on_device(xpu.get_device().queue, [view_of(source), view_of(table[:, 0])], [1]):
        source[:], table[:, 1] = 1, 2  # as another thread might
    assert source.all() and (table == [0, 2]).all()


@on_cpu
def test_a_repeated_launch_notices_each_difference(device):
    x = np.arange(40, dtype=np.int32)
    frozen = np.frombuffer(bytes(160), np.int32)
    for _ in range(2):
        for source, n in [
            (x, 16),
            (x, 1),
            (x, 0),
            (x, 9),
            (x[1:], 16),
            (x.astype("i2"), 16),
            (x, -16),
        ]:
            add[(1,)](source, source, out := np.zeros(16, source.dtype), n)
            assert out.tolist() == [2 * source[i] * (i < n) for i in range(16)]
        for value in (2**31 - 1, 2**31 + 1, 2**63 + 1, 1, True):
            put[(1,)](out := np.zeros(1, np.uint64), value)
            assert out[0] == value
        with pytest.raises(xpu.LaunchError, match="read-only"):
            add[(1,)](x, x, frozen, 16)


@on_cpu
def test_a_repeated_launch_notices_each_difference_between_tensors(device):
    torch = pytest.importorskip("torch")
    x, freed = torch.arange(40.0), torch.zeros(16)
    freed.untyped_storage().resize_(0)
    for _ in range(2):
        for source in (x, x[1:], x[4:], x.int(), torch.nn.Parameter(x)):
            add[(1,)](source, source, out := torch.zeros(16, dtype=source.dtype), 16)
            assert torch.equal(out, 2 * source[:16])
        add[(1,)](torch.zeros(0), x, x, 0)
        for wrong, n, complaint in [
            (freed, 0, "has no memory"),
            (x._neg_view(), 16, "lazily negated"),
            (x.to_sparse(), 16, "sparse"),
        ]:
            with pytest.raises(xpu.LaunchError, match=complaint):
                add[(1,)](wrong, x, x, n)


def test_empty_arrays_and_grids(device):
    empty, x = np.zeros(0, np.float32), np.ones(16, np.float32)
    add[(1,)](empty, empty, empty, 0)
    for grid in [(0,), (1, 0), (1, 1, 0)]:
        add[grid](x, x, x, 16)
    assert (x == 1).all()


@xpu.jit
def number_programs(out):
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    tl.store(out + (z * tl.num_programs(1) + y) * tl.num_programs(0) + x, x + 10 * y + 100 * z)


def test_three_grid_axes(device):
    number_programs[lambda meta: meta["out"].shape[::-1]](out := np.zeros((2, 3, 5), np.int32))
    z, y, x = np.indices(out.shape)
    np.testing.assert_array_equal(out, x + 10 * y + 100 * z)


@pytest.mark.devices("cpu", "emulate:pvc")
@pytest.mark.parametrize("programs", [3, 11, 20])
def test_a_grid_in_slices(device, monkeypatch, programs):
    monkeypatch.setattr(slices, "MAX_WORK_ITEMS", programs * (1 if device == "cpu" else 64))
    test_three_grid_axes(device)


@xpu.jit
def mark_last(out):
    if tl.program_id(0) == tl.num_programs(0) - 1:
        tl.store(out, tl.program_id(0))


@pytest.mark.devices("emulate:pvc", "gpu")
def test_more_than_2_to_the_31_work_items(device, is_simulated):
    if is_simulated:
        pytest.skip("too many threads to simulate; test_a_grid_in_slices takes the same path")
    mark_last[(2**21 + 3,)](out := np.zeros(1, np.int32), num_warps=64)
    assert out[0] == 2**21 + 2


@xpu.jit
def mark_rows(x, pitch, n):
    tl.store(x + tl.program_id(0).to(tl.int64) * pitch, 1)
    tl.store(x + n - 1, 2)


@pytest.mark.devices("interpret", "cpu", pytest.param("emulate:pvc", marks=pytest.mark.wide))
def test_an_array_of_more_than_2_to_the_31_elements(device):
    x = np.zeros(2**31 + 64, np.int8)
    mark_rows[(3,)](x, 2**30, x.size)
    assert x[[0, 2**30, 2**31, 2**31 + 1, -1]].tolist() == [1, 1, 1, 0, 2]


@on_cpu
def test_reinterpret(device):
    words = np.zeros(2, np.uint16)
    put[(1,)](xpu.reinterpret(words, tl.float32), 1.5)
    assert words.tobytes() == struct.pack("f", 1.5)


@on_interpreter
def test_standard_interfaces(device):
    x, out = np.arange(32.0)[::2], np.zeros(16)

    class Packed:
        def __dlpack__(self, **asked):
            return x.__dlpack__(**asked)

    class Described:
        __array_interface__ = out.__array_interface__

    copy[(1,)](Packed(), Described(), 16, 2, 1)
    np.testing.assert_array_equal(out, x)
    x.flags.writeable = False
    with pytest.raises(xpu.LaunchError, match="'out' is read-only"):
        copy[(1,)](Described(), Packed(), 16, 1, 2)


@xpu.jit
def move_block(source, destination):
    destination.store([0, 0], source.load([2, 8]))


def test_descriptors_from_the_host(device):
    x, out = np.arange(64, dtype=np.float32).reshape(4, 16), np.zeros((4, 16), np.float32)
    source = xpu.TensorDescriptor.from_tensor(x, [4, 16], padding="nan")
    move_block[(1,)](source, xpu.TensorDescriptor.from_tensor(out, [4, 16]))
    np.testing.assert_array_equal(out, np.pad(x[2:, 8:], [(0, 2), (0, 8)], constant_values=np.nan))
    with pytest.raises(xpu.LaunchError, match="last stride of 16"):
        xpu.TensorDescriptor.from_tensor(x.T, [4, 4])


def test_a_read_only_array_may_be_read_but_not_stored_to(device):
    x, out = np.frombuffer(bytes(64), np.float32), np.ones(16, np.float32)
    with pytest.raises(xpu.LaunchError, match="'out' is read-only, but add stores to it"):
        add[(1,)](out, out, x, 16)
    add[(1,)](x, x, out, 16)
    assert not out.any()


@on_interpreter
@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        (np.zeros(4, ">f4"), "foreign byte order"),
        (np.zeros(4, np.complex64), "elements of type complex64"),
        (np.zeros(4, object), "elements of type object"),
        (np.zeros(17, np.uint8)[1:].view(np.float32), "no multiple of its element size"),
        ([1.0, 2.0], "is of type list"),
        (SimpleNamespace(), "is of type SimpleNamespace"),
        (2**64, "does not fit in 64 bits"),
    ],
)
def test_a_bad_argument_is_refused_by_name(device, value, complaint):
    x = np.ones(16, np.float32)
    with pytest.raises(xpu.LaunchError, match=f"argument 'y' .*{complaint}"):
        add[(1,)](x, value, x, 4)


@on_interpreter
@pytest.mark.parametrize("grid", [(), (1, 1, 1, 1), (-1,), (1.0,), (2**31,), 4, None, "1"])
def test_a_bad_grid_is_refused(device, grid):
    with pytest.raises(xpu.LaunchError, match="the grid must be"):
        put[grid](np.zeros(1), 2)


@on_interpreter
@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({}, "missing 1 required positional argument: 'value'"),
        ({"value": 2, "BLOK": 4}, "put has no parameter 'BLOK'"),
        ({"value": 2, "num_warps": 3}, "power of two"),
        ({"value": 2, "num_stages": "2"}, "whole number"),
        ({"value": 2, "grf_mode": "512"}, "grf_mode"),
        ({"value": 2, "num_ctas": 2}, "num_ctas=2 is not supported"),
        ({"value": 2, "cluster_dims": [2, 1, 1]}, "no clusters"),
        ({"value": 2, "default_dot_input_precision": "ieee"}, "TRITON_F32_DEFAULT"),
    ],
)
def test_a_bad_call_is_refused(device, keywords, complaint):
    with pytest.raises(xpu.TritonError, match=complaint):
        put[(1,)](np.zeros(1), **keywords)


@on_cpu
def test_instances_of_one_class_may_offer_different_interfaces(device):
    host, there = np.zeros(1, np.int32), xpu.zeros(1, np.int32)
    with pytest.raises(xpu.LaunchError, match="'out' is of type SimpleNamespace"):
        put[1,](SimpleNamespace(), 5)
    for array, name in [(host, "__array_interface__"), (there, "__sycl_usm_array_interface__")]:
        put[1,](SimpleNamespace(**{name: getattr(array, name)}), 5)
        assert np.asarray(array)[0] == 5
    put[1,](weakref.proxy(host), 6)  # which claims to be an instance of ndarray
    assert host[0] == 6


def test_the_options_of_intels_back_end(device):
    out = np.zeros(1, np.int32)
    hints = dict.fromkeys(["loop_distribute", "code_sinking", "generate_native_code"], True)
    put[1,](out, 3, arch=None, cluster_dims=(1, 1, 1), sanitize_overflow=False, **hints)
    assert out[0] == 3
    with pytest.warns(UserWarning, match="may hang"):
        xpu.jit(put.fn)[1,](out, 5, launch_cooperative_grid=True)
    assert out[0] == 5
