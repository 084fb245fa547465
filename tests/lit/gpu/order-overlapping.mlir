// RUN: xpu-opt %s --split-input-file --order-accesses | filecheck %s

// In a launch whose arguments overlap, a copy must finish reading before it writes.
// CHECK-LABEL: @told
// CHECK: tt.load %p
// CHECK-NEXT: ttg.barrier
// CHECK-NEXT: tt.store %q
module attributes {"xe.launch" = "[[1,1,1],[0,0],[[0,1]]]"} {
  tt.func public @told(%p: !tt.ptr<i32>, %q: !tt.ptr<i32>) {
    %x = tt.load %p : !tt.ptr<i32>
    tt.store %q, %x : !tt.ptr<i32>
    tt.return
  }
}

// -----

// Otherwise the module says that it has left a barrier out.
// CHECK: xe.conditions = {{.*}}overlap{{.*}},1,0,1]],false]]
// CHECK: tt.load %p
// CHECK-NEXT: tt.store %q
tt.func public @not_told(%p: !tt.ptr<i32>, %q: !tt.ptr<i32>) {
  %x = tt.load %p : !tt.ptr<i32>
  tt.store %q, %x : !tt.ptr<i32>
  tt.return
}
