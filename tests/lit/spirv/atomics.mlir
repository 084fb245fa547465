// RUN: xpu-opt %s --lower-to-spirv | xpu-opt | filecheck %s

tt.func public @orders(%p: i64, %v: i32) {
  %0 = arith.constant 0 : i32
  // CHECK: spirv.AtomicIAdd {{.*}}<"WorkgroupScope", "Relaxed">
  %1 = xe.atomic %p, %0, %v {kind = "add", sem = "relaxed", scope = "cta", operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>} : i32
  // CHECK: spirv.AtomicUMax {{.*}}<"DeviceScope", "Acquire|CrossWorkgroupMemory">
  %2 = xe.atomic %p, %0, %v {kind = "umax", sem = "acquire", scope = "gpu", operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>} : i32
  // CHECK: spirv.AtomicExchange {{.*}}<"CrossDeviceScope", "Release|CrossWorkgroupMemory">
  %3 = xe.atomic %p, %0, %v {kind = "exch", sem = "release", scope = "sys", operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>} : i32

  // An equal atomic is no duplicate.
  // CHECK: spirv.AtomicExchange {{.*}}<"CrossDeviceScope", "Release|CrossWorkgroupMemory">
  %4 = xe.atomic %p, %0, %v {kind = "exch", sem = "release", scope = "sys", operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>} : i32

  // A compare-exchange that fails has written nothing, and so cannot release.
  // CHECK: spirv.AtomicCompareExchange {{.*}}<"DeviceScope", "AcquireRelease|CrossWorkgroupMemory", "Acquire|CrossWorkgroupMemory">
  %5 = xe.atomic %p, %0, %v, %0 {kind = "cas", sem = "acq_rel", scope = "gpu", operandSegmentSizes = array<i32: 1, 1, 1, 1, 0>} : i32
  // CHECK: spirv.AtomicCompareExchange {{.*}}<"DeviceScope", "Release|CrossWorkgroupMemory", "Relaxed">
  %6 = xe.atomic %p, %0, %v, %0 {kind = "cas", sem = "release", scope = "gpu", operandSegmentSizes = array<i32: 1, 1, 1, 1, 0>} : i32

  // CHECK: spirv.AtomicLoad {{.*}}<"DeviceScope", "Acquire|CrossWorkgroupMemory">
  %7 = xe.atomic %p, %0, %v {kind = "load", sem = "acquire", scope = "gpu", operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>} : i32
  // CHECK: spirv.AtomicStore {{.*}}<"DeviceScope", "Release|CrossWorkgroupMemory">
  %8 = xe.atomic %p, %0, %v {kind = "store", sem = "release", scope = "gpu", operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>} : i32

  // CHECK: spirv.AtomicIAdd {{.*}}<"WorkgroupScope", "AcquireRelease|CrossWorkgroupMemory|WorkgroupMemory">
  %local = xe.alloc {size = 4 : i32} : !xe.local
  %9 = xe.atomic %local, %0, %v {kind = "add", sem = "acq_rel", scope = "cta", operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>} : i32
  tt.return
}
