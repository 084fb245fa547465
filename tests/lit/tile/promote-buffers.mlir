// RUN: xpu-opt %s --promote-buffers | filecheck %s

#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#turned = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<4x4xi32, #shared, #smem, mutable>
!turned = !ttg.memdesc<4x4xi32, #turned, #smem, mutable>
!half = !ttg.memdesc<2x4xi32, #shared, #smem, mutable, 4x4>

// A view that was taken before the stores sees them.
// CHECK-LABEL: @stores_in_a_loop
// CHECK-NOT: ttg.local
// CHECK: scf.for {{.*}} -> (tensor<4x4xi32>)
// CHECK: tt.trans
// CHECK: scf.if {{.*}} -> (tensor<4x4xi32>)
// CHECK: tt.gather
// CHECK-NOT: ttg.local
tt.func public @stores_in_a_loop(%p: !tt.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %size = arith.constant 4 : i64
  %unit = arith.constant 1 : i64
  %block = tt.make_tensor_ptr %p, [%size, %size], [%size, %unit], [%zero, %zero] {order = array<i32: 1, 0>} : <tensor<4x4xi32>>
  %x = tt.load %block : !tt.ptr<tensor<4x4xi32>>
  %buffer = ttg.local_alloc %x : (tensor<4x4xi32>) -> !buffer
  %turned = ttg.memdesc_trans %buffer {order = array<i32: 1, 0>} : !buffer -> !turned
  %half = ttg.memdesc_subslice %buffer [2, 0] : !buffer -> !half
  scf.for %i = %zero to %n step %one : i32 {
    %old = ttg.local_load %turned : !turned -> tensor<4x4xi32>
    %new = arith.addi %old, %x : tensor<4x4xi32>
    %late = arith.cmpi sgt, %i, %one : i32
    scf.if %late {
      ttg.local_store %new, %buffer : tensor<4x4xi32> -> !buffer
    }
  }
  %rows = ttg.local_load %half : !half -> tensor<2x4xi32>
  ttg.local_dealloc %buffer : !buffer
  %top = tt.make_tensor_ptr %p, [%size, %size], [%size, %unit], [%zero, %zero] {order = array<i32: 1, 0>} : <tensor<2x4xi32>>
  tt.store %top, %rows : !tt.ptr<tensor<2x4xi32>>
  tt.return
}

// CHECK-LABEL: @stores_to_parts
// CHECK-NOT: ttg.local
// CHECK: arith.select
// CHECK-NOT: ttg.local
tt.func public @stores_to_parts(%p: !tt.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %three = arith.constant 3 : i32
  %size = arith.constant 4 : i64
  %unit = arith.constant 1 : i64
  %block = tt.make_tensor_ptr %p, [%size, %size], [%size, %unit], [%zero, %zero] {order = array<i32: 1, 0>} : <tensor<4x4xi32>>
  %x = tt.load %block : !tt.ptr<tensor<4x4xi32>>
  %buffer = ttg.local_alloc %x : (tensor<4x4xi32>) -> !buffer
  %turned = ttg.memdesc_trans %buffer {order = array<i32: 1, 0>} : !buffer -> !turned
  %half = ttg.memdesc_subslice %buffer [2, 0] : !buffer -> !half
  %old = ttg.local_load %half : !half -> tensor<2x4xi32>
  %twice = arith.addi %old, %old : tensor<2x4xi32>
  ttg.local_store %twice, %half : tensor<2x4xi32> -> !half
  scf.for %i = %zero to %n step %three : i32 {
    %column = ttg.memdesc_index %turned[%i] : !turned -> !ttg.memdesc<4xi32, #shared, #smem, mutable>
    %steps = tt.make_range {start = 10 : i32, end = 14 : i32} : tensor<4xi32>
    ttg.local_store %steps, %column : tensor<4xi32> -> !ttg.memdesc<4xi32, #shared, #smem, mutable>
  }
  %all = ttg.local_load %buffer : !buffer -> tensor<4x4xi32>
  tt.store %block, %all : !tt.ptr<tensor<4x4xi32>>
  tt.return
}
