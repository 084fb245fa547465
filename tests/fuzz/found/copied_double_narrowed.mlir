// simulate:pvc: AssertionError: wrong numbers on simulate
module attributes {"ttg.num-warps" = 1 : i32, "xe.num-stages" = 1 : i32} {
  tt.func public @kernel(%in_i8: !tt.ptr<i8> {tt.divisibility = 16 : i32}, %in_i16: !tt.ptr<i16> {tt.divisibility = 16 : i32}, %in_i32: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %in_i64: !tt.ptr<i64> {tt.divisibility = 16 : i32}, %in_f16: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %in_bf16: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %in_f32: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %in_f64: !tt.ptr<f64> {tt.divisibility = 16 : i32}, %out_i8: !tt.ptr<i8> {tt.divisibility = 16 : i32}, %out_i16: !tt.ptr<i16> {tt.divisibility = 16 : i32}, %out_i32: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %out_i64: !tt.ptr<i64> {tt.divisibility = 16 : i32}, %out_f16: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %out_bf16: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %out_f32: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %out_f64: !tt.ptr<f64> {tt.divisibility = 16 : i32}, %real_f16: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %real_bf16: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %real_f32: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %one: i32, %three: i32, %odd: i32, %even: i32 {tt.divisibility = 16 : i32}, %wide: i32 {tt.divisibility = 16 : i32}, %minus: i32, %huge: i32) {
    %0 = tt.get_program_id x : i32
    %cst = arith.constant dense<1.000000e+00> : tensor<1x64xf32>
    %1 = "tt.reduce"(%cst) <{axis = 0 : i32}> ({
    ^bb0(%arg0: f32, %arg1: f32):
      %cst_0 = arith.constant 1.000000e+00 : f32
      tt.reduce.return %cst_0 : f32
    }) : (tensor<1x64xf32>) -> tensor<64xf32>
    %2 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %cst_1 = arith.constant dense<1.000000e+00> : tensor<64xf32>
    %c64_i32 = arith.constant 64 : i32
    %3 = arith.muli %0, %c64_i32 : i32
    %c192_i32 = arith.constant 192 : i32
    %4 = tt.addptr %out_f32, %c192_i32 : !tt.ptr<f32>, i32
    %5 = tt.addptr %4, %3 : !tt.ptr<f32>, i32
    %6 = tt.splat %5 : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
    %7 = tt.addptr %6, %2 : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
    tt.store %7, %cst_1 : tensor<64x!tt.ptr<f32>>
    %cst_2 = arith.constant dense<4.000000e+00> : tensor<64xf32>
    %8 = arith.minnumf %1, %cst_2 : tensor<64xf32>
    %9 = arith.mulf %8, %8 : tensor<64xf32>
    %10 = tt.precise_sqrt %9 : tensor<64xf32>
    %11 = tt.addptr %out_f32, %3 : !tt.ptr<f32>, i32
    %12 = tt.splat %11 : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
    %13 = tt.addptr %12, %2 : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
    tt.store %13, %10 : tensor<64x!tt.ptr<f32>>
    tt.return
  }
}
