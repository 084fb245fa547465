// RUN: xpu-opt %s --lower-switches | filecheck %s
// RUN: xpu-opt %s --cse | filecheck %s

// CHECK: %[[IS:.*]] = arith.cmpi eq, %n, %c7_i32
// CHECK-NEXT: cf.cond_br %[[IS]], ^bb2, ^bb1
tt.func @seven(%n: i32) {
  cf.switch %n : i32, [default: ^other, 7: ^seven]
^other:
  tt.return
^seven:
  tt.return
}
