// RUN: xpu-opt %s --split-input-file --verify-diagnostics

// Accesses check their pointers, masks, values and orders.
tt.func @f(%x: f32) {
  // expected-error @below {{needs pointers as its first operand}}
  %0 = tt.load %x : f32
  tt.return
}

// -----
tt.func @f(%p: tensor<4x!tt.ptr<f32>>, %m: i1) {
  // expected-error @below {{needs tensor<4xi1> as its mask}}
  %0 = tt.load %p, %m : tensor<4x!tt.ptr<f32>>
  tt.return
}

// -----
tt.func @f(%p: !tt.ptr<f32>, %x: f16) {
  // expected-error @below {{needs f32 as its value}}
  tt.store %p, %x : !tt.ptr<f32>
  tt.return
}

// -----
tt.func @f(%p: !tt.ptr<f32>, %x: f32) {
  // expected-error @below {{needs integers as its offset}}
  %0 = tt.addptr %p, %x : !tt.ptr<f32>, f32
  tt.return
}

// -----
tt.func @f(%p: !tt.ptr<i32>, %x: i32) {
  // expected-error @below {{needs floats as its value for fadd}}
  %0 = tt.atomic_rmw fadd, relaxed, gpu, %p, %x : (!tt.ptr<i32>, i32) -> i32
  tt.return
}

// -----
tt.func @f(%p: !tt.ptr<i32>) {
  // expected-error @below {{relaxed or acquire order}}
  %0 = tt.atomic_load release, gpu, %p : (!tt.ptr<i32>) -> i32
  tt.return
}

// -----
tt.func @f(%p: !tt.ptr<tensor<4x4xf32>>, %n: i32) {
  // expected-error @below {{needs (i32, i32) as its offsets}}
  %0 = tt.advance %p, [%n] : <tensor<4x4xf32>>
  tt.return
}

// -----
tt.func @f(%p: !tt.ptr<tensor<4xf32>>) {
  // expected-error @below {{dimensions in boundaryCheck}}
  %0 = tt.load %p {boundaryCheck = array<i32: 1>} : !tt.ptr<tensor<4xf32>>
  tt.return
}

// -----
tt.func @f(%d: !tt.tensordesc<4xf32>, %n: i32) {
  // expected-error @below {{a tile of 4 elements}}
  %0 = tt.descriptor_load %d[%n] : !tt.tensordesc<4xf32> -> tensor<8xf32>
  tt.return
}

// -----
tt.func @f(%x: tensor<4xf32>, %b: !ttg.memdesc<4xf32>) {
  // expected-error @below {{a mutable buffer}}
  ttg.local_store %x, %b : tensor<4xf32> -> !ttg.memdesc<4xf32>
  tt.return
}

// -----
tt.func @f(%b: !ttg.memdesc<8xf32>) {
  // expected-error @below {{whose shape follows}}
  %0 = ttg.memdesc_subslice %b[6] : !ttg.memdesc<8xf32> -> !ttg.memdesc<4xf32>
  tt.return
}
