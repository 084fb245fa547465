// RUN: xpu-opt %s --split-input-file --verify-diagnostics

// The ops of one lane check their registers.
tt.func @f(%x: vector<2xf32>) {
  // expected-error @below {{indices below 2}}
  %0 = xe.pick %x {indices = array<i32: 2>} : f32
  tt.return
}

// -----
tt.func @f(%x: vector<2xf32>) {
  // expected-error @below {{as many bits}}
  %0 = xe.repack %x : i32
  tt.return
}

// -----
tt.func @f(%x: f32) {
  // expected-error @below {{needs integers}}
  %0 = xe.warp_reduce %x {kind = "addi", cluster = 16 : i32} : f32
  tt.return
}

// -----
tt.func @f(%p: i64, %x: i1) {
  // expected-error @below {{data that is not i1}}
  xe.store %p, %p, %x {alignment = 1 : i32}
  tt.return
}

// -----
tt.func @f(%x: vector<8xi32>) {
  // expected-error @below {{as its format, but has s4}}
  %0 = xe.dpas %x, %x, %x {a_format = "s4", b_format = "s8"} : vector<8xi32>
  tt.return
}
