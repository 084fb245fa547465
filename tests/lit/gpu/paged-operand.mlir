// RUN: xpu-opt %s --ttgir-pipeline --align-strides --plan-accesses --move-dots-into-branches | filecheck %s

// B is laid out as [K / 8, N, 8], with a stride of 8 that only the launch knows. A branch loads it.
// CHECK: scf.if %whole
// CHECK: tt.load {{.*}} up to 16 bytes
// CHECK: tt.dot
// CHECK: } else {
// CHECK: tt.dot
module attributes {"ttg.num-warps" = 1 : i32, "xe.launch" = "[[1,1,1],[0,0,8,1],[]]"} {
  tt.func public @paged(%b: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %c: !tt.ptr<f32>, %stride: i32, %whole: i1) {
    %zero = arith.constant dense<0.0> : tensor<8x16xf32>
    %a = arith.constant dense<1.0> : tensor<8x64xf16>
    %none = arith.constant dense<0.0> : tensor<64x16xf16>
    %eight = arith.constant dense<8> : tensor<64x1xi32>
    %group = arith.constant dense<128> : tensor<64x1xi32>
    %k = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
    %ks = tt.expand_dims %k {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
    %q = arith.divsi %ks, %eight : tensor<64x1xi32>
    %r = arith.remsi %ks, %eight : tensor<64x1xi32>
    %far = arith.muli %q, %group : tensor<64x1xi32>
    %down = arith.addi %far, %r : tensor<64x1xi32>
    %n = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
    %ns = tt.expand_dims %n {axis = 0 : i32} : tensor<16xi32> -> tensor<1x16xi32>
    %strides = tt.splat %stride : i32 -> tensor<1x16xi32>
    %across = arith.muli %ns, %strides : tensor<1x16xi32>
    %downs = tt.broadcast %down : tensor<64x1xi32> -> tensor<64x16xi32>
    %acrosses = tt.broadcast %across : tensor<1x16xi32> -> tensor<64x16xi32>
    %offsets = arith.addi %downs, %acrosses : tensor<64x16xi32>
    %bs = tt.splat %b : !tt.ptr<f16> -> tensor<64x16x!tt.ptr<f16>>
    %p = tt.addptr %bs, %offsets : tensor<64x16x!tt.ptr<f16>>, tensor<64x16xi32>
    %y = scf.if %whole -> (tensor<64x16xf16>) {
      %loaded = tt.load %p : tensor<64x16x!tt.ptr<f16>>
      scf.yield %loaded : tensor<64x16xf16>
    } else {
      scf.yield %none : tensor<64x16xf16>
    }
    %sum = tt.dot %a, %y, %zero : tensor<8x64xf16> * tensor<64x16xf16> -> tensor<8x16xf32>
    %cs = tt.splat %c : !tt.ptr<f32> -> tensor<8x16x!tt.ptr<f32>>
    tt.store %cs, %sum : tensor<8x16x!tt.ptr<f32>>
    tt.return
  }
}
