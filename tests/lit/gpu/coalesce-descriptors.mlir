// RUN: xpu-opt %s -tritongpu-coalesce | filecheck %s

// Lanes take 16 bytes each along the descriptor's rows, which are a transposed load's columns.
// CHECK:      #blocked = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [1, 16], warpsPerCTA = [4, 1], order = [1, 0]}>
// CHECK-NEXT: #blocked1 = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [16, 1], warpsPerCTA = [1, 4], order = [0, 1]}>
// CHECK:      tt.descriptor_load {{.*}} -> tensor<16x64xf32, #blocked>
// CHECK:      tt.descriptor_load {{.*}} -> tensor<64x16xf32, #blocked1>
tt.func @f(%d: !tt.tensordesc<16x64xf32>, %n: i32) {
  %plain = tt.descriptor_load %d[%n, %n] : !tt.tensordesc<16x64xf32> -> tensor<16x64xf32>
  %turned = tt.descriptor_load %d[%n, %n] {ttig.block_io = "column_major"} : !tt.tensordesc<16x64xf32> -> tensor<64x16xf32>
  tt.return
}
