// RUN: xpu-opt %s --scale-after-reducing | filecheck %s

// The guard also tests that the factor is positive and finite. The fallback stays as it was.
// CHECK: arith.cmpf ogt, %c
// CHECK: arith.cmpf olt, %c
// CHECK: scf.if
// CHECK-NEXT: %[[PEAK:.*]] = "tt.reduce"(%x)
// CHECK: arith.mulf %[[PEAK]], %c
// CHECK: } else {
// CHECK-NEXT: arith.mulf %x, %cs
tt.func @peak(%fits: i1, %x: tensor<16xf32>, %c: f32) -> f32 {
  %cs = tt.splat %c : f32 -> tensor<16xf32>
  %found = scf.if %fits -> (f32) {
    %scaled = arith.mulf %x, %cs : tensor<16xf32>
    %peak = "tt.reduce"(%scaled) <{axis = 0 : i32}> ({
    ^bb0(%a: f32, %b: f32):
      %larger = arith.maxnumf %a, %b : f32
      tt.reduce.return %larger : f32
    }) : (tensor<16xf32>) -> f32
    scf.yield %peak : f32
  } else {
    %scaled = arith.mulf %x, %cs : tensor<16xf32>
    %peak = "tt.reduce"(%scaled) <{axis = 0 : i32}> ({
    ^bb0(%a: f32, %b: f32):
      %larger = arith.maxnumf %a, %b : f32
      tt.reduce.return %larger : f32
    }) : (tensor<16xf32>) -> f32
    scf.yield %peak : f32
  } {xe.guard}
  tt.return %found : f32
}
