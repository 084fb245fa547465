// RUN: xpu-opt %s --select-dpas | filecheck %s

// Four warps share a square product as 2 x 2. The matrix engine has no f32, so that dot takes FMAs.
// CHECK: #mma = #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 2, threadsPerWarp = 16, warpsPerCTA = [2, 2]
// CHECK-LABEL: @halves
// CHECK: tt.dot {{.*}}DPAS on f16 x f16{{.*}} -> tensor<64x64xf32, #mma>
tt.func @halves(%a: tensor<64x64xf16>, %c: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %d = tt.dot %a, %a, %c : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
  tt.return %d : tensor<64x64xf32>
}

// CHECK-LABEL: @singles
// CHECK: tt.dot {{.*}}FMA{{.*}} -> tensor<64x64xf32, #blocked>
tt.func @singles(%a: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %d = tt.dot %a, %a, %a : tensor<64x64xf32> * tensor<64x64xf32> -> tensor<64x64xf32>
  tt.return %d : tensor<64x64xf32>
}
