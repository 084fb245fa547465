// simulate:ptl: AssertionError: wrong numbers on simulate
module attributes {"ttg.num-warps" = 2 : i32, "xe.num-stages" = 3 : i32} {
  tt.func public @kernel(%in_i8: !tt.ptr<i8> {tt.divisibility = 16 : i32}, %in_i16: !tt.ptr<i16> {tt.divisibility = 16 : i32}, %in_i32: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %in_i64: !tt.ptr<i64> {tt.divisibility = 16 : i32}, %in_f16: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %in_bf16: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %in_f32: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %in_f64: !tt.ptr<f64> {tt.divisibility = 16 : i32}, %out_i8: !tt.ptr<i8> {tt.divisibility = 16 : i32}, %out_i16: !tt.ptr<i16> {tt.divisibility = 16 : i32}, %out_i32: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %out_i64: !tt.ptr<i64> {tt.divisibility = 16 : i32}, %out_f16: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %out_bf16: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %out_f32: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %out_f64: !tt.ptr<f64> {tt.divisibility = 16 : i32}, %real_f16: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %real_bf16: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %real_f32: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %one: i32, %three: i32, %odd: i32, %even: i32 {tt.divisibility = 16 : i32}, %wide: i32 {tt.divisibility = 16 : i32}, %minus: i32, %huge: i32) {
    %0 = tt.get_program_id x : i32
    %cst = arith.constant dense<1.000000e+00> : tensor<64x4xf32>
    %cst_0 = arith.constant dense<1.000000e+00> : tensor<128xf32>
    %1 = tt.join %cst_0, %cst_0 : tensor<128xf32> -> tensor<128x2xf32>
    %2 = tt.reshape %1 : tensor<128x2xf32> -> tensor<64x4xf32>
    %3 = tt.splat %real_f32 : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
    %4 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
    %5 = tt.addptr %3, %4 : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
    %6 = tt.load %5 : tensor<64x!tt.ptr<f32>>
    %7 = tt.expand_dims %6 {axis = 1 : i32} : tensor<64xf32> -> tensor<64x1xf32>
    %8 = tt.broadcast %7 : tensor<64x1xf32> -> tensor<64x4xf32>
    %9 = arith.mulf %2, %8 : tensor<64x4xf32>
    %10 = arith.subf %cst, %9 : tensor<64x4xf32>
    %11 = tt.splat %real_f32 : !tt.ptr<f32> -> tensor<4x!tt.ptr<f32>>
    %12 = tt.make_range {end = 4 : i32, start = 0 : i32} : tensor<4xi32>
    %13 = tt.load %11 : tensor<4x!tt.ptr<f32>>
    %14 = tt.expand_dims %13 {axis = 0 : i32} : tensor<4xf32> -> tensor<1x4xf32>
    %15 = tt.broadcast %14 : tensor<1x4xf32> -> tensor<64x4xf32>
    %16 = math.absf %15 : tensor<64x4xf32>
    %17 = arith.divf %10, %16 : tensor<64x4xf32>
    %18 = tt.expand_dims %4 {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
    %19 = tt.broadcast %18 : tensor<64x1xi32> -> tensor<64x4xi32>
    %20 = tt.gather %17[%19] {axis = 0 : i32} : (tensor<64x4xf32>, tensor<64x4xi32>) -> tensor<64x4xf32>
    %21 = arith.mulf %20, %8 : tensor<64x4xf32>
    %22 = arith.mulf %15, %15 : tensor<64x4xf32>
    %23 = arith.divf %21, %22 : tensor<64x4xf32>
    %cst_1 = arith.constant dense<4> : tensor<64x1xi32>
    %24 = arith.muli %18, %cst_1 : tensor<64x1xi32>
    %25 = tt.broadcast %24 : tensor<64x1xi32> -> tensor<64x4xi32>
    %26 = tt.expand_dims %12 {axis = 0 : i32} : tensor<4xi32> -> tensor<1x4xi32>
    %27 = tt.broadcast %26 : tensor<1x4xi32> -> tensor<64x4xi32>
    %cst_2 = arith.constant dense<true> : tensor<64x4xi1>
    %cst_3 = arith.constant dense<1.000000e+00> : tensor<64x4xf32>
    %28 = arith.select %cst_2, %23, %cst_3 : tensor<64x4xi1>, tensor<64x4xf32>
    %c256_i32 = arith.constant 256 : i32
    %29 = arith.muli %0, %c256_i32 : i32
    %30 = tt.addptr %out_f32, %29 : !tt.ptr<f32>, i32
    %31 = tt.splat %30 : !tt.ptr<f32> -> tensor<64x4x!tt.ptr<f32>>
    %32 = tt.addptr %31, %25 : tensor<64x4x!tt.ptr<f32>>, tensor<64x4xi32>
    %33 = tt.addptr %32, %27 : tensor<64x4x!tt.ptr<f32>>, tensor<64x4xi32>
    tt.store %33, %28 : tensor<64x4x!tt.ptr<f32>>
    tt.return
  }
}
