// RUN: xpu-opt %s --ttgir-pipeline='target=pvc' | filecheck %s
// RUN: xpu-opt %s --xe-pipeline='target=pvc' | filecheck %s
// RUN: xpu-opt %s --xe-pipeline='target=cpu' | filecheck %s

// Nothing here depends on the induction variable, the loads are equal, and so are the unused atomics.
// No pass may hoist, merge, drop or reorder them.
// CHECK-NOT: {{(tt|xe)\.(load|atomic)}}
// CHECK:     scf.for
// CHECK:     {{(tt|xe)\.load}}
// CHECK:     atomic{{.*}}acquire
// CHECK:     {{(tt|xe)\.load}}
// CHECK:     {{(tt|xe)\.store}}
// CHECK:     atomic{{.*}}release
// CHECK:     atomic{{.*}}relaxed
// CHECK:     atomic{{.*}}relaxed
// CHECK-NOT: {{(tt|xe)\.(load|store|atomic)}}
// CHECK:     scf.for
// CHECK:     {{(tt|xe)\.load.*[vV]olatile}}
tt.func @in_place(%flag: !tt.ptr<i32>, %data: !tt.ptr<i32>, %out: !tt.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  scf.for %i = %zero to %n step %one : i32 {
    %before = tt.load %data : !tt.ptr<i32>
    %0 = tt.atomic_rmw or, acquire, gpu, %flag, %one : (!tt.ptr<i32>, i32) -> i32
    %after = tt.load %data : !tt.ptr<i32>
    %change = arith.subi %after, %before : i32
    tt.store %out, %change : !tt.ptr<i32>
    %1 = tt.atomic_rmw exch, release, gpu, %flag, %zero : (!tt.ptr<i32>, i32) -> i32
    %2 = tt.atomic_rmw add, relaxed, gpu, %flag, %one : (!tt.ptr<i32>, i32) -> i32
    %3 = tt.atomic_rmw add, relaxed, gpu, %flag, %one : (!tt.ptr<i32>, i32) -> i32
  }
  scf.for %i = %zero to %n step %one : i32 {
    %watched = tt.load %data {isVolatile = true} : !tt.ptr<i32>
  }
  tt.return
}
