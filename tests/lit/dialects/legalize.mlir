// RUN: xpu-opt %s --split-input-file --verify-diagnostics --legalize

// What can be read but not compiled is refused at its place.
tt.func @f() {
  // expected-error @below {{each must be a power of two}}
  %0 = ub.poison : tensor<24xf32>
  tt.return
}

// -----
tt.func @f() {
  // expected-error @below {{at most 1048576 elements}}
  %0 = ub.poison : tensor<2048x1024xf32>
  tt.return
}

// -----
tt.func @f() {
  // expected-error @below {{this type is not supported: i128}}
  %0 = arith.constant 1 : i128
  tt.return
}

// -----
tt.func @f() {
  // expected-error @below {{only global memory}}
  %0 = ub.poison : !tt.ptr<f32, 3>
  tt.return
}

// -----
tt.func @f() {
  // expected-error @below {{this layout is not supported}}
  %0 = ub.poison : tensor<16x16xf32, #ttg.nvidia_mma<{versionMajor = 2}>>
  tt.return
}

// -----
tt.func @f(%x: tensor<16xf32, #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [1], order = [0]}>>) {
  // expected-error @below {{ttg.num-warps is 1 in this module, but 2 in}}
  %0 = ub.poison : tensor<16xf32, #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [2], order = [0]}>>
  tt.return
}

// -----
tt.func @f(%n: i32) {
  %zero = arith.constant 0 : i32
  // expected-error @below {{a positive step}}
  scf.for %i = %n to %n step %zero : i32 {
  }
  tt.return
}
