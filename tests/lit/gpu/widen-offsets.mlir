// RUN: xpu-opt %s --split-input-file --widen-offsets | filecheck %s

// With a pitch of 1000, no offset wraps.
// CHECK-LABEL: @fits
// CHECK: tt.addptr %{{.*}}, tensor<64xi64
#layout = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [1], order = [0]}>
module attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = 16 : i32, "xe.launch" = "[[1,1,1],[0,1000],[]]"} {
  tt.func public @fits(%x: !tt.ptr<i32>, %pitch: i32) {
    %rows = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32, #layout>
    %pitches = tt.splat %pitch : i32 -> tensor<64xi32, #layout>
    %offsets = arith.muli %rows, %pitches : tensor<64xi32, #layout>
    %xs = tt.splat %x : !tt.ptr<i32> -> tensor<64x!tt.ptr<i32>, #layout>
    %p = tt.addptr %xs, %offsets : tensor<64x!tt.ptr<i32>, #layout>, tensor<64xi32, #layout>
    tt.store %p, %rows : tensor<64x!tt.ptr<i32>, #layout>
    tt.return
  }
}

// -----

// With this one, only the last does.
// CHECK-LABEL: @wraps
// CHECK-NOT: i64
#layout = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [1], order = [0]}>
module attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = 16 : i32, "xe.launch" = "[[1,1,1],[0,34087043],[]]"} {
  tt.func public @wraps(%x: !tt.ptr<i32>, %pitch: i32) {
    %rows = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32, #layout>
    %pitches = tt.splat %pitch : i32 -> tensor<64xi32, #layout>
    %offsets = arith.muli %rows, %pitches : tensor<64xi32, #layout>
    %xs = tt.splat %x : !tt.ptr<i32> -> tensor<64x!tt.ptr<i32>, #layout>
    %p = tt.addptr %xs, %offsets : tensor<64x!tt.ptr<i32>, #layout>, tensor<64xi32, #layout>
    tt.store %p, %rows : tensor<64x!tt.ptr<i32>, #layout>
    tt.return
  }
}
