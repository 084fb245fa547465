// RUN: xpu-opt %s --split-input-file --verify-diagnostics

// Ops on tiles check shapes and element types.
tt.func @f() {
  // expected-error @below {{needs tensor<8xi32> as its result}}
  %0 = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<4xi32>
  tt.return
}

// -----
tt.func @f(%x: f32) {
  // expected-error @below {{needs one element type}}
  %0 = tt.splat %x : f32 -> tensor<4xf16>
  tt.return
}

// -----
tt.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{only sizes of 1}}
  %0 = tt.broadcast %x : tensor<2xf32> -> tensor<4xf32>
  tt.return
}

// -----
tt.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{an axis from 0 to 1}}
  %0 = tt.expand_dims %x {axis = 2 : i32} : tensor<2xf32> -> tensor<2x1xf32>
  tt.return
}

// -----
tt.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{as many elements}}
  %0 = tt.reshape %x : tensor<8xf32> -> tensor<2x2xf32>
  tt.return
}

// -----
tt.func @f(%x: tensor<2x4xf32>) {
  // expected-error @below {{an order of 2 dimensions}}
  %0 = tt.trans %x {order = array<i32: 1, 1>} : tensor<2x4xf32> -> tensor<4x4xf32>
  tt.return
}

// -----
tt.func @f(%x: tensor<2x4xf32>) {
  // expected-error @below {{a last dimension of 2}}
  %0:2 = tt.split %x : tensor<2x4xf32> -> tensor<2xf32>
  tt.return
}

// -----
tt.func @f(%x: tensor<2x4xf32>, %i: tensor<4x4xi32>) {
  // expected-error @below {{except along its axis}}
  %0 = tt.gather %x[%i] {axis = 1 : i32} : (tensor<2x4xf32>, tensor<4x4xi32>) -> tensor<4x4xf32>
  tt.return
}

// -----
tt.func @f(%a: tensor<8x16xf16>, %c: tensor<8x16xf32>) {
  // expected-error @below {{shapes that can be multiplied}}
  %0 = tt.dot %a, %a, %c : tensor<8x16xf16> * tensor<8x16xf16> -> tensor<8x16xf32>
  tt.return
}

// -----
tt.func @f(%a: tensor<8x8xf16>, %c: tensor<8x8xf32>) {
  // expected-error @below {{one kind and width}}
  %0 = tt.dot %a, %c, %c : tensor<8x8xf16> * tensor<8x8xf32> -> tensor<8x8xf32>
  tt.return
}

// -----
tt.func @f(%a: tensor<32x32xi8>, %s: tensor<8x1xi8>, %c: tensor<32x32xf32>) {
  // expected-error @below {{a scale of 32 rows}}
  %0 = tt.dot_scaled %a scale %s, %a, %c lhs = e4m3 rhs = e5m2 {fastMath = false} : tensor<32x32xi8>, tensor<8x1xi8> * tensor<32x32xi8> -> tensor<32x32xf32>
  tt.return
}

// -----
tt.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{needs (f32, f32) as its region's arguments}}
  %0 = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%a: f32):
    tt.reduce.return %a : f32
  }) : (tensor<4xf32>) -> f32
  tt.return
}
