// RUN: xpu-opt %s --split-input-file --verify-diagnostics --print-op-generic | xpu-opt --split-input-file | xpu-opt --split-input-file | filecheck %s

// CHECK:      cf.switch %x : i8, [default: ^bb1(%y : f32), 42: ^bb2, -1: ^bb1(%y : f32)]
// CHECK:      cf.cond_br %c weights([9, 1]), ^bb3, ^bb1(%y : f32)
// CHECK:      cf.switch %x : i8, [default: ^bb4] {note}
// CHECK:      ub.unreachable
tt.func @switches(%x: i8, %y: f32, %c: i1) -> f32 {
  cf.switch %x : i8, [
    default: ^end(%y : f32),
    42: ^likely,
    255: ^end(%y : f32)
  ]
^end(%z: f32):
  tt.return %z : f32
^likely:
  cf.cond_br %c weights([9, 1]), ^plain, ^end(%y : f32)
^plain:
  cf.switch %x : i8, [default: ^never] {note}
^never:
  ub.unreachable
}

// -----

// CHECK:      scf.index_switch %i case 2 {
// CHECK-NEXT:   scf.execute_region no_inline {
// CHECK-NEXT:     scf.yield
// CHECK-NEXT:   }
// CHECK-NEXT: } default {
// CHECK-NEXT: }
tt.func @regions(%i: index) {
  scf.index_switch %i
  case 2 { scf.execute_region no_inline { scf.yield } }
  default { }
  tt.return
}

// -----

// A partition, and a function that it calls, have warps of their own.
// CHECK:      %0 = ttg.warp_specialize(%x) attributes {requestedRegisters = array<i32: 24>} default {
// CHECK-NEXT:   ttg.warp_yield %x : i32
// CHECK-NEXT: } partition0(%own: i32) num_warps(2) {
// CHECK:        ttg.warp_return
// CHECK-NEXT: } : (i32) -> i32
#two = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [2], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func @kernel(%x: i32) {
    %0 = ttg.warp_specialize(%x) attributes {requestedRegisters = array<i32: 24>}
    default {
      ttg.warp_yield %x : i32
    }
    partition0(%own: i32) num_warps(2) {
      %1 = tt.splat %own : i32 -> tensor<32xi32, #two>
      ttg.warp_return
    } : (i32) -> i32
    tt.return
  }
  tt.func private @helper(%x: i32) attributes {"ttg.num-warps" = 2 : i32} {
    %0 = tt.splat %x : i32 -> tensor<32xi32, #two>
    tt.return
  }
}

// -----

tt.func @not_captured(%p: !tt.ptr<i32>) {
  ttg.warp_specialize() default { ttg.warp_yield }
  partition0() num_warps(1) {
    // expected-error @below {{uses %p where its definition does not dominate the use}}
    %0 = tt.load %p : !tt.ptr<i32>
    ttg.warp_return
  } : () -> ()
  tt.return
}

// -----

tt.func @twice(%x: i32) {
  // expected-error @below {{needs a different number for each case}}
  cf.switch %x : i32, [default: ^end, 1: ^end, 1: ^end]
^end:
  tt.return
}

// -----

tt.func @wrong_arguments(%x: i32) {
  // expected-error @below {{needs () as its target's arguments, but has (i32)}}
  cf.switch %x : i32, [default: ^end, 1: ^end(%x : i32)]
^end:
  tt.return
}
