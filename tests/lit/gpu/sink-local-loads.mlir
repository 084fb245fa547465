// RUN: xpu-opt %s --sink-local-loads | filecheck %s

// A read of local memory moves down to its first use, but never past a barrier.
// CHECK: %square = arith.mulf
// CHECK-NEXT: %first = xe.load
// CHECK-NEXT: %sum = arith.addf
// CHECK-NEXT: %second = xe.load
// CHECK-NEXT: xe.barrier
tt.func @reads(%at: i32, %x: f32) -> (f32, f32) {
  %buffer = xe.alloc {size = 64 : i32} : !xe.local
  %first = xe.load %buffer, %at {alignment = 4 : i32, operandSegmentSizes = array<i32: 1, 1, 0, 0>} : f32
  %second = xe.load %buffer, %at {alignment = 4 : i32, operandSegmentSizes = array<i32: 1, 1, 0, 0>} : f32
  %square = arith.mulf %x, %x : f32
  %sum = arith.addf %first, %square : f32
  xe.barrier
  tt.return %sum, %second : f32, f32
}
