// RUN: xpu-opt %s --cse | filecheck %s

// CHECK-LABEL: @equal_ops_merge
// CHECK-NEXT: %a = arith.muli %n, %n
// CHECK-NEXT: arith.subi %a, %a
tt.func public @equal_ops_merge(%out: !tt.ptr<i32>, %n: i32) {
  %a = arith.muli %n, %n : i32
  %b = arith.muli %n, %n : i32
  %c = arith.subi %a, %b : i32
  tt.store %out, %c : !tt.ptr<i32>
  tt.return
}

// CHECK-LABEL: @a_branch_keeps_its_values
// CHECK: %inside = arith.muli
// CHECK: %outside = arith.muli
tt.func public @a_branch_keeps_its_values(%out: !tt.ptr<i32>, %n: i32, %c: i1) {
  scf.if %c {
    %inside = arith.muli %n, %n : i32
    tt.store %out, %inside : !tt.ptr<i32>
  }
  %outside = arith.muli %n, %n : i32
  tt.store %out, %outside : !tt.ptr<i32>
  tt.return
}

// CHECK-LABEL: @zeros_of_two_signs
// CHECK: arith.divf %plus, %minus
tt.func public @zeros_of_two_signs(%out: !tt.ptr<f32>) {
  %plus = arith.constant 0.0 : f32
  %minus = arith.constant -0.0 : f32
  %q = arith.divf %plus, %minus : f32
  tt.store %out, %q : !tt.ptr<f32>
  tt.return
}
