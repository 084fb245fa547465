// RUN: xpu-opt %s --configure=target=pvc --lane-lower-atomics | filecheck %s --check-prefix=LOOP
// RUN: xpu-opt %s --configure=target=cri --lane-lower-atomics | filecheck %s --check-prefix=NATIVE

// Without an f16 atomic add, a compare-exchange loop updates the enclosing word.
// LOOP: scf.while
// LOOP: arith.addf {{.*}} : f16
// LOOP: xe.atomic {{.*}}kind = "cas"{{.*}}sem = "release"{{.*}} : i32
// NATIVE: xe.atomic {{.*}}kind = "fadd"{{.*}} : f16
tt.func @add(%base: i64, %at: i32, %x: f16) -> f16 {
  %old = xe.atomic %base, %at, %x {kind = "fadd", operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>, scope = "gpu", sem = "release"} : f16
  tt.return %old : f16
}
