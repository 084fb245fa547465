// RUN: xpu-opt %s | xpu-opt | filecheck %s

// Layouts are printed under upstream's aliases, whatever they were called; slices stay inline.
// CHECK:      #blocked = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [2, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
// CHECK-NEXT: #mma = #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 2, threadsPerWarp = 16, warpsPerCTA = [2, 2], repCluster = [2, 1], A = [16, 16], B = [16, 16], C = [16, 16]}>
// CHECK-NEXT: module {
// CHECK-NEXT: @f(%a: tensor<32x32xf32, #mma>, %b: tensor<32xi32, #ttg.slice<{dim = 0, parent = #blocked}>>)
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [2, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#row = #ttg.slice<{dim = 0, parent = #rows}>
#engine = #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 2, threadsPerWarp = 16, warpsPerCTA = [2, 2], repCluster = [2, 1]}>
!tile = tensor<32x32xf32, #engine>
tt.func @f(%a: !tile, %b: tensor<32xi32, #row>) {
  tt.return
}
