// RUN: xpu-opt %s --ttgir-pipeline='num-warps=4' --choose-registers | filecheck %s
// RUN: xpu-opt %s --ttgir-pipeline='num-warps=8' --choose-registers | filecheck %s --check-prefix=FITS
// RUN: xpu-opt %s --ttgir-pipeline='grf-mode=128' --choose-registers | filecheck %s --check-prefix=ASKED

// 8192 floats fill 128 registers in each of four warps, and 64 in each of eight.
// CHECK: xe.registers = 256
// FITS-NOT: xe.registers
// ASKED: xe.registers = 128
tt.func public @copy(%x: !tt.ptr<f32>) {
  %i = tt.make_range {start = 0 : i32, end = 8192 : i32} : tensor<8192xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<8192x!tt.ptr<f32>>
  %p = tt.addptr %xs, %i : tensor<8192x!tt.ptr<f32>>, tensor<8192xi32>
  %tile = tt.load %p : tensor<8192x!tt.ptr<f32>>
  tt.store %p, %tile : tensor<8192x!tt.ptr<f32>>
  tt.return
}
