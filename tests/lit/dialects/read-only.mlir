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

// CHECK:      ttg.predicate_stage %i, %i, %i maxStage 2 stage 0 : i32 -> i1
// CHECK-NEXT: "ttg.mask"(%0) ({
// CHECK-NEXT:   ttg.mask.return %i : i32
// CHECK:      ttg.inline_asm "nop" {constraints = "=r,r", pure = true} %i : (i32) -> i32
// CHECK-NEXT: tt.experimental_tensormap_create %p, %p, [%i], [%i], [], [%i] {elem_type = 3 : i32} : (!tt.ptr<i8>, !tt.ptr<i8>, i32, i32, i32) -> ()
// CHECK-NEXT: tt.experimental_tensormap_fenceproxy_acquire %p : !tt.ptr<i8>
// CHECK-NEXT: builtin.unrealized_conversion_cast %i : i32 to f32
// CHECK-NEXT: math.fpowi %x, %i : f16, i32
// CHECK-NEXT: math.sincos %x : f16
// CHECK-NEXT: arith.convertf %x : f16 to bf16
// CHECK-NEXT: -> tensor<8x!tt.later_format>
tt.func @g(%i: i32, %p: !tt.ptr<i8>, %x: f16, %d: !tt.tensordesc<8x!tt.later_format>) {
  %0 = ttg.predicate_stage %i, %i, %i maxStage 2 stage 0 : i32 -> i1
  %1 = ttg.mask %0 { ttg.mask.return %i : i32 } : i32
  %2 = ttg.inline_asm "nop" {constraints = "=r,r", pure = true} %i : (i32) -> i32
  tt.experimental_tensormap_create %p, %p, [%i], [%i], [], [%i] {elem_type = 3 : i32} : (!tt.ptr<i8>, !tt.ptr<i8>, i32, i32, i32) -> ()
  tt.experimental_tensormap_fenceproxy_acquire %p : !tt.ptr<i8>
  %3 = unrealized_conversion_cast %i : i32 to f32
  %4 = math.fpowi %x, %i : f16, i32
  %5:2 = math.sincos %x : f16
  %6 = arith.convertf %x : f16 to bf16
  %7 = tt.descriptor_load %d[%i] : !tt.tensordesc<8x!tt.later_format> -> tensor<8x!tt.later_format>
  tt.return
}
