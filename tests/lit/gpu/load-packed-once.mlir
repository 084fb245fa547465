// RUN: xpu-opt %s --configure='target=pvc' --load-packed-once | filecheck %s

// Eight rows of B share each word, so two rows are loaded.
// CHECK-LABEL: @packed
// CHECK:       tt.load {{.*}} : tensor<2x16x!tt.ptr<i32>>
// CHECK:       tt.broadcast {{.*}} -> tensor<2x8x16xi32>
// CHECK:       tt.reshape {{.*}} -> tensor<16x16xi32>
// CHECK:       tt.dot
tt.func @packed(%w: !tt.ptr<i32>, %a: tensor<8x16xf16>, %c: tensor<8x16xf32>) -> tensor<8x16xf32> {
  %three = arith.constant dense<3> : tensor<16xi32>
  %pitch = arith.constant dense<64> : tensor<16xi32>
  %range = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %word = arith.shrui %range, %three : tensor<16xi32>
  %start = arith.muli %word, %pitch : tensor<16xi32>
  %column = tt.expand_dims %start {axis = 1 : i32} : tensor<16xi32> -> tensor<16x1xi32>
  %row = tt.expand_dims %range {axis = 0 : i32} : tensor<16xi32> -> tensor<1x16xi32>
  %down = tt.broadcast %column : tensor<16x1xi32> -> tensor<16x16xi32>
  %across = tt.broadcast %row : tensor<1x16xi32> -> tensor<16x16xi32>
  %at = arith.addi %down, %across : tensor<16x16xi32>
  %base = tt.splat %w : !tt.ptr<i32> -> tensor<16x16x!tt.ptr<i32>>
  %p = tt.addptr %base, %at : tensor<16x16x!tt.ptr<i32>>, tensor<16x16xi32>
  %words = tt.load %p : tensor<16x16x!tt.ptr<i32>>
  %b = arith.sitofp %words : tensor<16x16xi32> to tensor<16x16xf16>
  %d = tt.dot %a, %b, %c : tensor<8x16xf16> * tensor<16x16xf16> -> tensor<8x16xf32>
  tt.return %d : tensor<8x16xf32>
}
