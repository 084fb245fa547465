// RUN: xpu-opt %s --licm | filecheck %s

// The product leaves both loops and the sum the inner one. The load sees the store.
// CHECK-LABEL: @each_op_goes_as_far_as_it_can
// CHECK: arith.muli %n, %n
// CHECK-NEXT: scf.for %i
// CHECK-NEXT: arith.addi %square, %i
// CHECK-NEXT: scf.for %j
// CHECK-NEXT: tt.load
tt.func public @each_op_goes_as_far_as_it_can(%out: !tt.ptr<i32>, %n: i32) {
  %one = arith.constant 1 : i32
  scf.for %i = %one to %n step %one : i32 {
    scf.for %j = %one to %n step %one : i32 {
      %square = arith.muli %n, %n : i32
      %step = arith.addi %square, %i : i32
      %old = tt.load %out : !tt.ptr<i32>
      %new = arith.addi %old, %step : i32
      tt.store %out, %new : !tt.ptr<i32>
    }
  }
  tt.return
}
