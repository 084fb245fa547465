// RUN: xpu-opt %s --order-accesses | filecheck %s

// One lane stores a scalar and all load it, so they must meet. Other arrays need no barrier.
// CHECK: tt.store %p
// CHECK-NEXT: tt.load %q
// CHECK-NEXT: ttg.barrier
// CHECK-NEXT: tt.load %p
// CHECK-NEXT: tt.store %r
// CHECK-NEXT: tt.return
tt.func public @read_back(%p: !tt.ptr<i32>, %q: !tt.ptr<i32>, %r: !tt.ptr<i32>, %n: i32) {
  tt.store %p, %n : !tt.ptr<i32>
  %x = tt.load %q : !tt.ptr<i32>
  %y = tt.load %p : !tt.ptr<i32>
  tt.store %r, %y : !tt.ptr<i32>
  tt.return
}
