// RUN: xpu-opt %s -split-input-file -verify-each -tritonintelgpu-remove-layout-conversions | filecheck %s

// Signatures, calls and branches keep their layouts. Only the detour between them goes.
// CHECK-LABEL: @outer(%x: tensor<64xf32, #blocked{{[0-9]*}}>, %c: i1)
// CHECK-NEXT:  %[[E:.*]] = math.exp %x
// CHECK-NEXT:  %[[W:.*]] = ttg.convert_layout %[[E]]
// CHECK-NEXT:  tt.call @inner(%[[W]])
// CHECK-NOT:   ttg.convert_layout
// CHECK:       tt.return
#one = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [1], order = [0]}>
#two = #ttg.blocked<{sizePerThread = [2], threadsPerWarp = [16], warpsPerCTA = [1], order = [0]}>
#four = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [16], warpsPerCTA = [1], order = [0]}>
tt.func private @inner(tensor<64xf32, #four>) -> tensor<64xf32, #one>
tt.func private @outer(%x: tensor<64xf32, #one>, %c: i1) -> tensor<64xf32, #one> {
  %detour = ttg.convert_layout %x : tensor<64xf32, #one> -> tensor<64xf32, #two>
  %e = math.exp %detour : tensor<64xf32, #two>
  %wide = ttg.convert_layout %e : tensor<64xf32, #two> -> tensor<64xf32, #four>
  %called = tt.call @inner(%wide) : (tensor<64xf32, #four>) -> tensor<64xf32, #one>
  cf.cond_br %c, ^end(%called : tensor<64xf32, #one>), ^end(%x : tensor<64xf32, #one>)
^end(%either: tensor<64xf32, #one>):
  tt.return %either : tensor<64xf32, #one>
}

// -----
// A signature or a block pointer without a layout gets the default one.
// CHECK-LABEL: @plain(%x: tensor<64xf32, #blocked>, %p: !tt.ptr<tensor<64xf32, #blocked>>) -> tensor<64xf32, #blocked>
// CHECK-NOT:   ttg.convert_layout
tt.func @plain(%x: tensor<64xf32>, %p: !tt.ptr<tensor<64xf32>>) -> tensor<64xf32> {
  tt.store %p, %x : !tt.ptr<tensor<64xf32>>
  %y = tt.load %p : !tt.ptr<tensor<64xf32>>
  tt.return %y : tensor<64xf32>
}

// -----
// A descriptor's load keeps its layout, a prefetch stays, and an impure call is made once.
// CHECK:       sizePerThread = [4], threadsPerWarp = [32]
// CHECK-LABEL: @kept
// CHECK:       ttig.prefetch
// CHECK:       tt.descriptor_load
// CHECK:       tt.extern_elementwise
// CHECK-NOT:   tt.extern_elementwise
#four = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [2], order = [0]}>
#eight = #ttg.blocked<{sizePerThread = [8], threadsPerWarp = [32], warpsPerCTA = [2], order = [0]}>
!four = tensor<512xi32, #four>
!eight = tensor<512xi32, #eight>
tt.func @kept(%d: !tt.tensordesc<512xi32>, %n: i32, %p: tensor<512x!tt.ptr<i32>, #four>) -> (!four, !eight) {
  ttig.prefetch %p : tensor<512x!tt.ptr<i32>, #four>
  %x = tt.descriptor_load %d[%n] : !tt.tensordesc<512xi32> -> !four
  tt.descriptor_store %d[%n], %x : !tt.tensordesc<512xi32>, !four
  %seed = tt.splat %n : i32 -> !four
  %drawn = tt.extern_elementwise %seed {libname = "", libpath = "", pure = false, symbol = "draw"} : (!four) -> !four
  %again = ttg.convert_layout %drawn : !four -> !eight
  tt.return %drawn, %again : !four, !eight
}
