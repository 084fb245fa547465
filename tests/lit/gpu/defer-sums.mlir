// RUN: xpu-opt %s --defer-sums | filecheck %s

// The loop adds elementwise, and the lanes meet once, after it.
// CHECK: scf.for
// CHECK-NOT: tt.reduce
// CHECK: arith.addf {{.*}} : tensor<64xf32>
// CHECK-NOT: tt.reduce
// CHECK: scf.yield
// CHECK: tt.reduce
tt.func public @total(%x: !tt.ptr<f32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %init = arith.constant 2.0 : f32
  %p = tt.splat %x : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %total = scf.for %i = %zero to %n step %one iter_args(%so_far = %init) -> (f32) : i32 {
    %tile = tt.load %p : tensor<64x!tt.ptr<f32>>
    %sum = "tt.reduce"(%tile) <{axis = 0 : i32}> ({
    ^bb0(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      tt.reduce.return %c : f32
    }) : (tensor<64xf32>) -> f32
    %next = arith.addf %so_far, %sum : f32
    scf.yield %next : f32
  }
  tt.store %x, %total : !tt.ptr<f32>
  tt.return
}
