// RUN: xpu-opt %s --split-input-file --decide-at-launch | filecheck %s

// With n = 64 and four programs, the first guard always holds, the second never, and the third in
// some programs. Of the fourth, only what was loaded is left to test.
// CHECK-LABEL: @guards
// CHECK: tt.store %quick
// CHECK-NEXT: tt.store %slow
// CHECK: scf.if %some
// CHECK: scf.if %loaded
module attributes {"xe.launch" = "[[4,1,1],[0,0,0,64],[]]"} {
  tt.func public @guards(%quick: !tt.ptr<i32>, %slow: !tt.ptr<i32>, %flag: !tt.ptr<i1>, %n: i32) {
    %id = tt.get_program_id x : i32
    %two = arith.constant 2 : i32
    %always = arith.cmpi slt, %id, %n : i32
    %never = arith.cmpi sgt, %id, %n : i32
    scf.if %always {
      tt.store %quick, %n : !tt.ptr<i32>
    } else {
      tt.store %slow, %n : !tt.ptr<i32>
    } {xe.guard}
    scf.if %never {
      tt.store %quick, %n : !tt.ptr<i32>
    } else {
      tt.store %slow, %n : !tt.ptr<i32>
    } {xe.guard}
    %some = arith.cmpi slt, %id, %two : i32
    scf.if %some {
      tt.store %quick, %n : !tt.ptr<i32>
    } {xe.guard}
    %loaded = tt.load %flag : !tt.ptr<i1>
    %both = arith.andi %always, %loaded : i1
    scf.if %both {
      tt.store %quick, %n : !tt.ptr<i32>
    } {xe.guard}
    tt.return
  }
}

// -----

// The tile divides n. It divides m too, but of m nothing was promised, so nothing is asked.
// CHECK-LABEL: @masks
// CHECK: scf.for
// CHECK: tt.load %p :
// CHECK-NEXT: tt.store %p, %{{.*}}, %below_m :
module attributes {"xe.launch" = "[[1,1,1],[0,256,256],[]]"} {
  tt.func public @masks(%x: !tt.ptr<f32>, %n: i32 {tt.divisibility = 16 : i32}, %m: i32) {
    %zero = arith.constant 0 : i32
    %size = arith.constant 64 : i32
    %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
    %ns = tt.splat %n : i32 -> tensor<64xi32>
    %ms = tt.splat %m : i32 -> tensor<64xi32>
    %xs = tt.splat %x : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
    scf.for %k = %zero to %n step %size : i32 {
      %ks = tt.splat %k : i32 -> tensor<64xi32>
      %i = arith.addi %ks, %range : tensor<64xi32>
      %below_n = arith.cmpi slt, %i, %ns : tensor<64xi32>
      %below_m = arith.cmpi slt, %i, %ms : tensor<64xi32>
      %both = arith.andi %below_n, %below_m : tensor<64xi1>
      %p = tt.addptr %xs, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
      %tile = tt.load %p, %below_n : tensor<64x!tt.ptr<f32>>
      tt.store %p, %tile, %both : tensor<64x!tt.ptr<f32>>
    }
    tt.return
  }
}
