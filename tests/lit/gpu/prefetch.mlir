// RUN: xpu-opt %s --ttgir-pipeline --plan-accesses --licm --prefetch=num-stages=3 | filecheck %s
// RUN: xpu-opt %s --planned-pipeline='num-stages=3' | filecheck %s
// RUN: xpu-opt %s --planned-pipeline='num-stages=1' | filecheck %s --check-prefix=NONE

// Three stages keep two iterations of both operands in flight.
// CHECK-COUNT-4: plan.prefetch
// CHECK-NOT: plan.prefetch
// CHECK: scf.for
// CHECK-COUNT-2: plan.prefetch
// CHECK-NOT: plan.prefetch
// NONE-NOT: plan.prefetch
tt.func public @gemm(%a: !tt.ptr<f16>, %c: !tt.ptr<f32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %step = arith.constant 32 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.extsi %n : i32 to i64
  %init = arith.constant dense<0.0> : tensor<32x32xf32>
  %d = tt.make_tensor_descriptor %a, [%n, %n], [%pitch, %one] : <f16>, <32x32xf16>
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %init) -> (tensor<32x32xf32>) : i32 {
    %x = tt.descriptor_load %d[%zero, %k] : !tt.tensordesc<32x32xf16> -> tensor<32x32xf16>
    %y = tt.descriptor_load %d[%k, %zero] : !tt.tensordesc<32x32xf16> -> tensor<32x32xf16>
    %next = tt.dot %x, %y, %acc : tensor<32x32xf16> * tensor<32x32xf16> -> tensor<32x32xf32>
    scf.yield %next : tensor<32x32xf32>
  }
  %out = tt.make_tensor_descriptor %c, [%n, %n], [%pitch, %one] : <f32>, <32x32xf32>
  tt.descriptor_store %out[%zero, %zero], %sum : !tt.tensordesc<32x32xf32>, tensor<32x32xf32>
  tt.return
}
