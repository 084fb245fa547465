// RUN: xpu-opt %s --allow-unregistered-dialect --cse | xpu-opt --allow-unregistered-dialect | filecheck %s
// RUN: not xpu-opt %s 2>&1 | filecheck %s --check-prefix=STRICT

// Attributes, types and ops that mean nothing here are kept, with the aliases in them resolved.
// CHECK:      #blocked = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [1], order = [0]}>
// CHECK-NEXT: #mma = #ttg.nvidia_mma<{versionMajor = 2, warpsPerCTA = [1, 1]}>
// CHECK:      @f(%x: tensor<16x16xf32, #mma>, %t: !other.token) attributes {list = [1 : i64, "two", {three}], map = affine_map<(d0) -> (d0)>, note = #other.note<of = #blocked, "a > b">}
// CHECK-NEXT: "other.use"(%t) {weight = 2.500000e-01 : f32} : (!other.token) -> ()
// STRICT: error: there is no operation 'other.use'
#mine = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [16], warpsPerCTA = [1], order = [0]}>
tt.func @f(%x: tensor<16x16xf32, #ttg.nvidia_mma<{versionMajor = 2, warpsPerCTA = [1, 1]}>>, %t: !other.token)
    attributes {note = #other.note<of = #mine, "a > b">, list = [1, "two", {three}], map = affine_map<(d0) -> (d0)>} {
  "other.use"(%t) {weight = 0.25 : f32} : (!other.token) -> ()
  tt.return
}
