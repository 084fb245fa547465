// RUN: xpu-opt %s --verify-stage=stage=ttir
// RUN: not xpu-opt %s --verify-stage=stage=ttgir --reproducer=%t 2>&1 | filecheck %s

// CHECK: verify-stage.mlir:6:8: error: {{.*}}tt.cat remains after ttgir
tt.func @twice(%x: tensor<4xf32>) -> tensor<8xf32> {
  %y = tt.cat %x, %x : tensor<4xf32> -> tensor<8xf32>
  tt.return %y : tensor<8xf32>
}
