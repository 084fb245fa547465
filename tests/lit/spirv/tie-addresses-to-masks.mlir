// RUN: xpu-opt %s --lower-to-spirv --tie-addresses-to-masks | filecheck %s

// All lanes have one address, so the mask chooses it. An address with the lane in it is left alone.
// CHECK-LABEL: "stores"
// CHECK: %[[CHOSEN:.*]] = spirv.Select %[[MASK:[0-9]+]],
// CHECK-NEXT: spirv.PredicatedStoreINTEL %[[CHOSEN]], %{{.*}}, %[[MASK]]
// CHECK-NOT: spirv.Select
// CHECK: spirv.PredicatedStoreINTEL
tt.func public @stores(%p: i64, %n: i32) {
  %lane = xe.lane_id : i32
  %mask = arith.cmpi eq, %lane, %n : i32
  xe.store %p, %n, %lane, %mask {alignment = 1 : i32}
  xe.store %p, %lane, %lane, %mask {alignment = 1 : i32}
  tt.return
}
