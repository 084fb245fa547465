from xdsl_xpu.dialects import tt
from xdsl_xpu.dialects.text import parse_module
from xdsl_xpu.passes.analysis.underlying_objects import underlying_objects, written_parameters

SWAPPING = """
tt.func public @k(%a: !tt.ptr<i64>, %b: !tt.ptr<i64>, %c: !tt.ptr<i64>, %n: i32) {
  %r:2 = scf.for %i = %n to %n step %n iter_args(%p = %a, %q = %b)
      -> (!tt.ptr<i64>, !tt.ptr<i64>) : i32 {
    %next = tt.addptr %p, %i : !tt.ptr<i64>, i32
    scf.yield %q, %next : !tt.ptr<i64>, !tt.ptr<i64>
  }
  %x = tt.load %c : !tt.ptr<i64>
  %made = tt.int_to_ptr %x : i64 -> !tt.ptr<i64>
  tt.store TARGET, %x : !tt.ptr<i64>
  tt.return
}
"""


def objects_and_writes(target):
    kernel = tt.kernel_of(parse_module(SWAPPING.replace("TARGET", target), "k.mlir"))
    store = next(op for op in kernel.walk() if isinstance(op, tt.StoreOp))
    return underlying_objects(store.pointer), written_parameters(kernel)


def test_a_parameter_is_its_own_root():
    assert objects_and_writes("%b") == ({1}, {1})


def test_pointers_that_trade_places_have_both_roots():
    assert objects_and_writes("%r#0") == ({0, 1}, {0, 1})


def test_a_pointer_from_an_integer_may_write_anything():
    assert objects_and_writes("%made") == (None, {0, 1, 2})
