// RUN: xpu-opt %s --lower-to-spirv --tie-addresses-to-masks | filecheck %s

// All lanes have one address, so the mask chooses it. An address with the lane in it is left alone.
// CHECK-LABEL: "bytes"
// CHECK: %[[CHOSEN:.*]] = spirv.Select %[[MASK:[0-9]+]],
// CHECK-NEXT: spirv.PredicatedLoadINTEL %[[CHOSEN]], %[[MASK]]
// CHECK-NOT: spirv.Select
// CHECK: spirv.PredicatedLoadINTEL
tt.func public @bytes(%p: i64, %n: i32) {
  %lane = xe.lane_id : i32
  %mask = arith.cmpi eq, %lane, %n : i32
  %zero = arith.constant 0 : i8
  %0 = xe.load %p, %n, %mask, %zero {alignment = 1 : i32, operandSegmentSizes = array<i32: 1, 1, 1, 1>} : i8
  %1 = xe.load %p, %lane, %mask, %0 {alignment = 1 : i32, operandSegmentSizes = array<i32: 1, 1, 1, 1>} : i8
  xe.store %p, %lane, %1 {alignment = 1 : i32}
  tt.return
}
