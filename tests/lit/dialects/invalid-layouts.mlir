// RUN: xpu-opt %s --split-input-file --verify-diagnostics

// A layout is checked where it is written, against its tile, and against its module.
// expected-error @below {{powers of two}}
#a = #ttg.blocked<{sizePerThread = [3], threadsPerWarp = [16], warpsPerCTA = [1], order = [0]}>

// -----
// expected-error @below {{an order of 1 dimensions}}
#a = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [1], order = [1]}>

// -----
// expected-error @below {{lists of one length}}
#a = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [16], warpsPerCTA = [1], order = [0]}>

// -----
// expected-error @below {{must be a list of integers}}
#a = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = 2, order = [0]}>

// -----
// expected-error @below {{needs 'parent'}}
#a = #ttg.slice<{dim = 0}>

// -----
// expected-error @below {{a dim from 0 to 1}}
#a = #ttg.slice<{dim = 2, parent = #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 2, threadsPerWarp = 16, warpsPerCTA = [1, 1], repCluster = [1, 1]}>}>

// -----
// expected-error @below {{threadsPerWarp of at least 16}}
#a = #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 2, threadsPerWarp = 8, warpsPerCTA = [1, 1], repCluster = [1, 1]}>

// -----
// expected-error @below {{opsPerChan of 1, 2, 4 or 8}}
#a = #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 3, threadsPerWarp = 16, warpsPerCTA = [1, 1], repCluster = [1, 1]}>

// -----
// expected-error @below {{an opIdx of 0 or 1}}
#a = #ttg.dot_op<{opIdx = 2, parent = #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 2, threadsPerWarp = 16, warpsPerCTA = [1, 1], repCluster = [1, 1]}>}>

// -----
// expected-error @below {{reach every element}}
#a = #ttg.linear<{register = [[1]], lane = [[4]], warp = [], block = []}>

// -----
tt.func @f() {
  // expected-error @below {{a layout of rank 1}}
  %0 = ub.poison : tensor<4x4xf32, #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [1], order = [0]}>>
  tt.return
}

// -----
module attributes {"ttg.num-warps" = 4 : i32} {
  // expected-error @below {{the module's 4 warps, but has one for 1}}
  %0 = tt.make_range {start = 0 : i32, end = 4 : i32} : tensor<4xi32, #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [1], order = [0]}>>
}
