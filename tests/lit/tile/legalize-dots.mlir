// RUN: xpu-opt %s --configure='target=pvc' --legalize-dots | filecheck %s --check-prefix=PVC
// RUN: xpu-opt %s --configure='target=dg2' --legalize-dots | filecheck %s --check-prefix=DG2

// Only tf32 holds both f16 and bf16, and dg2 lacks it.
// PVC: tt.dot {{.*}} inputPrecision = tf32 : tensor<8x16xf32> * tensor<16x16xf32>
// DG2: tt.dot %{{\w+}}, %{{\w+}}, %c : tensor<8x16xf32> * tensor<16x16xf32>
tt.func @mixed(%a: tensor<8x16xf16>, %b: tensor<16x16xbf16>, %c: tensor<8x16xf32>) -> tensor<8x16xf32> {
  %d = tt.dot %a, %b, %c : tensor<8x16xf16> * tensor<16x16xbf16> -> tensor<8x16xf32>
  tt.return %d : tensor<8x16xf32>
}

// The 8-lane engine has no f16 accumulator.
// PVC:      tt.dot %a, %b, %c : {{.*}} -> tensor<8x16xf16>
// DG2:      tt.dot %a, %b, {{.*}} -> tensor<8x16xf32>
// DG2-NEXT: arith.truncf
tt.func @narrow_sum(%a: tensor<8x16xf16>, %b: tensor<16x16xf16>, %c: tensor<8x16xf16>) -> tensor<8x16xf16> {
  %d = tt.dot %a, %b, %c : tensor<8x16xf16> * tensor<16x16xf16> -> tensor<8x16xf16>
  tt.return %d : tensor<8x16xf16>
}
