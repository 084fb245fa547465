// No pass drops, merges, repeats, hoists or reorders an ordered or volatile access.
// RUN: xpu-opt %s | filecheck %s
// RUN: xpu-opt %s --inline | filecheck %s
// RUN: xpu-opt %s --canonicalize | filecheck %s
// RUN: xpu-opt %s --cse | filecheck %s
// RUN: xpu-opt %s --dce | filecheck %s
// RUN: xpu-opt %s --licm | filecheck %s
// RUN: xpu-opt %s --promote-buffers | filecheck %s
// RUN: xpu-opt %s --lower-blocks | filecheck %s
// RUN: xpu-opt %s --expand | filecheck %s
// RUN: xpu-opt %s --carry-offsets | filecheck %s
// RUN: xpu-opt %s --legalize-dots | filecheck %s
// RUN: xpu-opt %s --planned-pipeline='target=cpu' | filecheck %s
// RUN: xpu-opt %s --planned-pipeline='target=pvc' | filecheck %s

// CHECK-LABEL: @orders
// CHECK: scf.for
// CHECK: %before = tt.load %data
// CHECK: tt.atomic_rmw add, acquire, gpu, %flag
// CHECK: %after = tt.load %data
// CHECK: arith.addi %before, %after
// CHECK: tt.store %data
// CHECK: tt.atomic_rmw exch, release, sys, %flag
// CHECK: tt.atomic_cas acq_rel, cta, %flag
// CHECK: tt.atomic_rmw add, relaxed, gpu, %flag
// CHECK: tt.atomic_rmw add, relaxed, gpu, %flag
// CHECK: tt.load %flag {isVolatile = true}
// CHECK: ttg.barrier
// CHECK: }
// CHECK: tt.return
tt.func public @orders(%data: !tt.ptr<i32>, %flag: !tt.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  scf.for %i = %zero to %n step %one : i32 {
    %before = tt.load %data : !tt.ptr<i32>
    %0 = tt.atomic_rmw add, acquire, gpu, %flag, %zero : (!tt.ptr<i32>, i32) -> i32
    %after = tt.load %data : !tt.ptr<i32>
    %sum = arith.addi %before, %after : i32
    tt.store %data, %sum : !tt.ptr<i32>
    %1 = tt.atomic_rmw exch, release, sys, %flag, %one : (!tt.ptr<i32>, i32) -> i32
    %2 = tt.atomic_cas acq_rel, cta, %flag, %one, %zero : (!tt.ptr<i32>, i32, i32) -> i32
    %3 = tt.atomic_rmw add, relaxed, gpu, %flag, %one : (!tt.ptr<i32>, i32) -> i32
    %4 = tt.atomic_rmw add, relaxed, gpu, %flag, %one : (!tt.ptr<i32>, i32) -> i32
    %5 = tt.load %flag {isVolatile = true} : !tt.ptr<i32>
    gpu.barrier
  }
  tt.return
}
