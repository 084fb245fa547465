// RUN: xpu-opt %s --canonicalize --cse --licm --carry-offsets | filecheck %s

// Before `legalize` has seen them, such types and ops are left as they are.
// CHECK: arith.muli %w, %w : i4
// CHECK: arith.addi %n, %z : index
// CHECK: arith.ceildivui %one, %one
tt.func private @k(%n: index) -> (i4, index, i32) {
  %w = arith.constant 3 : i4
  %z = arith.constant 0 : index
  %two = arith.constant 2 : index
  %one = arith.constant 1 : i32
  %product = arith.muli %w, %w : i4
  %sum = arith.addi %n, %z : index
  %q = scf.for %i = %z to %two step %n iter_args(%x = %one) -> (i32) {
    %next = arith.ceildivui %one, %one : i32
    scf.yield %next : i32
  }
  tt.return %product, %sum, %q : i4, index, i32
}
