// RUN: xpu-opt %s --split-input-file --lower-to-spirv | filecheck %s

// On a GPU, a register that is repeated is computed once, and one that is unused not at all.
// CHECK-LABEL: "repeats"
// CHECK-NOT: spirv.FAdd
// CHECK: spirv.FMul
// CHECK-NOT: spirv.F
// CHECK: spirv.Store
tt.func public @repeats(%p: i64, %x: f32, %y: f32) {
  %0 = xe.pick %x, %y {indices = array<i32: 0, 0, 0, 1>} : vector<4xf32>
  %1 = arith.mulf %0, %0 : vector<4xf32>
  %2 = arith.addf %0, %0 : vector<4xf32>
  %3 = xe.pick %1, %2 {indices = array<i32: 0, 2>} : vector<2xf32>
  xe.store %p, %p, %3 {alignment = 4 : i32}
  tt.return
}

// -----

// Bits that go back as they came need no instruction, whatever they were called on the way.
// CHECK-LABEL: "round_trip"
// CHECK: %[[V:.*]] = spirv.Load {{.*}} : vector<2xi32>
// CHECK-NEXT: spirv.Store %{{.*}}, %[[V]]
tt.func public @round_trip(%p: i64) {
  %0 = xe.load %p, %p {alignment = 4 : i32, operandSegmentSizes = array<i32: 1, 1, 0, 0>} : vector<2xi32>
  %1 = xe.repack %0 : vector<4xf16>
  %2 = xe.pick %1 {indices = array<i32: 2, 3, 0, 1>} : vector<4xf16>
  %3 = xe.repack %2 : vector<2xi32>
  %4 = xe.pick %3 {indices = array<i32: 1, 0>} : vector<2xi32>
  xe.store %p, %p, %4 {alignment = 4 : i32}
  tt.return
}

// -----

// On the CPU, vectors stay vectors, in the lengths that SPIR-V has.
// CHECK-LABEL: "vectors"
// CHECK: spirv.FAdd {{.*}} : vector<16xf32>
// CHECK: spirv.FAdd {{.*}} : vector<8xf32>
// CHECK-NOT: spirv.CompositeExtract
module attributes {xe.target = "cpu"} {
  tt.func public @vectors(%p: i64) {
    %0 = xe.load %p, %p {alignment = 4 : i32, operandSegmentSizes = array<i32: 1, 1, 0, 0>} : vector<24xf32>
    %1 = arith.addf %0, %0 : vector<24xf32>
    xe.store %p, %p, %1 {alignment = 4 : i32}
    tt.return
  }
}
