// RUN: xpu-opt %s --split-input-file --ttgir-pipeline | filecheck %s
// RUN: xpu-opt %s --split-input-file --lower-blocks --canonicalize --load-transposed | filecheck %s --check-prefix=ALONE
// RUN: xpu-opt %s --split-input-file --ttgir-pipeline=target=dg2 | filecheck %s --check-prefix=DG2

// CHECK-LABEL: @copy_across
// CHECK-NOT: ttg.convert_layout
// ALONE-LABEL: @copy_across
// ALONE: tt.load {{.*}}#linear
// DG2: ttg.convert_layout
tt.func public @copy_across(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %from = tt.make_tensor_ptr %x, [%c64, %c64], [%c64, %c1], [%c0, %c0] {order = array<i32: 1, 0>} : <tensor<64x64xf32>>
  %to = tt.make_tensor_ptr %y, [%c64, %c64], [%c1, %c64], [%c0, %c0] {order = array<i32: 0, 1>} : <tensor<64x64xf32>>
  %tile = tt.load %from : !tt.ptr<tensor<64x64xf32>>
  tt.store %to, %tile : !tt.ptr<tensor<64x64xf32>>
  tt.return
}

// -----

// CHECK-LABEL: @gram
// CHECK-COUNT-2: tt.load
// CHECK-NOT: ttg.convert_layout
tt.func public @gram(%x: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %from = tt.make_tensor_ptr %x, [%c64, %c64], [%c64, %c1], [%c0, %c0] {order = array<i32: 1, 0>} : <tensor<64x64xf16>>
  %to = tt.make_tensor_ptr %y, [%c64, %c64], [%c64, %c1], [%c0, %c0] {order = array<i32: 1, 0>} : <tensor<64x64xf32>>
  %a = tt.load %from : !tt.ptr<tensor<64x64xf16>>
  %b = tt.trans %a {order = array<i32: 1, 0>} : tensor<64x64xf16> -> tensor<64x64xf16>
  %d = tt.dot %a, %b, %zero : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
  tt.store %to, %d : !tt.ptr<tensor<64x64xf32>>
  tt.return
}
