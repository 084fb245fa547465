// RUN: xpu-opt %s --cpu-share-buffers | filecheck %s

// %outer is read on every iteration, so %inner cannot take its bytes. %late can take those of either.
// CHECK-LABEL: @lives
// CHECK-DAG: %outer = xe.alloc {size = 1024 : i32}
// CHECK-DAG: %inner = xe.alloc {size = 4096 : i32}
// CHECK-NOT: xe.alloc
// CHECK: xe.load %outer
// CHECK: xe.store %inner
// CHECK: xe.store %inner
tt.func public @lives(%n: i32, %step: i32) {
  %zero = arith.constant 0 : i32
  %outer = xe.alloc {size = 1024 : i32} : !xe.private
  scf.for %k = %zero to %n step %step : i32 {
    %x = xe.load %outer, %zero {alignment = 4 : i32, operandSegmentSizes = array<i32: 1, 1, 0, 0>} : i32
    %inner = xe.alloc {size = 2048 : i32} : !xe.private
    xe.store %inner, %zero, %x {alignment = 4 : i32}
  }
  %late = xe.alloc {size = 4096 : i32} : !xe.private
  xe.store %late, %zero, %n {alignment = 4 : i32}
  tt.return
}
