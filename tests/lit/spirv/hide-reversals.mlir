// RUN: xpu-opt %s --lower-to-spirv --hide-reversals | filecheck %s

// Bits 0 and 1 of the warp's id become bits 3 and 2, so one of them is copied first.
// CHECK-LABEL: "reversed"
// CHECK: %[[HIGH:.*]] = spirv.IMul
// CHECK: %[[COPY:.*]] = spirv.CL.u_max %[[HIGH]],
// CHECK-NEXT: spirv.BitwiseOr %[[COPY]],
tt.func public @reversed(%p: i64) {
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %eight = arith.constant 8 : i32
  %warp = xe.warp_id : i32
  %0 = arith.andi %warp, %one : i32
  %1 = arith.muli %0, %eight : i32
  %2 = arith.andi %warp, %two : i32
  %3 = arith.shli %2, %one : i32
  %4 = arith.ori %1, %3 : i32
  xe.store %p, %4, %4 {alignment = 4 : i32}
  tt.return
}
