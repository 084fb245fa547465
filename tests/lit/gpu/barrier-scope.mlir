// RUN: xpu-opt %s --xe-pipeline | filecheck %s

// A barrier between a program's own accesses orders global memory too.
// CHECK: xe.store
// CHECK: xe.barrier {{.*}}global
// CHECK: xe.load
tt.func public @read_back(%p: !tt.ptr<i32>, %q: !tt.ptr<i32>, %n: i32) {
  tt.store %p, %n : !tt.ptr<i32>
  %x = tt.load %p : !tt.ptr<i32>
  tt.store %q, %x : !tt.ptr<i32>
  tt.return
}
