// RUN: xpu-opt %s --ttgir-pipeline='num-warps=1' --reload-operands | filecheck %s
// RUN: xpu-opt %s --ttgir-pipeline='num-warps=8' --reload-operands | filecheck %s --check-prefix=FITS

// In one warp the accumulator takes 128 registers, and so does A.
// CHECK: scf.for
// CHECK: tt.load {{.*}}tensor<32x128x!tt.ptr<f16>
// CHECK-NEXT: tt.dot
// FITS: tt.load {{.*}}tensor<32x128x!tt.ptr<f16>
// FITS: scf.for
tt.func public @kept(%a: !tt.ptr<f16>, %c: !tt.ptr<f32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %step = arith.constant 128 : i32
  %one = arith.constant 1 : i64
  %pitch = arith.extsi %n : i32 to i64
  %init = arith.constant dense<0.0> : tensor<32x64xf32>
  %rows = tt.make_tensor_descriptor %a, [%n, %n], [%pitch, %one] : <f16>, <32x128xf16>
  %columns = tt.make_tensor_descriptor %a, [%n, %n], [%pitch, %one] : <f16>, <128x64xf16>
  %x = tt.descriptor_load %rows[%zero, %zero] : !tt.tensordesc<32x128xf16> -> tensor<32x128xf16>
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %init) -> (tensor<32x64xf32>) : i32 {
    %y = tt.descriptor_load %columns[%k, %zero] : !tt.tensordesc<128x64xf16> -> tensor<128x64xf16>
    %next = tt.dot %x, %y, %acc : tensor<32x128xf16> * tensor<128x64xf16> -> tensor<32x64xf32>
    scf.yield %next : tensor<32x64xf32>
  }
  %out = tt.make_tensor_descriptor %c, [%n, %n], [%pitch, %one] : <f32>, <32x64xf32>
  tt.descriptor_store %out[%zero, %zero], %sum : !tt.tensordesc<32x64xf32>, tensor<32x64xf32>
  tt.return
}
