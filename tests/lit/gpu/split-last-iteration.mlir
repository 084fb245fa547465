// RUN: xpu-opt %s --split-last-iteration | filecheck %s

// The loop has no mask. In the iteration that may be left, the condition is part of the mask.
// CHECK: scf.for
// CHECK-NOT: scf.if
// CHECK: tt.load %{{[^,]*}} :
// CHECK: scf.if
// CHECK-NOT: scf.if
// CHECK: %[[MASK:.*]] = arith.ori
// CHECK: tt.load %{{.*}}, %[[MASK]]
tt.func private @pages(%p: tensor<16x16x!tt.ptr<f16>>, %mask: tensor<16x16xi1>, %length: i32) -> tensor<16x16xf32> {
  %zero = arith.constant 0 : i32
  %page = arith.constant 16 : i32
  %init = arith.constant dense<0.0> : tensor<16x16xf32>
  %sum = scf.for %start = %zero to %length step %page iter_args(%acc = %init) -> (tensor<16x16xf32>) : i32 {
    %end = arith.addi %start, %page : i32
    %is_last = arith.cmpi sgt, %end, %length : i32
    %x = scf.if %is_last -> (tensor<16x16xf16>) {
      %some = tt.load %p, %mask : tensor<16x16x!tt.ptr<f16>>
      scf.yield %some : tensor<16x16xf16>
    } else {
      %all = tt.load %p : tensor<16x16x!tt.ptr<f16>>
      scf.yield %all : tensor<16x16xf16>
    }
    %next = tt.dot %x, %x, %acc : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf32>
    scf.yield %next : tensor<16x16xf32>
  }
  tt.return %sum : tensor<16x16xf32>
}
