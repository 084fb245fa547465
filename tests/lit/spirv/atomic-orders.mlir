// RUN: xpu-opt %s --spirv-pipeline='target=pvc' | filecheck %s
// RUN: xpu-opt %s --spirv-pipeline='target=cpu' | filecheck %s

// Each order and scope reaches SPIR-V, though no result is used.
tt.func @orders(%p: !tt.ptr<i32>, %x: i32) {
  // CHECK: spirv.AtomicIAdd {{.*}}<"WorkgroupScope", "Relaxed">
  %relaxed_cta = tt.atomic_rmw add, relaxed, cta, %p, %x : (!tt.ptr<i32>, i32) -> i32
  // CHECK: spirv.AtomicIAdd {{.*}}<"DeviceScope", "Relaxed">
  %relaxed_gpu = tt.atomic_rmw add, relaxed, gpu, %p, %x : (!tt.ptr<i32>, i32) -> i32
  // CHECK: spirv.AtomicIAdd {{.*}}<"CrossDeviceScope", "Relaxed">
  %relaxed_sys = tt.atomic_rmw add, relaxed, sys, %p, %x : (!tt.ptr<i32>, i32) -> i32
  // CHECK: spirv.AtomicIAdd {{.*}}<"WorkgroupScope", "Acquire|CrossWorkgroupMemory">
  %acquire_cta = tt.atomic_rmw add, acquire, cta, %p, %x : (!tt.ptr<i32>, i32) -> i32
  // CHECK: spirv.AtomicIAdd {{.*}}<"DeviceScope", "Acquire|CrossWorkgroupMemory">
  %acquire_gpu = tt.atomic_rmw add, acquire, gpu, %p, %x : (!tt.ptr<i32>, i32) -> i32
  // CHECK: spirv.AtomicIAdd {{.*}}<"CrossDeviceScope", "Acquire|CrossWorkgroupMemory">
  %acquire_sys = tt.atomic_rmw add, acquire, sys, %p, %x : (!tt.ptr<i32>, i32) -> i32
  // CHECK: spirv.AtomicIAdd {{.*}}<"WorkgroupScope", "Release|CrossWorkgroupMemory">
  %release_cta = tt.atomic_rmw add, release, cta, %p, %x : (!tt.ptr<i32>, i32) -> i32
  // CHECK: spirv.AtomicIAdd {{.*}}<"DeviceScope", "Release|CrossWorkgroupMemory">
  %release_gpu = tt.atomic_rmw add, release, gpu, %p, %x : (!tt.ptr<i32>, i32) -> i32
  // CHECK: spirv.AtomicIAdd {{.*}}<"CrossDeviceScope", "Release|CrossWorkgroupMemory">
  %release_sys = tt.atomic_rmw add, release, sys, %p, %x : (!tt.ptr<i32>, i32) -> i32
  // CHECK: spirv.AtomicIAdd {{.*}}<"WorkgroupScope", "AcquireRelease|CrossWorkgroupMemory">
  %acq_rel_cta = tt.atomic_rmw add, acq_rel, cta, %p, %x : (!tt.ptr<i32>, i32) -> i32
  // CHECK: spirv.AtomicIAdd {{.*}}<"DeviceScope", "AcquireRelease|CrossWorkgroupMemory">
  %acq_rel_gpu = tt.atomic_rmw add, acq_rel, gpu, %p, %x : (!tt.ptr<i32>, i32) -> i32
  // CHECK: spirv.AtomicIAdd {{.*}}<"CrossDeviceScope", "AcquireRelease|CrossWorkgroupMemory">
  %acq_rel_sys = tt.atomic_rmw add, acq_rel, sys, %p, %x : (!tt.ptr<i32>, i32) -> i32

  // A compare-exchange that fails writes nothing, so it cannot release.
  // CHECK: spirv.AtomicCompareExchange {{.*}}<"DeviceScope", "AcquireRelease|CrossWorkgroupMemory", "Acquire|CrossWorkgroupMemory">
  %acq_rel = tt.atomic_cas acq_rel, gpu, %p, %x, %x : (!tt.ptr<i32>, i32, i32) -> i32
  // CHECK: spirv.AtomicCompareExchange {{.*}}<"DeviceScope", "Release|CrossWorkgroupMemory", "Relaxed">
  %release = tt.atomic_cas release, gpu, %p, %x, %x : (!tt.ptr<i32>, i32, i32) -> i32

  // The loop on a 16-bit value's word has the order on its compare-exchange.
  // CHECK: spirv.AtomicLoad {{.*}}<"DeviceScope", "Relaxed">
  // CHECK: spirv.AtomicCompareExchange {{.*}}<"DeviceScope", "Release|CrossWorkgroupMemory", "Relaxed">
  %halves = tt.bitcast %p : !tt.ptr<i32> -> !tt.ptr<f16>
  %one = arith.constant 1.0 : f16
  %half = tt.atomic_rmw fadd, release, gpu, %halves, %one : (!tt.ptr<f16>, f16) -> f16
  tt.return
}
