// RUN: xpu-opt %s --lower-to-spirv --hide-operands | filecheck %s

// Only the 64-bit product gets a copy.
// CHECK-LABEL: "products"
// CHECK: %[[COPY:.*]] = spirv.BitwiseXor
// CHECK-NEXT: spirv.CL.u_mul_hi %[[COPY]],
// CHECK-NOT: spirv.BitwiseXor
// CHECK: spirv.Return
tt.func public @products(%p: i64, %x: i64, %y: i32) {
  %0 = tt.mulhiui %x, %p : i64
  %1 = tt.mulhiui %y, %y : i32
  xe.store %0, %y, %1 {alignment = 4 : i32}
  tt.return
}
