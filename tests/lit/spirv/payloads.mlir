// RUN: xpu-opt %s --lower-to-spirv | filecheck %s

// Two prefetches 32 rows apart share one payload, which is made before the loop.
// CHECK: createBlock2DAddressPayload
// CHECK-NOT: createBlock2DAddressPayload
// CHECK: spirv.Branch
// CHECK: setBlock2DAddressPayloadBlockX
// CHECK-NOT: Payload
// CHECK-COUNT-2: block_read_ap_prefetch_u16_m32k16v2
// CHECK-NOT: Payload
module attributes {"xe.launch" = "[[1,1,1],[0,64],[]]"} {
  tt.func public @ahead(%base: i64, %n: i32) {
    %zero = arith.constant 0 : i32
    %step = arith.constant 32 : i32
    scf.for %x = %zero to %n step %step : i32 {
      %y = arith.addi %n, %step : i32
      xe.block_prefetch %base, %n, %n, %n, %x, %n {block = array<i32: 2, 16, 32, 2>}
      xe.block_prefetch %base, %n, %n, %n, %x, %y {block = array<i32: 2, 16, 32, 2>}
    }
    tt.return
  }
}
