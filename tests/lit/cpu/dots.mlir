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
