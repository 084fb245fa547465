// RUN: xpu-opt %s --dce | filecheck %s

// CHECK-LABEL: @only_effects_and_what_they_need
// CHECK-NEXT: scf.if %c {
// CHECK-NEXT: tt.store %out, %n
// CHECK-NEXT: }
// CHECK-NOT: tt.load
tt.func public @only_effects_and_what_they_need(%out: !tt.ptr<i32>, %n: i32, %c: i1) {
  %unused = scf.if %c -> (i32) {
    tt.store %out, %n : !tt.ptr<i32>
    %square = arith.muli %n, %n : i32
    scf.yield %square : i32
  } else {
    %read = tt.load %out : !tt.ptr<i32>
    scf.yield %read : i32
  }
  tt.return
}

// CHECK-LABEL: @a_count_that_nothing_reads
// CHECK: scf.while (%left = %n) : (i32) -> i32
tt.func public @a_count_that_nothing_reads(%out: !tt.ptr<i32>, %n: i32) {
  %one = arith.constant 1 : i32
  %r:2 = scf.while (%count = %one, %left = %n) : (i32, i32) -> (i32, i32) {
    %again = arith.cmpi sgt, %left, %one : i32
    scf.condition(%again) %count, %left : i32, i32
  } do {
  ^bb0(%c: i32, %l: i32):
    %more = arith.addi %c, %one : i32
    %less = arith.subi %l, %one : i32
    scf.yield %more, %less : i32, i32
  }
  tt.store %out, %r#1 : !tt.ptr<i32>
  tt.return
}
