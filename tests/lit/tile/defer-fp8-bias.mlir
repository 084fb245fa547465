// RUN: xpu-opt %s --configure='target=pvc' --defer-fp8-bias | filecheck %s

// A sum from zero is scaled back once, after its loop. One from elsewhere is left alone.
// CHECK:     scf.for
// CHECK:     %[[SMALL:.*]] = xe.widen_e4m3 %a
// CHECK:     tt.dot %[[SMALL]], %b, %sum
// CHECK:     scf.yield
// CHECK:     %[[TOTAL:.*]] = arith.mulf %total
// CHECK-NOT: arith.mulf
// CHECK:     tt.dot %again, %b, %[[TOTAL]]
// CHECK-NOT: arith.mulf
tt.func @sums(%a: tensor<8x16xf8E4M3FN>, %b: tensor<16x16xf16>, %n: i32) -> tensor<8x16xf32> {
  %zero = arith.constant dense<0.0> : tensor<8x16xf32>
  %one = arith.constant 1 : i32
  %total = scf.for %i = %one to %n step %one iter_args(%sum = %zero) -> (tensor<8x16xf32>) : i32 {
    %wide = tt.fp_to_fp %a : tensor<8x16xf8E4M3FN> -> tensor<8x16xf16>
    %next = tt.dot %wide, %b, %sum : tensor<8x16xf16> * tensor<16x16xf16> -> tensor<8x16xf32>
    scf.yield %next : tensor<8x16xf32>
  }
  %again = tt.fp_to_fp %a : tensor<8x16xf8E4M3FN> -> tensor<8x16xf16>
  %more = tt.dot %again, %b, %total : tensor<8x16xf16> * tensor<16x16xf16> -> tensor<8x16xf32>
  tt.return %more : tensor<8x16xf32>
}
