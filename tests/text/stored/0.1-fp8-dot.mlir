#mma = #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 2, threadsPerWarp = 16, warpsPerCTA = [2, 2], repCluster = [2, 1], A = [16, 16], B = [16, 16], C = [16, 16]}>
module attributes {"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 16 : i32, "xe.num-stages" = 2 : i32, xe.target = "pvc"} {
  tt.func public @k(%a: !tt.ptr<f8E4M3FN>, %b: !tt.ptr<f8E4M3FN>, %c: !tt.ptr<f32>, %n: i32) {
    %0 = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32, #ttg.slice<{dim = 1, parent = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>}>>
    %1 = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32, #ttg.slice<{dim = 0, parent = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>}>>
    %2 = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32, #ttg.slice<{dim = 1, parent = #mma}>>
    %3 = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32, #ttg.slice<{dim = 0, parent = #mma}>>
    %4 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32, #ttg.slice<{dim = 0, parent = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>}>>
    %5 = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32, #ttg.slice<{dim = 1, parent = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>}>>
    %cst = arith.constant dense<0.000000e+00> : tensor<32x32xf32, #mma>
    %c0_i32 = arith.constant 0 : i32
    %c1_i32 = arith.constant 1 : i32
    %c64_i32 = arith.constant 64 : i32
    %6 = tt.expand_dims %0 {axis = 1 : i32} : tensor<32xi32, #ttg.slice<{dim = 1, parent = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>}>> -> tensor<32x1xi32, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
    %7 = tt.expand_dims %2 {axis = 1 : i32} : tensor<32xi32, #ttg.slice<{dim = 1, parent = #mma}>> -> tensor<32x1xi32, #mma>
    %cst_0 = arith.constant dense<256> : tensor<32x1xi32, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
    %8 = arith.muli %6, %cst_0 : tensor<32x1xi32, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
    %9 = tt.expand_dims %4 {axis = 0 : i32} : tensor<64xi32, #ttg.slice<{dim = 0, parent = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>}>> -> tensor<1x64xi32, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
    %10 = tt.broadcast %9 : tensor<1x64xi32, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>> -> tensor<32x64xi32, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
    %11 = tt.expand_dims %5 {axis = 1 : i32} : tensor<64xi32, #ttg.slice<{dim = 1, parent = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>}>> -> tensor<64x1xi32, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
    %cst_1 = arith.constant dense<32> : tensor<64x1xi32, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
    %12 = tt.splat %b : !tt.ptr<f8E4M3FN> -> tensor<64x1x!tt.ptr<f8E4M3FN>, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
    %13 = tt.expand_dims %1 {axis = 0 : i32} : tensor<32xi32, #ttg.slice<{dim = 0, parent = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>}>> -> tensor<1x32xi32, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
    %14 = tt.expand_dims %3 {axis = 0 : i32} : tensor<32xi32, #ttg.slice<{dim = 0, parent = #mma}>> -> tensor<1x32xi32, #mma>
    %15 = tt.broadcast %13 : tensor<1x32xi32, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>> -> tensor<64x32xi32, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
    %cst_2 = arith.constant dense<3.906250e-03> : tensor<32x64xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
    %cst_3 = arith.constant dense<3.906250e-03> : tensor<64x32xf16, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
    %16 = scf.for %arg0 = %c0_i32 to %n step %c1_i32 iter_args(%arg1 = %cst) -> (tensor<32x32xf32, #mma>)  : i32 {
      %17 = arith.muli %arg0, %c64_i32 : i32
      %18 = tt.addptr %a, %17 : !tt.ptr<f8E4M3FN>, i32
      %19 = tt.splat %18 : !tt.ptr<f8E4M3FN> -> tensor<32x1x!tt.ptr<f8E4M3FN>, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
      %20 = tt.addptr %19, %8 : tensor<32x1x!tt.ptr<f8E4M3FN>, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>, tensor<32x1xi32, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
      %21 = tt.broadcast %20 : tensor<32x1x!tt.ptr<f8E4M3FN>, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>> -> tensor<32x64x!tt.ptr<f8E4M3FN>, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
      %22 = tt.addptr %21, %10 : tensor<32x64x!tt.ptr<f8E4M3FN>, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>, tensor<32x64xi32, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
      %23 = tt.load %22 : tensor<32x64x!tt.ptr<f8E4M3FN>, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
      %24 = tt.splat %17 : i32 -> tensor<64x1xi32, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
      %25 = arith.addi %24, %11 : tensor<64x1xi32, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
      %26 = arith.muli %25, %cst_1 : tensor<64x1xi32, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
      %27 = tt.addptr %12, %26 : tensor<64x1x!tt.ptr<f8E4M3FN>, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>, tensor<64x1xi32, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
      %28 = tt.broadcast %27 : tensor<64x1x!tt.ptr<f8E4M3FN>, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>> -> tensor<64x32x!tt.ptr<f8E4M3FN>, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
      %29 = tt.addptr %28, %15 : tensor<64x32x!tt.ptr<f8E4M3FN>, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>, tensor<64x32xi32, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
      %30 = tt.load %29 : tensor<64x32x!tt.ptr<f8E4M3FN>, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
      %31 = tt.fp_to_fp %23 : tensor<32x64xf8E4M3FN, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>> -> tensor<32x64xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
      %32 = tt.fp_to_fp %30 : tensor<64x32xf8E4M3FN, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>> -> tensor<64x32xf16, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
      %33 = arith.mulf %31, %cst_2 : tensor<32x64xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
      %34 = arith.mulf %32, %cst_3 : tensor<64x32xf16, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
      %35 = tt.dot %33, %34, %arg1 {xe.remark = "DPAS on f16 x f16"} : tensor<32x64xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>> * tensor<64x32xf16, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>> -> tensor<32x32xf32, #mma>
      scf.yield %35 : tensor<32x32xf32, #mma>
    }
    %cst_4 = arith.constant dense<6.553600e+04> : tensor<32x32xf32, #mma>
    %36 = arith.mulf %16, %cst_4 : tensor<32x32xf32, #mma>
    %cst_5 = arith.constant dense<32> : tensor<32x1xi32, #mma>
    %37 = arith.muli %7, %cst_5 : tensor<32x1xi32, #mma>
    %38 = tt.splat %c : !tt.ptr<f32> -> tensor<32x1x!tt.ptr<f32>, #mma>
    %39 = tt.addptr %38, %37 : tensor<32x1x!tt.ptr<f32>, #mma>, tensor<32x1xi32, #mma>
    %40 = tt.broadcast %39 : tensor<32x1x!tt.ptr<f32>, #mma> -> tensor<32x32x!tt.ptr<f32>, #mma>
    %41 = tt.broadcast %14 : tensor<1x32xi32, #mma> -> tensor<32x32xi32, #mma>
    %42 = tt.addptr %40, %41 : tensor<32x32x!tt.ptr<f32>, #mma>, tensor<32x32xi32, #mma>
    tt.store %42, %36 : tensor<32x32x!tt.ptr<f32>, #mma>
    tt.return
  }
}
