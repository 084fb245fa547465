// RUN: xpu-opt %s --lower-to-spirv --hide-operands | filecheck %s

// Only the unsigned division by a variable gets a copy.
// CHECK-LABEL: "quotients"
// CHECK: %[[COPY:.*]] = spirv.BitwiseXor
// CHECK-NEXT: spirv.UDiv %[[COPY]],
// CHECK-NOT: spirv.BitwiseXor
// CHECK: spirv.Return
tt.func public @quotients(%p: i64, %x: i32, %y: i32) {
  %seven = arith.constant 7 : i32
  %0 = arith.divui %x, %y : i32
  %1 = arith.divsi %0, %y : i32
  %2 = arith.remui %1, %seven : i32
  xe.store %p, %y, %2 {alignment = 4 : i32}
  tt.return
}
