// RUN: xpu-opt %s --carry-offsets --canonicalize | filecheck %s

// Each step is widened before it is added, so that two steps may pass 2^31 elements.
// CHECK-LABEL: @uniform_step
// CHECK: iter_args(%[[OFFSET:.*]] = %{{.*}}) -> (i64)
// CHECK-NEXT: %[[ALL:.*]] = tt.splat %[[OFFSET]]
// CHECK-NEXT: tt.addptr %first, %[[ALL]]
// CHECK: %[[STEP:.*]] = arith.extsi %i : i32 to i64
// CHECK-NEXT: arith.addi %[[OFFSET]], %[[STEP]]
tt.func public @uniform_step(%out: !tt.ptr<i32>, %n: i32) {
  %one = arith.constant 1 : i32
  %range = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %base = tt.splat %out : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %first = tt.addptr %base, %range : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  %last = scf.for %i = %one to %n step %one iter_args(%p = %first) -> (tensor<8x!tt.ptr<i32>>) : i32 {
    tt.store %p, %range : tensor<8x!tt.ptr<i32>>
    %step = tt.splat %i : i32 -> tensor<8xi32>
    %next = tt.addptr %p, %step : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
    scf.yield %next : tensor<8x!tt.ptr<i32>>
  }
  tt.store %last, %range : tensor<8x!tt.ptr<i32>>
  tt.return
}

// The steps wrap, and one is a tile. They are taken in a branch in a loop in a loop.
// CHECK-LABEL: @nested
// CHECK: scf.while {{.*}} -> (i32, i32, i32) {
// CHECK: scf.for {{.*}} -> (i32, i32)
tt.func public @nested(%out: !tt.ptr<i32>, %n: i32) {
  %one = arith.constant 1 : i32
  %huge = arith.constant dense<2000000000> : tensor<8xi32>
  %range = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %r:2 = scf.while (%k = %one, %x = %range) : (i32, tensor<8xi32>) -> (i32, tensor<8xi32>) {
    %again = arith.cmpi slt, %k, %n : i32
    scf.condition(%again) %k, %x : i32, tensor<8xi32>
  } do {
  ^bb0(%k: i32, %x: tensor<8xi32>):
    %inner = scf.for %i = %one to %n step %one iter_args(%y = %x) -> (tensor<8xi32>) : i32 {
      %early = arith.cmpi slt, %i, %k : i32
      %z = scf.if %early -> (tensor<8xi32>) {
        %up = arith.addi %huge, %y : tensor<8xi32>
        scf.yield %up : tensor<8xi32>
      } else {
        %down = arith.subi %y, %range : tensor<8xi32>
        scf.yield %down : tensor<8xi32>
      }
      scf.yield %z : tensor<8xi32>
    }
    %next = arith.addi %k, %one : i32
    scf.yield %next, %inner : i32, tensor<8xi32>
  }
  %base = tt.splat %out : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %p = tt.addptr %base, %range : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  tt.store %p, %r#1 : tensor<8x!tt.ptr<i32>>
  tt.return
}

// CHECK-LABEL: @doubling_is_no_step
// CHECK: scf.for {{.*}} -> (tensor<8xi32>)
tt.func public @doubling_is_no_step(%out: !tt.ptr<i32>, %n: i32) {
  %one = arith.constant 1 : i32
  %range = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %r = scf.for %i = %one to %n step %one iter_args(%x = %range) -> (tensor<8xi32>) : i32 {
    %twice = arith.addi %x, %x : tensor<8xi32>
    scf.yield %twice : tensor<8xi32>
  }
  %base = tt.splat %out : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %p = tt.addptr %base, %range : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  tt.store %p, %r : tensor<8x!tt.ptr<i32>>
  tt.return
}
