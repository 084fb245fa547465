// RUN: xpu-opt %s --ttgir-pipeline --version-full-tiles --plan-accesses | filecheck %s
// RUN: xpu-opt %s --planned-pipeline | filecheck %s

// A tile that lies wholly inside needs no masks.
// CHECK: scf.if
// CHECK-NEXT: %[[X:.*]] = tt.load %[[P:[^,]*]] {
// CHECK-NEXT: tt.store %[[P]], %[[X]] {
// CHECK-NEXT: } else {
// CHECK-NEXT: tt.load %[[P]], %
tt.func public @touch(%x: !tt.ptr<f32>, %n: i32) {
  %i = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %ns = tt.splat %n : i32 -> tensor<1024xi32>
  %inside = arith.cmpi slt, %i, %ns : tensor<1024xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>>
  %p = tt.addptr %xs, %i : tensor<1024x!tt.ptr<f32>>, tensor<1024xi32>
  %tile = tt.load %p, %inside : tensor<1024x!tt.ptr<f32>>
  tt.store %p, %tile, %inside : tensor<1024x!tt.ptr<f32>>
  tt.return
}
