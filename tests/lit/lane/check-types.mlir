// RUN: xpu-opt %s --configure=target=dg2 --lane-check-types --verify-diagnostics
// RUN: xpu-opt %s --configure=target=pvc --lane-check-types | filecheck %s

// CHECK: arith.extf
tt.func @widen(%x: f32) -> f64 {
  // expected-error @+1 {{dg2 has no float64}}
  %y = arith.extf %x : f32 to f64
  tt.return %y : f64
}
