// RUN: xpu-opt %s --simplify-divisions | filecheck %s

// One guard shows that the index is not negative. Its quotient is then a scalar, and so is the
// load of the page's number. The remainder is a range again.
// CHECK-LABEL: @paged
// CHECK: scf.if
// CHECK: arith.divui %{{.*}} : i32
// CHECK: arith.remui %{{.*}} : i32
// CHECK: tt.load %{{.*}} : !tt.ptr<i32>
// CHECK: } else {
// CHECK: arith.divsi %{{.*}} : tensor<64xi32>
tt.func public @paged(%table: !tt.ptr<i32>, %out: !tt.ptr<i32>) {
  %pid = tt.get_program_id x : i32
  %c64 = arith.constant 64 : i32
  %page = arith.constant dense<256> : tensor<64xi32>
  %start = arith.muli %pid, %c64 : i32
  %starts = tt.splat %start : i32 -> tensor<64xi32>
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %i = arith.addi %starts, %range : tensor<64xi32>
  %q = arith.divsi %i, %page : tensor<64xi32>
  %r = arith.remsi %i, %page : tensor<64xi32>
  %tables = tt.splat %table : !tt.ptr<i32> -> tensor<64x!tt.ptr<i32>>
  %p = tt.addptr %tables, %q : tensor<64x!tt.ptr<i32>>, tensor<64xi32>
  %number = tt.load %p : tensor<64x!tt.ptr<i32>>
  %outs = tt.splat %out : !tt.ptr<i32> -> tensor<64x!tt.ptr<i32>>
  %o = tt.addptr %outs, %r : tensor<64x!tt.ptr<i32>>, tensor<64xi32>
  tt.store %o, %number : tensor<64x!tt.ptr<i32>>
  tt.return
}

// A range needs no guard, and a difference gets none.
// CHECK-LABEL: @signs
// CHECK-NOT: scf.if
// CHECK: arith.divui
// CHECK: arith.remsi
tt.func private @signs(%n: i32) -> (tensor<64xi32>, tensor<64xi32>) {
  %eight = arith.constant dense<8> : tensor<64xi32>
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %q = arith.divsi %range, %eight : tensor<64xi32>
  %ns = tt.splat %n : i32 -> tensor<64xi32>
  %back = arith.subi %ns, %range : tensor<64xi32>
  %r = arith.remsi %back, %eight : tensor<64xi32>
  tt.return %q, %r : tensor<64xi32>, tensor<64xi32>
}
