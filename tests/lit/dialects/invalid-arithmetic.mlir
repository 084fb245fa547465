// RUN: xpu-opt %s --split-input-file --verify-diagnostics

// Elementwise ops check kinds, widths, shapes and layouts.
tt.func @f(%x: i32, %y: i64) {
  // expected-error @below {{needs i32 as its operand, but has i64}}
  %0 = arith.addi %x, %y : i32
  tt.return
}

// -----
tt.func @f(%x: i32) {
  // expected-error @below {{needs floats as its operands}}
  %0 = math.exp %x : i32
  tt.return
}

// -----
tt.func @f(%x: f32) {
  // expected-error @below {{needs 3 operands, but has 2}}
  %0 = math.fma %x, %x : f32
  tt.return
}

// -----
tt.func @f(%x: f32) {
  // expected-error @below {{needs a wider result}}
  %0 = arith.extf %x : f32 to f16
  tt.return
}

// -----
tt.func @f(%x: f32) {
  // expected-error @below {{needs a result of the same width}}
  %0 = arith.bitcast %x : f32 to i16
  tt.return
}

// -----
tt.func @f(%x: tensor<16xf32>) {
  // expected-error @below {{the shape and layout of tensor<16xf32>}}
  %0 = arith.bitcast %x : tensor<16xf32> to tensor<16xi32, #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [1], order = [0]}>>
  tt.return
}

// -----
tt.func @f(%x: f32) {
  // expected-error @below {{needs integers}}
  %0 = arith.cmpi eq, %x, %x : f32
  tt.return
}

// -----
tt.func @f(%x: f32) {
  // expected-error @below {{expected one of false, oeq}}
  %0 = arith.cmpf slt, %x, %x : f32
  tt.return
}

// -----
tt.func @f(%x: i32) {
  // expected-error @below {{needs 'predicate' from 0 to 9, but has 10}}
  %0 = "arith.cmpi"(%x, %x) <{predicate = 10}> : (i32, i32) -> i1
  tt.return
}

// -----
tt.func @f(%c: tensor<4xi1>, %x: tensor<8xf32>) {
  // expected-error @below {{needs tensor<8xi1> as its condition}}
  %0 = arith.select %c, %x, %x : tensor<4xi1>, tensor<8xf32>
  tt.return
}

// -----
tt.func @f() {
  // expected-error @below {{256 is not a value of i8}}
  %0 = arith.constant 256 : i8
  tt.return
}

// -----
tt.func @f() {
  // expected-error @below {{do not have the shape}}
  %0 = arith.constant dense<[1, 2, 3]> : tensor<4xi32>
  tt.return
}
