// RUN: xpu-opt %s --coalesce --propagate-layouts | filecheck %s

// Lanes follow memory on both sides of a copy into a transposed matrix, with one conversion between.
// CHECK-DAG: #[[ROWS:.*]] = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [2, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
// CHECK-DAG: #[[COLUMNS:.*]] = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [16, 1], warpsPerCTA = [1, 4], order = [0, 1]}>
// CHECK-NOT: ttg.convert_layout
// CHECK: tt.load {{.*}} #[[ROWS]]>
// CHECK-NEXT: ttg.convert_layout
// CHECK-NOT: ttg.convert_layout
// CHECK: tt.store {{.*}} #[[COLUMNS]]>
tt.func public @copy(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %unaligned: !tt.ptr<f32>) {
  %range = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %row = tt.expand_dims %range {axis = 1 : i32} : tensor<32xi32> -> tensor<32x1xi32>
  %column = tt.expand_dims %range {axis = 0 : i32} : tensor<32xi32> -> tensor<1x32xi32>
  %i = tt.broadcast %row : tensor<32x1xi32> -> tensor<32x32xi32>
  %j = tt.broadcast %column : tensor<1x32xi32> -> tensor<32x32xi32>
  %pitch = arith.constant dense<32> : tensor<32x32xi32>
  %rows = arith.muli %i, %pitch : tensor<32x32xi32>
  %from = arith.addi %rows, %j : tensor<32x32xi32>
  %columns = arith.muli %j, %pitch : tensor<32x32xi32>
  %to = arith.addi %columns, %i : tensor<32x32xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<32x32x!tt.ptr<f32>>
  %ys = tt.splat %unaligned : !tt.ptr<f32> -> tensor<32x32x!tt.ptr<f32>>
  %p = tt.addptr %xs, %from : tensor<32x32x!tt.ptr<f32>>, tensor<32x32xi32>
  %q = tt.addptr %ys, %to : tensor<32x32x!tt.ptr<f32>>, tensor<32x32xi32>
  %tile = tt.load %p : tensor<32x32x!tt.ptr<f32>>
  tt.store %q, %tile : tensor<32x32x!tt.ptr<f32>>
  tt.return
}
