// RUN: xpu-opt %s --configure=target=cpu --cpu-lower --split-input-file | filecheck %s

// A load, its arithmetic and a reduction share a loop, and no tile gets a buffer.
// CHECK-LABEL: @sum_of_squares
// CHECK-NOT: xe.alloc
// CHECK: scf.for
// CHECK: xe.prefetch
// CHECK: %[[X:.*]] = xe.load {{.*}} : vector<32xf32>
// CHECK-NEXT: math.fma %[[X]], %[[X]]
// CHECK-NOT: xe.alloc
// CHECK: tt.return
tt.func public @sum_of_squares(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>) {
  %i = tt.make_range {end = 4096 : i32, start = 0 : i32} : tensor<4096xi32>
  %program = tt.get_program_id x : i32
  %start = tt.addptr %x, %program : !tt.ptr<f32>, i32
  %base = tt.splat %start : !tt.ptr<f32> -> tensor<4096x!tt.ptr<f32>>
  %at = tt.addptr %base, %i : tensor<4096x!tt.ptr<f32>>, tensor<4096xi32>
  %row = tt.load %at : tensor<4096x!tt.ptr<f32>>
  %squares = arith.mulf %row, %row : tensor<4096xf32>
  %total = "tt.reduce"(%squares) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tt.reduce.return %sum : f32
  }) : (tensor<4096xf32>) -> f32
  tt.store %out, %total : !tt.ptr<f32>
  tt.return
}

// -----

// A row that all programs share stays cached, and is not prefetched.
// CHECK-LABEL: @shared_row
// CHECK-NOT: xe.prefetch
// CHECK: tt.return
tt.func public @shared_row(%x: !tt.ptr<f32>) {
  %i = tt.make_range {end = 4096 : i32, start = 0 : i32} : tensor<4096xi32>
  %base = tt.splat %x : !tt.ptr<f32> -> tensor<4096x!tt.ptr<f32>>
  %at = tt.addptr %base, %i : tensor<4096x!tt.ptr<f32>>, tensor<4096xi32>
  %row = tt.load %at : tensor<4096x!tt.ptr<f32>>
  %squares = arith.mulf %row, %row : tensor<4096xf32>
  tt.store %at, %squares : tensor<4096x!tt.ptr<f32>>
  tt.return
}

// -----

// A costly tile that is needed twice is computed once.
// CHECK-LABEL: @reused
// CHECK: xe.alloc {size = 256 : i32}
// CHECK: math.exp
// CHECK-NOT: math.exp
// CHECK-NOT: xe.alloc
// CHECK: tt.return
tt.func public @reused(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>) {
  %i = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
  %real = arith.sitofp %i : tensor<64xi32> to tensor<64xf32>
  %grown = math.exp %real : tensor<64xf32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %ys = tt.splat %y : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %px = tt.addptr %xs, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  %py = tt.addptr %ys, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  tt.store %px, %grown : tensor<64x!tt.ptr<f32>>
  tt.store %py, %grown : tensor<64x!tt.ptr<f32>>
  tt.return
}
