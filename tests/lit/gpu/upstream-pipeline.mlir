// RUN: xpu-opt %s -tritonintelgpu-pipeline=num-stages=3 | filecheck %s
// RUN: xpu-opt %s -tritonintelgpu-materialize-block-pointer -tritonintelgpu-pipeline=num-stages=3 | filecheck %s

// Upstream's name works alone or after its other passes, and takes upstream's option.
// CHECK-COUNT-2: plan.prefetch
// CHECK-NOT:     plan.prefetch
// CHECK:         scf.for
// CHECK:         plan.load
// CHECK:         plan.prefetch
// CHECK-NOT:     plan.{{load|prefetch}}
#mma = #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 2, threadsPerWarp = 16, warpsPerCTA = [1, 1], repCluster = [1, 1]}>
!a = tensor<8x32xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
!b = tensor<32x16xf16, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
!c = tensor<8x16xf32, #mma>
tt.func @f(%p: !tt.ptr<f16>, %k: i32, %pitch: i64, %b: !b, %start: !c) -> !c {
  %c0 = arith.constant 0 : i32
  %c32 = arith.constant 32 : i32
  %one = arith.constant 1 : i64
  %d = tt.make_tensor_descriptor %p, [%c32, %k], [%pitch, %one] : <f16>, <8x32xf16>
  %sum = scf.for %i = %c0 to %k step %c32 iter_args(%c = %start) -> !c : i32 {
    %a = tt.descriptor_load %d[%c0, %i] : !tt.tensordesc<8x32xf16> -> !a
    %next = tt.dot %a, %b, %c : !a * !b -> !c
    scf.yield %next : !c
  }
  tt.return %sum : !c
}
