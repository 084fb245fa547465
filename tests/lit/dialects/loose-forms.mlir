// RUN: xpu-opt %s | xpu-opt --print-op-generic | xpu-opt | filecheck %s

// CHECK-LABEL: @forms
// CHECK-NEXT: tt.splat %point : tensor<f16> -> tensor<8x16xf16>
// CHECK-NEXT: ttig.glue %tile, %tile : (tensor<8x16xf16>, tensor<8x16xf16>) -> tensor<16x16xf16>
// CHECK-NEXT: ttig.extract %both[1] : tensor<16x16xf16> -> tensor<8x16xf16>
// CHECK-NEXT: [%n, %n] batch_strides[%s, %s] batch_offsets[%n, %n] batch_shapes[%n, %n] {column_major, pad_nan} :
// CHECK-NEXT: ttig.2d_block_load %p, %n, %n, %n[%n, %n] {row_major} :
// CHECK-NEXT: tt.broadcast %row : tensor<1x16xi8, #blocked> -> tensor<2x16xi8, #blocked1>
#thin = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [1, 16], warpsPerCTA = [1, 1], order = [1, 0]}>
#tall = #ttg.blocked<{sizePerThread = [2, 1], threadsPerWarp = [1, 16], warpsPerCTA = [1, 1], order = [1, 0]}>
tt.func @forms(%point: tensor<f16>, %p: !tt.ptr<f16>, %n: i32, %s: i64, %row: tensor<1x16xi8, #thin>) {
  %tile = tt.splat %point : tensor<f16> -> tensor<8x16xf16>
  %both = ttig.glue %tile, %tile : (tensor<8x16xf16>, tensor<8x16xf16>) -> tensor<16x16xf16>
  %half = ttig.extract %both[1] : tensor<16x16xf16> -> tensor<8x16xf16>
  %many = ttig.2d_block_load %p, %n, %n, %n[%n, %n] batch_strides[%s, %s] batch_offsets[%n, %n] batch_shapes[%n, %n] {column_major, pad_nan} : !tt.ptr<f16> -> tensor<2x2x8x16xf16>
  %one = "ttig.2d_block_load"(%p, %n, %n, %n, %n, %n) <{memory_layout = 0 : i32}> : (!tt.ptr<f16>, i32, i32, i32, i32, i32) -> tensor<8x16xf16>
  %rows = tt.broadcast %row : tensor<1x16xi8, #thin> -> tensor<2x16xi8, #tall>
  tt.return
}
