// RUN: xpu-opt %s --ttgir-pipeline='target=pvc' | filecheck %s

// A masked store and an atomic take the accumulator as it lies.
// CHECK:     #[[DPAS:.*]] = #ttig.dpas<
// CHECK:     tt.dot
// CHECK-NOT: ttg.convert_layout
// CHECK:     tt.store {{.*}} : tensor<32x32x!tt.ptr<f32>, #[[DPAS]]>
// CHECK-NOT: ttg.convert_layout
// CHECK:     tt.atomic_rmw fadd, relaxed, gpu, {{.*}} -> tensor<32x32xf32, #[[DPAS]]>
tt.func @consumers(%in: !tt.ptr<f16>, %out: !tt.ptr<f32>, %sums: !tt.ptr<f32>) {
  %zero = arith.constant dense<0.0> : tensor<32x32xf32>
  %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %offsets = tt.reshape %range : tensor<1024xi32> -> tensor<32x32xi32>
  %ins = tt.splat %in : !tt.ptr<f16> -> tensor<32x32x!tt.ptr<f16>>
  %from = tt.addptr %ins, %offsets : tensor<32x32x!tt.ptr<f16>>, tensor<32x32xi32>
  %a = tt.load %from : tensor<32x32x!tt.ptr<f16>>
  %d = tt.dot %a, %a, %zero : tensor<32x32xf16> * tensor<32x32xf16> -> tensor<32x32xf32>
  %positive = arith.cmpf ogt, %d, %zero : tensor<32x32xf32>
  %outs = tt.splat %out : !tt.ptr<f32> -> tensor<32x32x!tt.ptr<f32>>
  %to = tt.addptr %outs, %offsets : tensor<32x32x!tt.ptr<f32>>, tensor<32x32xi32>
  tt.store %to, %d, %positive : tensor<32x32x!tt.ptr<f32>>
  %sumss = tt.splat %sums : !tt.ptr<f32> -> tensor<32x32x!tt.ptr<f32>>
  %onto = tt.addptr %sumss, %offsets : tensor<32x32x!tt.ptr<f32>>, tensor<32x32xi32>
  %old = tt.atomic_rmw fadd, relaxed, gpu, %onto, %d : (tensor<32x32x!tt.ptr<f32>>, tensor<32x32xf32>) -> tensor<32x32xf32>
  tt.return
}
