// RUN: xpu-opt %s --split-input-file --verify-diagnostics

// Values are defined before they are used, and regions and calls agree on types.
tt.func @f() {
  // expected-error @below {{%x is not defined}}
  %0 = arith.addi %x, %x : i32
  tt.return
}

// -----
tt.func @f() {
  // expected-error @below {{uses %x where its definition does not dominate}}
  %0 = arith.addi %x, %x : i32
  %x = arith.constant 1 : i32
  tt.return
}

// -----
tt.func @f(%x: i32) {
  // expected-error @below {{%x is defined twice}}
  %x = arith.constant 1 : i32
  tt.return
}

// -----
tt.func @f(%x: i32) {
  // expected-error @below {{%x has the type i32, not i16}}
  %0 = arith.extsi %x : i16 to i64
  tt.return
}

// -----
tt.func @f(%c: i1) -> i32 {
  cf.cond_br %c, ^left, ^join
^left:
  %x = arith.constant 1 : i32
  cf.br ^join
^join:
  // expected-error @below {{does not dominate}}
  tt.return %x : i32
}

// -----
tt.func @later_blocks_may_dominate() -> i32 {
  cf.br ^define
^use:
  tt.return %x : i32
^define:
  %x = arith.constant 1 : i32
  cf.br ^use
}

// -----
%x = arith.constant 1 : i32
tt.func @f() -> i32 {
  // expected-error @below {{does not dominate}}
  tt.return %x : i32
}

// -----
tt.func @f(%x: i32) {
  // expected-error @below {{needs () as its target's arguments}}
  cf.br ^next(%x : i32)
^next:
  tt.return
}

// -----
tt.func @f() {
  // expected-error @below {{the block ^nowhere is not defined}}
  cf.br ^nowhere
}

// -----
// expected-error @below {{a terminator at the end of each block}}
tt.func @f() {
}

// -----
tt.func @f(%x: i32) -> f32 {
  // expected-error @below {{needs (f32) as its operands, but has (i32)}}
  tt.return %x : i32
}

// -----
tt.func @f(%c: i1) {
  // expected-error @below {{an else region}}
  %0 = scf.if %c -> i1 {
    scf.yield %c : i1
  }
  tt.return
}

// -----
tt.func @f(%n: i32) {
  // expected-error @below {{scf.yield needs (i32) as its operands}}
  %0 = scf.for %i = %n to %n step %n iter_args(%a = %n) -> i32 : i32 {
  }
  tt.return
}

// -----
tt.func @f() {
  // expected-error @below {{a function @g}}
  tt.call @g() : () -> ()
  tt.return
}

// -----
tt.func @f(%x: i32) {
  // expected-error @below {{needs (i32) as its arguments}}
  tt.call @f() : () -> ()
  tt.return
}

// -----
tt.func private @f()
// expected-error @below {{a name that no other function has}}
tt.func private @f()
