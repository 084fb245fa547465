// RUN: xpu-opt %s --lower-blocks --canonicalize | filecheck %s

// Only the offset that moves is carried.
// CHECK-LABEL: @carried_block_pointer
// CHECK: scf.for {{.*}} -> (i32)
// CHECK: %[[NAN:.*]] = arith.constant dense<0x7FC00000> : tensor<4x8xf32>
// CHECK: tt.load %{{.*}}, %{{.*}}, %[[NAN]] : tensor<4x8x!tt.ptr<f32>>
// CHECK: tt.store %{{[a-z0-9_]*}}, %x : tensor<4x8x!tt.ptr<f32>>
tt.func public @carried_block_pointer(%in: !tt.ptr<f32>, %out: !tt.ptr<f32>, %n: i32) {
  %size = arith.constant 9 : i64
  %unit = arith.constant 1 : i64
  %zero = arith.constant 0 : i32
  %back = arith.constant -2 : i32
  %one = arith.constant 1 : i32
  %first = tt.make_tensor_ptr %in, [%size, %size], [%size, %unit], [%back, %back] {order = array<i32: 1, 0>} : <tensor<4x8xf32>>
  %last = scf.for %i = %zero to %n step %one iter_args(%p = %first) -> (!tt.ptr<tensor<4x8xf32>>) : i32 {
    %x = tt.load %p {boundaryCheck = array<i32: 0, 1>, padding = 2 : i32} : !tt.ptr<tensor<4x8xf32>>
    %q = tt.make_tensor_ptr %out, [%size, %size], [%size, %unit], [%i, %zero] {order = array<i32: 1, 0>} : <tensor<4x8xf32>>
    tt.store %q, %x : !tt.ptr<tensor<4x8xf32>>
    %next = tt.advance %p, [%zero, %one] : <tensor<4x8xf32>>
    scf.yield %next : !tt.ptr<tensor<4x8xf32>>
  }
  tt.return
}

// CHECK-LABEL: @descriptor_parameter
// CHECK-SAME: !tt.ptr<i32>, %{{.*}}: i32, %{{.*}}: i32, %{{.*}}: i64, %{{.*}}: i64, %{{.*}}: i1, %n: i32)
// CHECK: tt.load
// CHECK: tt.atomic_rmw umax, relaxed, gpu
tt.func public @descriptor_parameter(%d: !tt.tensordesc<tensor<4x8xui32>>, %n: i32) {
  %zero = arith.constant 0 : i32
  %x = tt.descriptor_load %d[%zero, %n] : !tt.tensordesc<tensor<4x8xui32>> -> tensor<4x8xi32>
  tt.descriptor_reduce max, %d[%n, %zero], %x : !tt.tensordesc<tensor<4x8xui32>>, tensor<4x8xi32>
  tt.return
}

// CHECK-LABEL: @gather_and_scatter
// CHECK: tt.load {{.*}} : tensor<8x8x!tt.ptr<f32>>
// CHECK: tt.store {{.*}} : tensor<8x8x!tt.ptr<f32>>
tt.func public @gather_and_scatter(%p: !tt.ptr<f32>, %n: i32) {
  %size = arith.constant 9 : i32
  %back = arith.constant -1 : i32
  %stride = arith.constant 16 : i64
  %unit = arith.constant 1 : i64
  %rows = arith.constant dense<[3, 1, 9, -1, 0, 8, 2, 5]> : tensor<8xi32>
  %i = tt.make_range {start = 2 : i32, end = 10 : i32} : tensor<8xi32>
  %d = tt.make_tensor_descriptor %p, [%size, %size], [%stride, %unit] : <f32>, <tensor<1x8xf32>>
  %x = tt.descriptor_gather %d[%rows, %n] : (!tt.tensordesc<tensor<1x8xf32>>, tensor<8xi32>, i32) -> tensor<8x8xf32>
  tt.descriptor_scatter %d[%i, %back], %x : !tt.tensordesc<tensor<1x8xf32>>, tensor<8xi32>, i32, tensor<8x8xf32>
  tt.return
}

// CHECK-LABEL: @hardware_block_load
// CHECK-NOT: ttig.
// CHECK: tt.load {{.*}} : tensor<8x16x!tt.ptr<f32>>
tt.func public @hardware_block_load(%p: !tt.ptr<f32>, %n: i32) {
  %bytes = arith.constant 64 : i32
  %rows = arith.constant 12 : i32
  %zero = arith.constant 0 : i32
  %stride = arith.constant 16 : i64
  %unit = arith.constant 1 : i64
  %x = "ttig.2d_block_load"(%p, %bytes, %rows, %bytes, %rows, %n) <{memory_layout = 1 : i32}> : (!tt.ptr<f32>, i32, i32, i32, i32, i32) -> tensor<8x16xf32>
  %q = tt.make_tensor_ptr %p, [%stride, %stride], [%stride, %unit], [%zero, %zero] {order = array<i32: 1, 0>} : <tensor<8x16xf32>>
  tt.store %q, %x : !tt.ptr<tensor<8x16xf32>>
  tt.return
}

// CHECK-LABEL: @block_pointer_parameter
// CHECK-SAME: !tt.ptr<f32> {tt.divisibility = 4 : i32}, %{{.*}}: i64, %{{.*}}: i64, %{{.*}}: i32, %x: f32)
tt.func public @block_pointer_parameter(%p: !tt.ptr<tensor<8xf32>> {tt.divisibility = 4 : i32}, %x: f32) {
  %all = tt.splat %x : f32 -> tensor<8xf32>
  tt.store %p, %all {boundaryCheck = array<i32: 0>} : !tt.ptr<tensor<8xf32>>
  tt.return
}
