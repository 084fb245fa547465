// RUN: xpu-opt %s --configure='target=pvc num-warps=16' --coalesce --select-dpas --propagate-layouts | filecheck %s
// RUN: xpu-opt %s --configure='target=pvc num-warps=16' --coalesce --select-dpas --propagate-layouts --distribute | filecheck %s --check-prefix=LANES
// RUN: xpu-opt %s --configure='target=pvc num-warps=1' --coalesce --select-dpas --propagate-layouts | filecheck %s --check-prefix=ALONE

// Four warps need each element. One widens it, and both operands cross behind one barrier.
// CHECK:         xe.widen_e4m3{{.*}} #linear
// CHECK:         ttg.convert_layout {{.*}}opIdx = 0, parent = #mma, kWidth = 2
// CHECK:         ttg.convert_layout {{.*}}opIdx = 1
// LANES:         xe.alloc
// LANES-NOT:     xe.alloc
// LANES:         xe.barrier
// LANES-NOT:     xe.barrier
// LANES:         xe.warp_load
// ALONE-NOT:     ttg.convert_layout
tt.func public @both(%x: !tt.ptr<f8E4M3FN>, %out: !tt.ptr<f32>) {
  %zero = arith.constant dense<0.0> : tensor<128x128xf32>
  %range = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %pitch = arith.constant dense<128> : tensor<128xi32>
  %start = arith.muli %range, %pitch : tensor<128xi32>
  %column = tt.expand_dims %start {axis = 1 : i32} : tensor<128xi32> -> tensor<128x1xi32>
  %row = tt.expand_dims %range {axis = 0 : i32} : tensor<128xi32> -> tensor<1x128xi32>
  %down = tt.broadcast %column : tensor<128x1xi32> -> tensor<128x128xi32>
  %across = tt.broadcast %row : tensor<1x128xi32> -> tensor<128x128xi32>
  %at = arith.addi %down, %across : tensor<128x128xi32>
  %base = tt.splat %x : !tt.ptr<f8E4M3FN> -> tensor<128x128x!tt.ptr<f8E4M3FN>>
  %p = tt.addptr %base, %at : tensor<128x128x!tt.ptr<f8E4M3FN>>, tensor<128x128xi32>
  %left = tt.load %p : tensor<128x128x!tt.ptr<f8E4M3FN>>
  %a = "xe.widen_e4m3"(%left) : (tensor<128x128xf8E4M3FN>) -> tensor<128x128xf16>
  %right = tt.load %p : tensor<128x128x!tt.ptr<f8E4M3FN>>
  %b = "xe.widen_e4m3"(%right) : (tensor<128x128xf8E4M3FN>) -> tensor<128x128xf16>
  %d = tt.dot %a, %b, %zero : tensor<128x128xf16> * tensor<128x128xf16> -> tensor<128x128xf32>
  %outs = tt.splat %out : !tt.ptr<f32> -> tensor<128x128x!tt.ptr<f32>>
  %o = tt.addptr %outs, %at : tensor<128x128x!tt.ptr<f32>>, tensor<128x128xi32>
  tt.store %o, %d : tensor<128x128x!tt.ptr<f32>>
  tt.return
}
