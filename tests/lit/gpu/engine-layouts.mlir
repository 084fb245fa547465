// RUN: xpu-opt %s --split-input-file --ttgir-pipeline='target=pvc' | filecheck %s --check-prefix=PVC
// RUN: xpu-opt %s --split-input-file --ttgir-pipeline='target=dg2' | filecheck %s --check-prefix=DG2
// RUN: xpu-opt %s --split-input-file --ttgir-pipeline='target=cri' | filecheck %s --check-prefix=CRI

// Each engine type has its own packing of K, and dg2 has eight lanes.

// PVC: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 2,
// PVC: tt.dot {{.*}}DPAS on f16 x f16{{.*}}opIdx = 1, parent = #mma, kWidth = 2
// DG2: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 8, opsPerChan = 2,
// DG2: tt.dot {{.*}}DPAS on f16 x f16{{.*}}opIdx = 1, parent = #mma, kWidth = 2
// CRI: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 2,
// CRI: tt.dot {{.*}}DPAS on f16 x f16{{.*}}opIdx = 1, parent = #mma, kWidth = 2
tt.func @half(%x: f16, %out: !tt.ptr<f32>) {
  %a = tt.splat %x : f16 -> tensor<32x32xf16>
  %c = arith.constant dense<0.0> : tensor<32x32xf32>
  %d = tt.dot %a, %a, %c : tensor<32x32xf16> * tensor<32x32xf16> -> tensor<32x32xf32>
  %to = tt.splat %out : !tt.ptr<f32> -> tensor<32x32x!tt.ptr<f32>>
  tt.store %to, %d : tensor<32x32x!tt.ptr<f32>>
  tt.return
}

// -----

// PVC: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 2,
// PVC: tt.dot {{.*}}DPAS on bf16 x bf16{{.*}}opIdx = 1, parent = #mma, kWidth = 2
// DG2: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 8, opsPerChan = 2,
// DG2: tt.dot {{.*}}DPAS on bf16 x bf16{{.*}}opIdx = 1, parent = #mma, kWidth = 2
// CRI: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 2,
// CRI: tt.dot {{.*}}DPAS on bf16 x bf16{{.*}}opIdx = 1, parent = #mma, kWidth = 2
tt.func @brain(%x: bf16, %out: !tt.ptr<f32>) {
  %a = tt.splat %x : bf16 -> tensor<32x32xbf16>
  %c = arith.constant dense<0.0> : tensor<32x32xf32>
  %d = tt.dot %a, %a, %c : tensor<32x32xbf16> * tensor<32x32xbf16> -> tensor<32x32xf32>
  %to = tt.splat %out : !tt.ptr<f32> -> tensor<32x32x!tt.ptr<f32>>
  tt.store %to, %d : tensor<32x32x!tt.ptr<f32>>
  tt.return
}

// -----

// PVC: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 1,
// PVC: tt.dot {{.*}}DPAS on tf32 x tf32{{.*}}opIdx = 1, parent = #mma, kWidth = 1
// DG2: tt.dot {{.*}}FMA
// CRI: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 1,
// CRI: tt.dot {{.*}}DPAS on tf32 x tf32{{.*}}opIdx = 1, parent = #mma, kWidth = 1
tt.func @tf32(%x: f32, %out: !tt.ptr<f32>) {
  %a = tt.splat %x : f32 -> tensor<32x32xf32>
  %c = arith.constant dense<0.0> : tensor<32x32xf32>
  %d = tt.dot %a, %a, %c, inputPrecision = tf32 : tensor<32x32xf32> * tensor<32x32xf32> -> tensor<32x32xf32>
  %to = tt.splat %out : !tt.ptr<f32> -> tensor<32x32x!tt.ptr<f32>>
  tt.store %to, %d : tensor<32x32x!tt.ptr<f32>>
  tt.return
}

// -----

// PVC: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 4,
// PVC: tt.dot {{.*}}DPAS on s8 x s8{{.*}}opIdx = 1, parent = #mma, kWidth = 4
// DG2: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 8, opsPerChan = 4,
// DG2: tt.dot {{.*}}DPAS on s8 x s8{{.*}}opIdx = 1, parent = #mma, kWidth = 4
// CRI: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 4,
// CRI: tt.dot {{.*}}DPAS on s8 x s8{{.*}}opIdx = 1, parent = #mma, kWidth = 4
tt.func @bytes(%x: i8, %out: !tt.ptr<i32>) {
  %a = tt.splat %x : i8 -> tensor<32x32xi8>
  %c = arith.constant dense<0> : tensor<32x32xi32>
  %d = tt.dot %a, %a, %c : tensor<32x32xi8> * tensor<32x32xi8> -> tensor<32x32xi32>
  %to = tt.splat %out : !tt.ptr<i32> -> tensor<32x32x!tt.ptr<i32>>
  tt.store %to, %d : tensor<32x32x!tt.ptr<i32>>
  tt.return
}

// -----

// PVC: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 2,
// PVC: tt.dot {{.*}}DPAS on f16 x f16{{.*}}opIdx = 1, parent = #mma, kWidth = 2
// DG2: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 8, opsPerChan = 2,
// DG2: tt.dot {{.*}}DPAS on f16 x f16{{.*}}opIdx = 1, parent = #mma, kWidth = 2
// CRI: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 4,
// CRI: tt.dot {{.*}}DPAS on e4m3 x e4m3{{.*}}opIdx = 1, parent = #mma, kWidth = 4
tt.func @fp8(%x: f8E4M3FN, %out: !tt.ptr<f32>) {
  %a = tt.splat %x : f8E4M3FN -> tensor<32x32xf8E4M3FN>
  %c = arith.constant dense<0.0> : tensor<32x32xf32>
  %d = tt.dot %a, %a, %c : tensor<32x32xf8E4M3FN> * tensor<32x32xf8E4M3FN> -> tensor<32x32xf32>
  %to = tt.splat %out : !tt.ptr<f32> -> tensor<32x32x!tt.ptr<f32>>
  tt.store %to, %d : tensor<32x32x!tt.ptr<f32>>
  tt.return
}

// -----

// PVC: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 2,
// PVC: tt.dot {{.*}}DPAS on bf16 x bf16{{.*}}opIdx = 1, parent = #mma, kWidth = 2
// DG2: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 8, opsPerChan = 2,
// DG2: tt.dot {{.*}}DPAS on bf16 x bf16{{.*}}opIdx = 1, parent = #mma, kWidth = 2
// CRI: #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 4,
// CRI: tt.dot_scaled {{.*}}DPAS on e2m1 x e2m1{{.*}}opIdx = 1, parent = #mma, kWidth = 4
tt.func @scaled_fp4(%x: i8, %out: !tt.ptr<f32>) {
  %a = tt.splat %x : i8 -> tensor<32x32xi8>
  %s = tt.splat %x : i8 -> tensor<32x2xi8>
  %c = arith.constant dense<0.0> : tensor<32x32xf32>
  %d = tt.dot_scaled %a scale %s, %a scale %s, %c lhs = e2m1 rhs = e2m1 {fastMath = false} : tensor<32x32xi8>, tensor<32x2xi8> * tensor<32x32xi8>, tensor<32x2xi8> -> tensor<32x32xf32>
  %to = tt.splat %out : !tt.ptr<f32> -> tensor<32x32x!tt.ptr<f32>>
  tt.store %to, %d : tensor<32x32x!tt.ptr<f32>>
  tt.return
}
