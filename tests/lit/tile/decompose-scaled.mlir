// RUN: xpu-opt %s --configure='target=pvc' --legalize-dots | filecheck %s
// RUN: xpu-opt %s --configure='target=cri' --legalize-dots | filecheck %s --check-prefix=CRI

// Scales become factors while they are small. Then they are spread along K.
// CHECK-LABEL: @both_scales
// CHECK:       ttg.fp4_to_fp %a {axis = 1 : i32} : tensor<16x32xi8> -> tensor<16x64xf32>
// CHECK:       math.fma {{.*}} : tensor<16x2xf32>
// CHECK:       tt.broadcast {{.*}} -> tensor<16x2x32xf32>
// CHECK:       arith.bitcast {{.*}} to tensor<16x64xbf16>
// CHECK:       ttg.fp4_to_fp %b {axis = 0 : i32}
// CHECK:       tt.trans {{.*}} -> tensor<2x16xf32>
// CHECK:       tt.broadcast {{.*}} -> tensor<2x32x16xf32>
// CHECK:       tt.dot {{.*}} : tensor<16x64xbf16> * tensor<64x16xbf16>
// CRI-LABEL:   @both_scales
// CRI-NEXT:    tt.dot_scaled %a scale %sa, %b scale %sb
tt.func @both_scales(%a: tensor<16x32xi8>, %sa: tensor<16x2xi8>, %b: tensor<32x16xi8>, %sb: tensor<16x2xi8>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %d = tt.dot_scaled %a scale %sa, %b scale %sb, %c lhs = e2m1 rhs = e2m1 {fastMath = false} : tensor<16x32xi8>, tensor<16x2xi8> * tensor<32x16xi8>, tensor<16x2xi8> -> tensor<16x16xf32>
  tt.return %d : tensor<16x16xf32>
}

// No 16-bit type holds a scaled f16. The scaled instruction takes a missing scale as ones.
// CHECK-LABEL: @scaled_half
// CHECK:       tt.dot {{.*}} inputPrecision = tf32 : tensor<16x32xf32> * tensor<32x16xf32>
// CRI-LABEL:   @scaled_half
// CRI-NEXT:    %[[ONE:.*]] = arith.constant dense<127> : tensor<16x1xi8>
// CRI-NEXT:    tt.dot_scaled %a scale %sa, %b scale %[[ONE]]
tt.func @scaled_half(%a: tensor<16x32xf16>, %sa: tensor<16x1xi8>, %b: tensor<32x16xf16>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %d = tt.dot_scaled %a scale %sa, %b, %c lhs = fp16 rhs = fp16 {fastMath = false} : tensor<16x32xf16>, tensor<16x1xi8> * tensor<32x16xf16> -> tensor<16x16xf32>
  tt.return %d : tensor<16x16xf32>
}
