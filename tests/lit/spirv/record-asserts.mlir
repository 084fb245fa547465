// RUN: xpu-opt %s --record-asserts | filecheck %s

// The module lists the message, and the first program that fails writes to a new last parameter.
// CHECK: xe.failures = {{.*}}"out of range"
// CHECK: @check(%ok: i1, %{{.*}}: !tt.ptr<i32>)
// CHECK: scf.if
// CHECK: xe.atomic {{.*}}kind = "cas"
// CHECK: xe.store
// CHECK: tt.assert %ok
tt.func public @check(%ok: i1) {
  tt.assert %ok, "out of range" : i1
  tt.return
}
