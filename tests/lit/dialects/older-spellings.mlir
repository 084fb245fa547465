// RUN: xpu-opt %s | filecheck %s

// What upstream has renamed is read under both names, and printed under the newer.
// CHECK:      #blocked = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [1], order = [0]}>
// CHECK-NEXT: module attributes {"ttg.num-warps" = 1 : i32, ttig.support_dpas}
// CHECK-NEXT: @f(%p: tensor<16x!tt.ptr<f32>, #blocked>, %d: !tt.tensordesc<16xf32>, %n: i32, %c: i1)
// CHECK-NEXT: tt.load %p {cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_first>} :
// CHECK-NEXT: tt.load %p {cachePolicy = #tt.cache_policy<cache_modifier = ca, eviction_policy = evict_normal>} :
// CHECK-NEXT: ttig.prefetch %p {cache = 1 : i32, evict = 1 : i32, isVolatile = false} :
// CHECK-NEXT: tt.descriptor_load %d[%n] : !tt.tensordesc<16xf32> -> tensor<16xf32>
// CHECK-NEXT: ttg.barrier all
// CHECK-NEXT: tt.assert %c, "holds" : i1
// CHECK-NEXT: arith.cmpi slt, %n, %n : i32
#b = #triton_gpu.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [1], order = [0], CTAsPerCGA = [1], CTASplitNum = [1], CTAOrder = [0]}>
!pointers = tensor<16x!tt.ptr<f32, 1>, #b>
builtin.module attributes {"triton_gpu.num-warps" = 1 : i32, triton_intel_gpu.support_dpas} {
  tt.func @f(%p: !pointers, %d: !tt.tensordesc<tensor<16xf32>>, %n: i32, %c: i1) {
    %0 = tt.load %p evictionPolicy = evict_first cacheModifier = cg : !pointers
    %1 = tt.load %p {cache = 2 : i32, evict = 1 : i32, isVolatile = false, boundaryCheck = array<i32>} : !pointers
    triton_intel_gpu.prefetch %p {operandSegmentSizes = array<i32: 1, 0, 0>} : !pointers
    %2 = tt.experimental_descriptor_load %d[%n] : !tt.tensordesc<tensor<16xf32>> -> tensor<16xf32>
    gpu.barrier
    cf.assert %c, "holds"
    %3 = arith.cmpi "slt", %n, %n : i32
    tt.return
  }
}
