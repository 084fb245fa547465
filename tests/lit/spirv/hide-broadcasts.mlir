// RUN: xpu-opt %s --lower-to-spirv --hide-broadcasts | filecheck %s

// CHECK-LABEL: "difference"
// CHECK: %[[THIRD:.*]] = spirv.GroupNonUniformShuffle
// CHECK: %[[COPY:.*]] = spirv.BitwiseOr %[[THIRD]],
// CHECK-NEXT: spirv.ISub %[[COPY]],
module attributes {xe.target = "dg2"} {
  tt.func public @difference(%p: i64, %x: i64) {
    %lane = arith.constant 3 : i32
    %0 = xe.shuffle %x, %lane : i64
    %1 = arith.subi %0, %x : i64
    xe.store %p, %p, %1 {alignment = 8 : i32}
    tt.return
  }
}
