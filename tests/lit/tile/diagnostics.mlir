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

// -----

tt.func public @timeout(%p: !tt.ptr<i32>, %n: i32, %ns: i64) {
  // expected-error @+1 {{atomic_poll with a timeout is not supported}}
  %came = "tt.atomic_poll"(%p, %n, %ns) <{sem = 2 : i32, scope = 1 : i32}> : (!tt.ptr<i32>, i32, i64) -> i1
  tt.return
}

// -----

#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!buffer = !ttg.memdesc<8xi32, #shared, #ttg.shared_memory, mutable>
!half = !ttg.memdesc<4xi32, #shared, #ttg.shared_memory, mutable, 8>
tt.func public @store_to_a_part() {
  %x = arith.constant dense<1> : tensor<4xi32>
  %buffer = ttg.local_alloc : () -> !buffer
  %half = ttg.memdesc_subslice %buffer [4] : !buffer -> !half
  // expected-error @+1 {{must write a whole buffer}}
  ttg.local_store %x, %half : tensor<4xi32> -> !half
  tt.return
}
