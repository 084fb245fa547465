// RUN: xpu-opt %s --split-input-file --configure=choose-warps --choose-warps | filecheck %s
// RUN: xpu-opt %s --split-input-file --configure --choose-warps | filecheck %s --check-prefix=ASKED

// ASKED-COUNT-5: "ttg.num-warps" = 4

// One thread can hold the row, and then needs no barrier.
// CHECK: "ttg.num-warps" = 1
tt.func public @aligned(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %i = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>>
  %p = tt.addptr %xs, %i : tensor<1024x!tt.ptr<f32>>, tensor<1024xi32>
  %tile = tt.load %p : tensor<1024x!tt.ptr<f32>>
  tt.store %p, %tile : tensor<1024x!tt.ptr<f32>>
  tt.return
}

// -----

// Each element is a message with an address of its own.
// CHECK: "ttg.num-warps" = 4
tt.func public @unaligned(%x: !tt.ptr<f32>) {
  %i = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>>
  %p = tt.addptr %xs, %i : tensor<1024x!tt.ptr<f32>>, tensor<1024xi32>
  %tile = tt.load %p : tensor<1024x!tt.ptr<f32>>
  tt.store %p, %tile : tensor<1024x!tt.ptr<f32>>
  tt.return
}

// -----

// The loop carries one tile and reads another in every trip. Each alone would fit in four warps.
// CHECK: "ttg.num-warps" = 16
tt.func public @two_live(%a: tensor<4096xf32>, %b: tensor<4096xf32>, %n: i32) -> tensor<4096xf32> {
  %last = scf.for %i = %n to %n step %n iter_args(%t = %a) -> (tensor<4096xf32>) : i32 {
    %next = arith.addf %t, %b : tensor<4096xf32>
    scf.yield %next : tensor<4096xf32>
  }
  tt.return %last : tensor<4096xf32>
}

// -----

// A loop keeps all warps that have elements of their own.
// CHECK: "ttg.num-warps" = 2
tt.func public @long_running(%a: tensor<32xf32>, %n: i32) -> tensor<32xf32> {
  %last = scf.for %i = %n to %n step %n iter_args(%t = %a) -> (tensor<32xf32>) : i32 {
    %next = arith.addf %t, %t : tensor<32xf32>
    scf.yield %next : tensor<32xf32>
  }
  tt.return %last : tensor<32xf32>
}

// -----

// The sums alone would fill the 256 registers of four warps.
// CHECK: "ttg.num-warps" = 8
tt.func public @product(%a: tensor<128x32xf16>, %b: tensor<32x128xf16>, %c: tensor<128x128xf32>) -> tensor<128x128xf32> {
  %d = tt.dot %a, %b, %c : tensor<128x32xf16> * tensor<32x128xf16> -> tensor<128x128xf32>
  tt.return %d : tensor<128x128xf32>
}
