// RUN: xpu-opt %s --expand | filecheck %s

// CHECK-LABEL: @concatenate
// CHECK: tt.join
// CHECK-NEXT: tt.trans
// CHECK-NEXT: tt.reshape
tt.func public @concatenate(%out: !tt.ptr<i32>) {
  %low = tt.make_range {start = 0 : i32, end = 4 : i32} : tensor<4xi32>
  %high = tt.make_range {start = 10 : i32, end = 14 : i32} : tensor<4xi32>
  %both = tt.cat %low, %high : tensor<4xi32> -> tensor<8xi32>
  %i = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %base = tt.splat %out : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %p = tt.addptr %base, %i : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  tt.store %p, %both : tensor<8x!tt.ptr<i32>>
  tt.return
}

// CHECK-LABEL: @reverse
// CHECK: xe.permute_xor %i {mask = 7
tt.func public @reverse(%out: !tt.ptr<i32>) {
  %i = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %last = arith.constant dense<7> : tensor<8xi32>
  %from = arith.subi %last, %i : tensor<8xi32>
  %reversed = tt.gather %i[%from] {axis = 0 : i32} : (tensor<8xi32>, tensor<8xi32>) -> tensor<8xi32>
  %base = tt.splat %out : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %p = tt.addptr %base, %i : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  tt.store %p, %reversed : tensor<8x!tt.ptr<i32>>
  tt.return
}

// CHECK-LABEL: @poll_then_assert
// CHECK: scf.while
// CHECK: tt.atomic_load acquire, gpu, %p, %
// CHECK: scf.condition
// CHECK: tt.reduce
// CHECK: tt.assert %{{.*}}, "all came" : i1
// CHECK-NOT: assume
tt.func public @poll_then_assert(%flags: !tt.ptr<i32>, %c: i1) {
  %i = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %base = tt.splat %flags : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %p = tt.addptr %base, %i : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  tt.store %p, %i : tensor<8x!tt.ptr<i32>>
  %came = "tt.atomic_poll"(%p, %i) <{sem = 2 : i32, scope = 1 : i32}> : (tensor<8x!tt.ptr<i32>>, tensor<8xi32>) -> tensor<8xi1>
  tt.assert %came, "all came" : tensor<8xi1>
  llvm.intr.assume %c : i1
  tt.return
}
