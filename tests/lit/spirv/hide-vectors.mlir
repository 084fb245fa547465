// RUN: xpu-opt %s --lower-to-spirv --hide-vectors | filecheck %s

// Two of the products go into a second, shorter vector, whose first element becomes a copy.
// CHECK-LABEL: "two_lengths"
// CHECK-NOT: spirv.ShiftRight
// CHECK: spirv.Store
// CHECK: %[[BITS:.*]] = spirv.ShiftRightLogical
// CHECK-NEXT: %[[COPY:.*]] = spirv.Bitcast %[[BITS]]
// CHECK-NEXT: %[[V:.*]] = spirv.CompositeConstruct %[[COPY]], %{{.*}} : vector<2xf32>
// CHECK-NEXT: spirv.Store %{{.*}}, %[[V]]
tt.func public @two_lengths(%p: i64, %q: i64) {
  %0 = xe.load %p, %p {alignment = 16 : i32, operandSegmentSizes = array<i32: 1, 1, 0, 0>} : vector<4xf32>
  %1 = arith.mulf %0, %0 : vector<4xf32>
  xe.store %p, %p, %1 {alignment = 16 : i32}
  %2 = xe.pick %1 {indices = array<i32: 0, 1>} : vector<2xf32>
  xe.store %q, %q, %2 {alignment = 8 : i32}
  tt.return
}
