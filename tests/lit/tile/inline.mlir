// RUN: xpu-opt %s --inline --canonicalize | filecheck %s

// CHECK-NOT: tt.func private
tt.func private @at_most(%x: i32, %limit: i32) -> i32 {
  %over = arith.cmpi sgt, %x, %limit : i32
  cf.cond_br %over, ^early, ^late
^early:
  tt.return %limit : i32
^late:
  tt.return %x : i32
}

// CHECK-LABEL: @early_return_in_a_callee
// CHECK-NOT: tt.call
// CHECK: arith.select %{{.*}}, %three, %n
tt.func public @early_return_in_a_callee(%out: !tt.ptr<i32>, %n: i32) {
  %three = arith.constant 3 : i32
  %least = tt.call @at_most(%n, %three) : (i32, i32) -> i32
  tt.store %out, %least : !tt.ptr<i32>
  tt.return
}

// The sides meet again, so what follows them is under no test.
// CHECK-LABEL: @diamond
// CHECK-NEXT: %[[X:.*]] = scf.if %c -> (i32)
// CHECK-NOT: scf.if
// CHECK: tt.store %out, %[[X]]
tt.func public @diamond(%out: !tt.ptr<i32>, %n: i32, %c: i1) {
  cf.cond_br %c, ^side, ^join(%n : i32)
^side:
  %square = arith.muli %n, %n : i32
  cf.br ^join(%square : i32)
^join(%x: i32):
  tt.store %out, %x : !tt.ptr<i32>
  tt.return
}

// CHECK-LABEL: @loops_with_two_ways_out
// CHECK: scf.while
// CHECK: scf.while
// CHECK-NOT: cf.br
tt.func public @loops_with_two_ways_out(%out: !tt.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %limit = arith.constant 11 : i32
  cf.br ^outer(%zero, %zero : i32, i32)
^outer(%i: i32, %sum: i32):
  %more = arith.cmpi slt, %i, %n : i32
  %next = arith.addi %i, %one : i32
  cf.cond_br %more, ^inner(%zero, %sum : i32, i32), ^done(%sum : i32)
^inner(%j: i32, %part: i32):
  %added = arith.addi %part, %j : i32
  %full = arith.cmpi sgt, %added, %limit : i32
  cf.cond_br %full, ^done(%added : i32), ^latch
^latch:
  %k = arith.addi %j, %one : i32
  %again = arith.cmpi sle, %k, %i : i32
  cf.cond_br %again, ^inner(%k, %added : i32, i32), ^outer(%next, %added : i32, i32)
^done(%total: i32):
  tt.store %out, %total : !tt.ptr<i32>
  tt.return
}
