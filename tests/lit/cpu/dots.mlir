// RUN: xpu-opt %s --configure=target=cpu --cpu-thin-dots --cpu-lower --split-input-file | filecheck %s

// The sums are read from the accumulator's buffer and written back to it. Only A and B get others.
// CHECK-LABEL: @in_place
// CHECK: %[[C:.*]] = xe.alloc {size = 8192 : i32}
// CHECK-NOT: size = 8192
// CHECK: xe.remark = "FMA on 6x16 sums in registers"
// CHECK-NOT: size = 8192
// CHECK-COUNT-6: math.fma {{.*}} : vector<16xf32>
// CHECK: xe.load %[[C]], %[[AT:[0-9]+]]
// CHECK: xe.store %[[C]], %[[AT]]
tt.func public @in_place(%x: f16, %count: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %start = arith.constant dense<0.0> : tensor<64x32xf32>
  %a = tt.splat %x : f16 -> tensor<64x16xf16>
  %b = tt.splat %x : f16 -> tensor<16x32xf16>
  %sum = scf.for %k = %zero to %count step %one iter_args(%c = %start) -> (tensor<64x32xf32>) : i32 {
    %d = tt.dot %a, %b, %c : tensor<64x16xf16> * tensor<16x32xf16> -> tensor<64x32xf32>
    scf.yield %d : tensor<64x32xf32>
  }
  tt.return
}

// -----

// A single row makes a sum, and the matrix gets no buffer.
// CHECK-LABEL: @one_row
// CHECK-NOT: size = 16384
// CHECK: math.fma
// CHECK-NOT: size = 16384
// CHECK: tt.return
tt.func public @one_row(%x: f32) {
  %c = arith.constant dense<0.0> : tensor<1x64xf32>
  %a = tt.splat %x : f32 -> tensor<1x64xf32>
  %b = tt.splat %x : f32 -> tensor<64x64xf32>
  %d = tt.dot %a, %b, %c : tensor<1x64xf32> * tensor<64x64xf32> -> tensor<1x64xf32>
  tt.return
}

// -----

// The rows end where the store's mask does, and the sums where the masks of both loads do.
// CHECK-LABEL: @edges
// CHECK: xe.remark = "FMA on 6x16 sums in registers"
// CHECK: %[[END:[0-9]+]] = arith.minsi
// CHECK: %[[DEPTH:[0-9]+]] = arith.maxsi %[[END]]
// CHECK: %[[ROWS:[0-9]+]] = arith.minsi %[[END]], %c12
// CHECK: scf.for {{.*}} to %[[ROWS]] step %c6
// CHECK: scf.for {{.*}} to %[[DEPTH]] step {{.*}} iter_args
tt.func public @edges(%p: !tt.ptr<f32>, %n: i32) {
  %c = arith.constant dense<0.0> : tensor<16x16xf32>
  %range = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %limit = tt.splat %n : i32 -> tensor<16xi32>
  %inside = arith.cmpi slt, %range, %limit : tensor<16xi32>
  %column = tt.expand_dims %inside {axis = 1 : i32} : tensor<16xi1> -> tensor<16x1xi1>
  %mask = tt.broadcast %column : tensor<16x1xi1> -> tensor<16x16xi1>
  %places = tt.splat %p : !tt.ptr<f32> -> tensor<16x16x!tt.ptr<f32>>
  %b = tt.load %places, %mask : tensor<16x16x!tt.ptr<f32>>
  %a = tt.trans %b {order = array<i32: 1, 0>} : tensor<16x16xf32> -> tensor<16x16xf32>
  %d = tt.dot %a, %b, %c : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  tt.store %places, %d, %mask : tensor<16x16x!tt.ptr<f32>>
  tt.return
}
