// RUN: xpu-opt %s --configure=target=cpu --outline-programs | filecheck %s
// RUN: xpu-opt %s --configure=target=cpu:no_function_pointers --outline-programs | filecheck %s --check-prefix=PLAIN

// The program takes its place in the grid as parameters. The kernel keeps its name and parameters.
// CHECK: tt.func private @mark.program(%p: i64, %{{.*}}: i32, %[[Y:.*]]: i32, %{{.*}}: i32, %{{.*}}: i32, %{{.*}}: i32, %{{.*}}: i32)
// CHECK-NOT: tt.get_program_id
// CHECK: xe.store %p, %[[Y]], %[[Y]]
// CHECK: tt.func private @mark.thread(%{{.*}}: i64)
// It asks OpenMP for its number and for the team's size, which choose its share of the grid.
// CHECK-COUNT-2: xe.call_address
// CHECK: xe.swap_mxcsr
// CHECK: tt.call @mark.program
// CHECK: xe.swap_mxcsr
// CHECK: tt.func public @mark(%{{.*}}: i64)
// CHECK: tt.call @mark.program
// CHECK: tt.func public @mark.address
// CHECK: xe.function_address {symbol = "mark.thread"}
// PLAIN-NOT: tt.call
tt.func public @mark(%p: i64) {
  %y = tt.get_program_id y : i32
  xe.store %p, %y, %y {alignment = 4 : i32}
  tt.return
}
