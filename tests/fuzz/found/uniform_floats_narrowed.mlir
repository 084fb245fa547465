// simulate:bmg: AssertionError: wrong numbers on simulate
module attributes {"ttg.num-warps" = 16 : i32, "xe.num-stages" = 3 : i32} {
  tt.func public @kernel(%in_i8: !tt.ptr<i8> {tt.divisibility = 16 : i32}, %in_i16: !tt.ptr<i16> {tt.divisibility = 16 : i32}, %in_i32: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %in_i64: !tt.ptr<i64> {tt.divisibility = 16 : i32}, %in_f16: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %in_bf16: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %in_f32: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %in_f64: !tt.ptr<f64> {tt.divisibility = 16 : i32}, %out_i8: !tt.ptr<i8> {tt.divisibility = 16 : i32}, %out_i16: !tt.ptr<i16> {tt.divisibility = 16 : i32}, %out_i32: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %out_i64: !tt.ptr<i64> {tt.divisibility = 16 : i32}, %out_f16: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %out_bf16: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %out_f32: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %out_f64: !tt.ptr<f64> {tt.divisibility = 16 : i32}, %real_f16: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %real_bf16: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %real_f32: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %one: i32, %three: i32, %odd: i32, %even: i32 {tt.divisibility = 16 : i32}, %wide: i32 {tt.divisibility = 16 : i32}, %minus: i32, %huge: i32) {
    %0 = tt.get_program_id x : i32
    %1 = tt.make_range {end = 16 : i32, start = 0 : i32} : tensor<16xi32>
    %2 = tt.expand_dims %1 {axis = 1 : i32} : tensor<16xi32> -> tensor<16x1xi32>
    %3 = arith.sitofp %2 : tensor<16x1xi32> to tensor<16x1xf32>
    %4 = tt.broadcast %3 : tensor<16x1xf32> -> tensor<16x16xf32>
    %c0_i32 = arith.constant 0 : i32
    %c1_i32 = arith.constant 1 : i32
    %5 = scf.for %arg0 = %c0_i32 to %three step %c1_i32 iter_args(%arg1 = %4) -> (tensor<16x16xf32>)  : i32 {
      %6 = tt.load %real_f32 : !tt.ptr<f32>
      %7 = tt.splat %6 : f32 -> tensor<16x16xf32>
      scf.yield %7 : tensor<16x16xf32>
    }
    %8 = arith.truncf %5 : tensor<16x16xf32> to tensor<16x16xf16>
    %cst = arith.constant dense<1.000000e+00> : tensor<16x64xf16>
    %cst_0 = arith.constant dense<0.000000e+00> : tensor<16x64xf32>
    %9 = tt.dot %8, %cst, %cst_0, inputPrecision = tf32 : tensor<16x16xf16> * tensor<16x64xf16> -> tensor<16x64xf32>
    %10 = arith.addf %9, %9 : tensor<16x64xf32>
    %11 = tt.reshape %10 : tensor<16x64xf32> -> tensor<1024xf32>
    %c1024_i32 = arith.constant 1024 : i32
    %12 = arith.muli %0, %c1024_i32 : i32
    %13 = tt.addptr %out_f32, %12 : !tt.ptr<f32>, i32
    %14 = tt.splat %13 : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>>
    %15 = tt.make_range {end = 1024 : i32, start = 0 : i32} : tensor<1024xi32>
    %16 = tt.addptr %14, %15 : tensor<1024x!tt.ptr<f32>>, tensor<1024xi32>
    tt.store %16, %11 : tensor<1024x!tt.ptr<f32>>
    tt.return
  }
}
