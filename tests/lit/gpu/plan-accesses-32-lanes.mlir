// RUN: xpu-opt %s --planned-pipeline | filecheck %s

// The register order of a 2D block is known for 16 lanes only.
// CHECK: tt.load {{.*}}no 2D block IO, because a warp has 32 lanes
// CHECK-NOT: plan.store
#l = #ttg.linear<{register = [[1,0],[2,0],[4,0]], lane = [[0,1],[0,2],[0,4],[0,8],[0,16]], warp = [], block = []}>
module attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = 32 : i32} {
tt.func public @f(%a: !tt.ptr<f32>, %c: !tt.ptr<f32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.extsi %n : i32 to i64
  %d = tt.make_tensor_descriptor %a, [%n, %n], [%pitch, %one] : <f32>, <8x32xf32>
  %e = tt.make_tensor_descriptor %c, [%n, %n], [%pitch, %one] : <f32>, <8x32xf32>
  %x = tt.descriptor_load %d[%zero, %zero] : !tt.tensordesc<8x32xf32> -> tensor<8x32xf32, #l>
  tt.descriptor_store %e[%zero, %zero], %x : !tt.tensordesc<8x32xf32>, tensor<8x32xf32, #l>
  tt.return
}
}
