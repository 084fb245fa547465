// RUN: xpu-opt %s --split-input-file --verify-diagnostics --inline --promote-buffers --expand

tt.func private @again() {
  // expected-error @+1 {{again calls itself}}
  tt.call @again() : () -> ()
  tt.return
}
tt.func public @recursion() {
  tt.call @again() : () -> ()
  tt.return
}

// -----

tt.func public @two_entries(%c: i1) {
  cf.cond_br %c, ^left, ^right
^left:
  cf.cond_br %c, ^right, ^done
^right:
  // expected-error @+1 {{a loop has two entries}}
  cf.br ^left
^done:
  tt.return
}
