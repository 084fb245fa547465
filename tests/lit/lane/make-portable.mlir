// RUN: xpu-opt %s --configure=target=cri --lane-make-portable | filecheck %s

// The CPU device lacks cri's fp8 conversion and its f16 atomic add. The module is still for cri.
// CHECK: xe.target = "cri"
// CHECK-NOT: tt.fp_to_fp
// CHECK: xe.atomic {{.*}}kind = "cas"
tt.func @add(%base: i64, %at: i32, %x: f8E5M2) -> f16 {
  %wide = tt.fp_to_fp %x : f8E5M2 -> f16
  %old = xe.atomic %base, %at, %wide {kind = "fadd", operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>, scope = "gpu", sem = "relaxed"} : f16
  tt.return %old : f16
}
