// RUN: xpu-opt %s --adopt-program-size | filecheck %s
// RUN: xpu-opt %s --configure | filecheck %s

// CHECK: "ttg.num-warps" = 2 : i32, "ttg.threads-per-warp" = 32 : i32
#blocked = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [2], order = [0]}>
tt.func @tile(%x: tensor<64xf32, #blocked>) {
  tt.return
}
