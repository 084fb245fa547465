// RUN: xpu-opt %s | xpu-opt | filecheck %s
// RUN: xpu-opt %s --legalize --verify-diagnostics

// Asynchronous copies and local atomics can be looked at, and are refused when compiled.
// CHECK:      %0 = ttg.async_copy_global_to_local %p, %buffer mask %m : tensor<16x!tt.ptr<f32>> -> <16xf32, #shared, #smem, mutable>
// CHECK-NEXT: %1 = ttg.async_commit_group tokens %0
// CHECK-NEXT: %2 = ttg.async_wait %1 {num = 0 : i32}
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
tt.func @f(%p: tensor<16x!tt.ptr<f32>>, %m: tensor<16xi1>, %buffer: !ttg.memdesc<16xf32, #s, #ttg.shared_memory, mutable>) {
  // expected-error @below {{can be read, but not compiled or run}}
  %0 = ttg.async_copy_global_to_local %p, %buffer mask %m : tensor<16x!tt.ptr<f32>> -> <16xf32, #s, #ttg.shared_memory, mutable>
  %1 = ttg.async_commit_group tokens %0
  %2 = ttg.async_wait %1 {num = 0 : i32}
  %3 = ttg.warp_id
  %i = tt.splat %3 : i32 -> tensor<16xi32>
  %x = ub.poison : tensor<16xf32>
  // CHECK: ttg.local_atomic_scatter_rmw fadd, %buffer[%i], %x {axis = 0 : i32} : (!ttg.memdesc<16xf32, #shared, #smem, mutable>, tensor<16xf32>, tensor<16xi32>)
  %4 = ttg.local_atomic_scatter_rmw fadd, %buffer[%i], %x {axis = 0 : i32} : (!ttg.memdesc<16xf32, #s, #ttg.shared_memory, mutable>, tensor<16xf32>, tensor<16xi32>) -> tensor<16xf32>
  tt.return
}
