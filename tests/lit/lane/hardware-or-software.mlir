// RUN: xpu-opt %s --configure='target=cri' --lane-lower-math --lane-lower-conversions | filecheck %s --check-prefix=CRI
// RUN: xpu-opt %s --configure='target=cpu' --lane-lower-math --lane-lower-conversions | filecheck %s --check-prefix=CPU

// cri converts only from f16, so a sticky bit keeps the first step from rounding.
// CRI-LABEL: @to_fp8
// CRI:       arith.ori
// CRI:       arith.truncf {{.*}} to f16
// CRI-NEXT:  tt.fp_to_fp {{.*}} f16 -> f8E4M3FN
// CPU-LABEL: @to_fp8
// CPU-NOT:   {{tt.fp_to_fp|scf.if}}
tt.func @to_fp8(%x: f32) -> f8E4M3FN {
  %y = tt.fp_to_fp %x, rounding = rtne : f32 -> f8E4M3FN
  tt.return %y : f8E4M3FN
}

// CRI-LABEL: @exp_of_bf16
// CRI:       arith.extf
// CRI:       arith.mulf
// CRI:       math.exp2
// CRI:       arith.truncf
// CPU-LABEL: @exp_of_bf16
// CPU-NOT:   {{math.exp|extern|extf|truncf}}
// CPU:       tt.return
tt.func @exp_of_bf16(%x: bf16) -> bf16 {
  %y = math.exp %x : bf16
  tt.return %y : bf16
}
