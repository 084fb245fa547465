// RUN: xpu-opt %s --allocate-local-memory | filecheck %s

// A buffer that a loop uses again waits for the readers of the iteration before.
// CHECK: ttg.shared = 64
// CHECK: scf.for
// CHECK-NEXT: xe.barrier
// CHECK-NEXT: xe.alloc
tt.func public @again(%n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  scf.for %i = %zero to %n step %one : i32 {
    %buffer = xe.alloc {size = 64 : i32} : !xe.local
    xe.store %buffer, %zero, %i {alignment = 4 : i32}
    xe.barrier
    %x = xe.load %buffer, %zero {alignment = 4 : i32, operandSegmentSizes = array<i32: 1, 1, 0, 0>} : i32
  }
  tt.return
}
