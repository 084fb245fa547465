// RUN: xpu-opt %s --configure=target=pvc --emulate | filecheck %s

// Two instructions of one shape become calls of one function.
// CHECK: xe.emulated = 1
// CHECK-NOT: xe.dpas
// CHECK: tt.call @[[NAME:[^(]*]](
// CHECK-NOT: xe.dpas
// CHECK: tt.call @[[NAME]](
// CHECK-NOT: xe.dpas
tt.func public @twice() {
  %a = arith.constant dense<0> : vector<8xi16>
  %b = arith.constant dense<0> : vector<8xi32>
  %c = arith.constant dense<0.0> : vector<8xf32>
  %d = xe.dpas %a, %b, %c {a_format = "f16", b_format = "f16"} : vector<8xf32>
  %e = xe.dpas %a, %b, %d {a_format = "f16", b_format = "f16"} : vector<8xf32>
  tt.return
}
