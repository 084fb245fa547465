// RUN: xpu-opt %s --lane-lower-prints | filecheck %s

// The user's text stays text in the format, and a narrow integer is widened with its sign.
// CHECK: %[[WIDE:.*]] = arith.extsi %x : i8 to i32
// CHECK: spirv.printf {{.*}}%i, %[[WIDE]] {format = "pid (%d, %d, %d) idx (%3d) 5%%: %d\0A"}
tt.func @show(%i: i32, %x: i8) {
  xe.print %i, %x {operandSegmentSizes = array<i32: 1, 1>, prefix = " 5%: ", signed = array<i32: 1>, shape = array<i32: 128>}
  tt.return
}
