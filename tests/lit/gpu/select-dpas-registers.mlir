// RUN: xpu-opt %s --configure=num-warps=32 --select-dpas | filecheck %s

// The arithmetic on A asks for 16 x 2, where a warp's part of B and its sums take all 256 registers.
// CHECK: warpsPerCTA = [8, 4]
tt.func @activated(%a: tensor<256x32xf16>, %b: tensor<32x256xf16>, %c: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %wide = arith.extf %a : tensor<256x32xf16> to tensor<256x32xf32>
  %power = math.exp2 %wide : tensor<256x32xf32>
  %x = arith.truncf %power : tensor<256x32xf32> to tensor<256x32xf16>
  %d = tt.dot %x, %b, %c : tensor<256x32xf16> * tensor<32x256xf16> -> tensor<256x256xf32>
  tt.return %d : tensor<256x256xf32>
}
