// simulate:dg2: AssertionError: wrong numbers on simulate
module attributes {"ttg.num-warps" = 4 : i32, "xe.num-stages" = 2 : i32} {
  tt.func public @kernel(%in_i8: !tt.ptr<i8> {tt.divisibility = 16 : i32}, %in_i16: !tt.ptr<i16> {tt.divisibility = 16 : i32}, %in_i32: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %in_i64: !tt.ptr<i64> {tt.divisibility = 16 : i32}, %in_f16: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %in_bf16: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %in_f32: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %in_f64: !tt.ptr<f64> {tt.divisibility = 16 : i32}, %out_i8: !tt.ptr<i8> {tt.divisibility = 16 : i32}, %out_i16: !tt.ptr<i16> {tt.divisibility = 16 : i32}, %out_i32: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %out_i64: !tt.ptr<i64> {tt.divisibility = 16 : i32}, %out_f16: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %out_bf16: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %out_f32: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %out_f64: !tt.ptr<f64> {tt.divisibility = 16 : i32}, %real_f16: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %real_bf16: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %real_f32: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %one: i32, %three: i32, %odd: i32, %even: i32 {tt.divisibility = 16 : i32}, %wide: i32 {tt.divisibility = 16 : i32}, %minus: i32, %huge: i32) {
    %0 = tt.get_program_id x : i32
    %c0_i32 = arith.constant 0 : i32
    %c1_i32 = arith.constant 1 : i32
    %c32768_i32 = arith.constant 32768 : i32
    %1 = tt.addptr %in_bf16, %c32768_i32 : !tt.ptr<bf16>, i32
    %2 = tt.make_range {end = 16 : i32, start = 0 : i32} : tensor<16xi32>
    %cst = arith.constant dense<true> : tensor<64xi1>
    %3 = "tt.reduce"(%cst) <{axis = 0 : i32}> ({
    ^bb0(%arg0: i1, %arg1: i1):
      %4 = arith.xori %arg0, %arg1 : i1
      tt.reduce.return %4 : i1
    }) : (tensor<64xi1>) -> i1
    %5 = scf.if %3 -> (tensor<16xi32>) {
      %cst_0 = arith.constant dense<1> : tensor<16xi32>
      scf.yield %cst_0 : tensor<16xi32>
    } else {
      scf.yield %2 : tensor<16xi32>
    }
    %cst_1 = arith.constant dense<41> : tensor<16xi32>
    %6 = arith.remsi %5, %cst_1 : tensor<16xi32>
    %7 = tt.expand_dims %6 {axis = 1 : i32} : tensor<16xi32> -> tensor<16x1xi32>
    %8 = arith.extsi %7 : tensor<16x1xi32> to tensor<16x1xi64>
    %9 = tt.broadcast %8 : tensor<16x1xi64> -> tensor<16x16xi64>
    %10 = tt.expand_dims %2 {axis = 0 : i32} : tensor<16xi32> -> tensor<1x16xi32>
    %11 = arith.extsi %10 : tensor<1x16xi32> to tensor<1x16xi64>
    %cst_2 = arith.constant dense<-1> : tensor<1x16xi64>
    %12 = arith.muli %11, %cst_2 : tensor<1x16xi64>
    %13 = tt.broadcast %12 : tensor<1x16xi64> -> tensor<16x16xi64>
    %14 = arith.addi %9, %13 : tensor<16x16xi64>
    %cst_3 = arith.constant dense<true> : tensor<16x16xi1>
    %15 = tt.splat %1 : !tt.ptr<bf16> -> tensor<16x16x!tt.ptr<bf16>>
    %16 = tt.addptr %15, %14 : tensor<16x16x!tt.ptr<bf16>>, tensor<16x16xi64>
    %cst_4 = arith.constant dense<0.000000e+00> : tensor<32x16xf32>
    %c1_i32_0 = arith.constant 1 : i32
    %17:3 = scf.while (%arg2 = %c0_i32, %arg3 = %cst_4, %arg4 = %16) : (i32, tensor<32x16xf32>, tensor<16x16x!tt.ptr<bf16>>) -> (i32, tensor<32x16xf32>, tensor<16x16x!tt.ptr<bf16>>) {
      %18 = arith.cmpi slt, %arg2, %c1_i32_0 : i32
      scf.condition(%18) %arg2, %arg3, %arg4 : i32, tensor<32x16xf32>, tensor<16x16x!tt.ptr<bf16>>
    } do {
    ^bb0(%arg5: i32, %arg6: tensor<32x16xf32>, %arg7: tensor<16x16x!tt.ptr<bf16>>):
      %cst_5 = arith.constant dense<1.000000e+00> : tensor<32x16xbf16>
      %19 = tt.load %arg7, %cst_3 : tensor<16x16x!tt.ptr<bf16>>
      %20 = tt.dot %cst_5, %19, %cst_4 : tensor<32x16xbf16> * tensor<16x16xbf16> -> tensor<32x16xf32>
      %21 = arith.addf %arg6, %20 : tensor<32x16xf32>
      %22 = arith.addi %arg5, %c1_i32 : i32
      scf.yield %22, %21, %arg7 : i32, tensor<32x16xf32>, tensor<16x16x!tt.ptr<bf16>>
    }
    %cst_6 = arith.constant dense<1.000000e+00> : tensor<32x16xf32>
    %23 = arith.mulf %17#1, %cst_6 : tensor<32x16xf32>
    %c592_i32 = arith.constant 592 : i32
    %24 = arith.muli %0, %c592_i32 : i32
    %25 = tt.addptr %out_f32, %24 : !tt.ptr<f32>, i32
    %26 = tt.splat %25 : !tt.ptr<f32> -> tensor<32x16x!tt.ptr<f32>>
    %27 = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32>
    %28 = tt.expand_dims %27 {axis = 1 : i32} : tensor<32xi32> -> tensor<32x1xi32>
    %29 = tt.broadcast %28 : tensor<32x1xi32> -> tensor<32x16xi32>
    %30 = tt.addptr %26, %29 : tensor<32x16x!tt.ptr<f32>>, tensor<32x16xi32>
    %31 = tt.splat %odd : i32 -> tensor<1x16xi32>
    %32 = arith.muli %10, %31 : tensor<1x16xi32>
    %33 = tt.broadcast %32 : tensor<1x16xi32> -> tensor<32x16xi32>
    %34 = tt.addptr %30, %33 : tensor<32x16x!tt.ptr<f32>>, tensor<32x16xi32>
    tt.store %34, %23 : tensor<32x16x!tt.ptr<f32>>
    tt.return
  }
}
