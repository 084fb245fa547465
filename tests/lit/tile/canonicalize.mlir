// RUN: xpu-opt %s --canonicalize | filecheck %s

// Division truncates, as it does when the kernel runs.
// CHECK-LABEL: @folds
// CHECK: %[[Q:.*]] = arith.constant -3 : i32
// CHECK-NEXT: tt.store %out, %[[Q]]
tt.func public @folds(%out: !tt.ptr<i32>) {
  %x = arith.constant -7.5 : f32
  %two = arith.constant 2 : i32
  %whole = arith.fptosi %x : f32 to i32
  %q = arith.divsi %whole, %two : i32
  tt.store %out, %q : !tt.ptr<i32>
  tt.return
}

// Adding 0.0 changes -0.0, and multiplying by 0.0 does not make NaN zero.
// CHECK-LABEL: @float_identities
// CHECK: %sum = arith.addf %x, %zero
// CHECK-NEXT: %product = arith.mulf %sum, %zero
tt.func public @float_identities(%out: !tt.ptr<f32>, %x: f32) {
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %same = arith.mulf %x, %one : f32
  %sum = arith.addf %same, %zero : f32
  %product = arith.mulf %sum, %zero : f32
  tt.store %out, %product : !tt.ptr<f32>
  tt.return
}

// CHECK-LABEL: @uniform_arithmetic_is_scalar
// CHECK-NEXT: %[[SQUARE:.*]] = arith.muli %n, %n : i32
// CHECK-NEXT: tt.splat %[[SQUARE]] : i32 -> tensor<8xi32>
tt.func public @uniform_arithmetic_is_scalar(%out: !tt.ptr<i32>, %n: i32) {
  %all = tt.splat %n : i32 -> tensor<8xi32>
  %square = arith.muli %all, %all : tensor<8xi32>
  %i = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %base = tt.splat %out : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %p = tt.addptr %base, %i : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  tt.store %p, %square : tensor<8x!tt.ptr<i32>>
  tt.return
}

// CHECK-LABEL: @a_hint_keeps_its_op
// CHECK: arith.addi %n, %zero {tt.divisibility = 2 : i32}
tt.func public @a_hint_keeps_its_op(%out: !tt.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %even = arith.addi %n, %zero {tt.divisibility = 2 : i32} : i32
  tt.store %out, %even : !tt.ptr<i32>
  tt.return
}

// CHECK-LABEL: @decided_control_flow
// CHECK-NEXT: tt.store %out, %n
// CHECK-NEXT: tt.return
tt.func public @decided_control_flow(%out: !tt.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %once = scf.for %i = %zero to %one step %one iter_args(%x = %n) -> (i32) : i32 {
    %first = arith.cmpi eq, %i, %zero : i32
    scf.if %first {
      tt.store %out, %x : !tt.ptr<i32>
    } else {
      tt.store %out, %i : !tt.ptr<i32>
    }
    scf.yield %i : i32
  }
  tt.return
}

// One variable never changes, one only feeds itself, and one is not its first value.
// CHECK-LABEL: @loop_variables
// CHECK: iter_args(%sum = %zero) -> (i32)
// CHECK-NEXT: arith.addi %sum, %n
tt.func public @loop_variables(%out: !tt.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %r:3 = scf.for %i = %zero to %n step %one iter_args(%fixed = %n, %idle = %zero, %sum = %zero) -> (i32, i32, i32) : i32 {
    %idler = arith.addi %idle, %one : i32
    %more = arith.addi %sum, %fixed : i32
    scf.yield %fixed, %idler, %more : i32, i32, i32
  }
  tt.store %out, %r#2 : !tt.ptr<i32>
  tt.return
}

// CHECK-LABEL: @sum_goes_into_the_dot
// CHECK: tt.dot %x, %x, %x
// CHECK-NOT: arith.addf
tt.func public @sum_goes_into_the_dot(%p: !tt.ptr<f32>) {
  %size = arith.constant 16 : i64
  %one = arith.constant 1 : i64
  %start = arith.constant 0 : i32
  %zeros = arith.constant dense<0.0> : tensor<16x16xf32>
  %block = tt.make_tensor_ptr %p, [%size, %size], [%size, %one], [%start, %start] {order = array<i32: 1, 0>} : <tensor<16x16xf32>>
  %x = tt.load %block : !tt.ptr<tensor<16x16xf32>>
  %product = tt.dot %x, %x, %zeros : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  %sum = arith.addf %x, %product : tensor<16x16xf32>
  tt.store %block, %sum : !tt.ptr<tensor<16x16xf32>>
  tt.return
}
