module {
  tt.func public @arithmetic(%i: tensor<8xi32>, %x: tensor<8xf32>, %n: i32, %k: index) attributes {noinline = false} {
    %c-1_i32 = arith.constant -1 : i32
    %true = arith.constant true
    %cst = arith.constant {tt.divisibility = dense<16> : tensor<1xi32>} dense<0xFF800000> : tensor<8xf32>
    %table = arith.constant dense<[[1.500000e+00, -0.000000e+00], [0x7E01, 0.000000e+00]]> : tensor<2x2xf16>
    %e = arith.constant 1.44269502 : f32
    %0 = arith.addi %i, %i overflow<nsw, nuw> : tensor<8xi32>
    %1 = arith.divsi %i, %i exact : tensor<8xi32>
    %2 = arith.remf %x, %x fastmath<nnan,ninf> : tensor<8xf32>
    %3 = arith.cmpi ult, %i, %i : tensor<8xi32>
    %4 = arith.cmpf une, %x, %x : tensor<8xf32>
    %5 = arith.select %3, %x, %cst : tensor<8xi1>, tensor<8xf32>
    %6 = arith.select %true, %x, %cst : tensor<8xf32>
    %7 = arith.extui %i : tensor<8xi32> to tensor<8xi64>
    %8 = arith.index_cast %k : index to i32
    %9 = math.fma %x, %x, %x : tensor<8xf32>
    %10 = math.isnan %x : tensor<8xf32>
    %11 = math.clampf %x to [%x, %x] : tensor<8xf32>
    %12:2 = arith.mulsi_extended %n, %n : i32
    %sum, %carry = arith.addui_extended %12#0, %12#1 : i32, i1
    %13 = tt.mulhiui %i, %i : tensor<8xi32>
    %14 = tt.precise_sqrt %x : tensor<8xf32>
    %15 = tt.clampf %x, %x, %x, propagateNan = all : tensor<8xf32>
    %16 = tt.fp_to_fp %x, rounding = rtne : tensor<8xf32> -> tensor<8xf8E4M3FN>
    %17 = tt.fp_to_fp %16 : tensor<8xf8E4M3FN> -> tensor<8xbf16>
    %18 = tt.bitcast %x : tensor<8xf32> -> tensor<8xi32>
    %19 = tt.extern_elementwise %x {libname = "", libpath = "", pure = true, symbol = "__imf_erfinvf"} : (tensor<8xf32>) -> tensor<8xf32>
    %20 = tt.elementwise_inline_asm "nop" {constraints = "=r,r", packed_element = 1 : i32, pure = true} %i : tensor<8xi32> -> tensor<8xi32>
    %21 = ub.poison : tensor<8xf32>
    tt.return
  }
  tt.func public @tiles(%x: f32, %a: tensor<32x32xf16>, %q: tensor<32x32xi8>, %s: tensor<32x2xi8>) {
    %0 = tt.make_range {end = 36 : i32, start = 4 : i32} : tensor<32xi32>
    %1 = tt.splat %x : f32 -> tensor<1xf32>
    %2 = tt.unsplat %1 : tensor<1xf32>
    %3 = tt.expand_dims %1 {axis = 1 : i32} : tensor<1xf32> -> tensor<1x1xf32>
    %4 = tt.broadcast %3 : tensor<1x1xf32> -> tensor<32x32xf32>
    %5 = tt.reshape %0 allow_reorder : tensor<32xi32> -> tensor<4x8xi32>
    %6 = tt.trans %5 {order = array<i32: 1, 0>} : tensor<4x8xi32> -> tensor<8x4xi32>
    %7 = tt.join %0, %0 : tensor<32xi32> -> tensor<32x2xi32>
    %even, %odd = tt.split %7 : tensor<32x2xi32> -> tensor<32xi32>
    %8 = tt.cat %even, %odd : tensor<32xi32> -> tensor<64xi32>
    %9 = tt.gather %8[%0] {axis = 0 : i32} : (tensor<64xi32>, tensor<32xi32>) -> tensor<32xi32>
    %10 = tt.histogram %0 : tensor<32xi32> -> tensor<16xi32>
    %11 = tt.dot %a, %a, %4, inputPrecision = tf32 : tensor<32x32xf16> * tensor<32x32xf16> -> tensor<32x32xf32>
    %wide = ub.poison : tensor<64x32xbf16>
    %12 = tt.dot_scaled %q scale %s, %wide, %4 lhs = e2m1 rhs = bf16 {fastMath = false} : tensor<32x32xi8>, tensor<32x2xi8> * tensor<64x32xbf16> -> tensor<32x32xf32>
    %13 = "tt.reduce"(%4) <{axis = 1 : i32}> ({
    ^bb0(%arg0: f32, %arg1: f32):
      %14 = arith.maxnumf %arg0, %arg1 : f32
      tt.reduce.return %14 : f32
    }) : (tensor<32x32xf32>) -> tensor<32xf32>
    %15 = "tt.scan"(%0) <{axis = 0 : i32, reverse = true}> ({
    ^bb0(%arg2: i32, %arg3: i32):
      tt.scan.return %arg3 : i32
    }) : (tensor<32xi32>) -> tensor<32xi32>
    %16 = "tt.map_elementwise"(%0) <{pack = 1 : i32}> ({
    ^bb0(%arg4: i32):
      tt.map_elementwise.return %arg4 : i32
    }) : (tensor<32xi32>) -> tensor<32xi32>
    tt.return
  }
  tt.func public @memory(%p: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %n: i32, %w: i64, %m: i1, %rows: tensor<8xi32>) {
    %0 = tt.addptr %p, %n : !tt.ptr<i32>, i32
    %1 = tt.load %0, %m, %n {cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_last>, isVolatile = true} : !tt.ptr<i32>
    tt.store %0, %1, %m : !tt.ptr<i32>
    %2 = tt.ptr_to_int %p : !tt.ptr<i32> -> i64
    %3 = tt.int_to_ptr %2 : i64 -> !tt.ptr<f32>
    %4 = tt.atomic_rmw umax, acq_rel, gpu, %p, %n, %m : (!tt.ptr<i32>, i32, i1) -> i32
    %5 = tt.atomic_cas relaxed, sys, %p, %n, %4 : (!tt.ptr<i32>, i32, i32) -> i32
    %6 = tt.atomic_load acquire, cta, %p : (!tt.ptr<i32>) -> i32
    tt.atomic_store release, gpu, %p, %n, %m : !tt.ptr<i32>
    %7 = tt.atomic_poll acquire, gpu, %p, %n timeout %w : !tt.ptr<i32>, i32 -> i1
    %8 = tt.make_tensor_descriptor %p, [%n, %n], [%w, %w] {padding = 2 : i32} : <i32>, <1x8xsi32>
    %9 = tt.descriptor_load %8[%n, %n] : !tt.tensordesc<1x8xsi32> -> tensor<1x8xi32>
    tt.descriptor_store %8[%n, %n], %9 : !tt.tensordesc<1x8xsi32>, tensor<1x8xi32>
    tt.descriptor_reduce max, %8[%n, %n], %9 : !tt.tensordesc<1x8xsi32>, tensor<1x8xi32>
    %10 = tt.descriptor_gather %8[%rows, %n] : (!tt.tensordesc<1x8xsi32>, tensor<8xi32>, i32) -> tensor<8x8xi32>
    tt.descriptor_scatter %8[%rows, %n], %10 : !tt.tensordesc<1x8xsi32>, tensor<8xi32>, i32, tensor<8x8xi32>
    ttg.barrier all
    ttg.barrier local|global_read
    tt.return
  }
  tt.func private @declared(i32) -> (i32 {tt.divisibility = 4 : i32})
  tt.func public @control(%n: i32, %m: i1) -> (i32, i1) {
    %0 = tt.get_program_id y : i32
    %1 = tt.get_num_programs z : i32
    %2:2 = scf.for %i = %0 to %n step %1 iter_args(%a = %n, %b = %m) -> (i32, i1)  : i32 {
      scf.if %b {
        tt.print " a \22quoted\22 \C3\A9: " {hex = true, isSigned = array<i32: 1, 0>} : %i, %b : i32, i1
      }
      scf.yield %i, %b : i32, i1
    } {tt.num_stages = 3 : i32}
    scf.for unsigned %j = %0 to %n step %1  : i32 {
      tt.assert %m, "never" : i1
    }
    %3 = scf.while (%w = %n) : (i32) -> i32 {
      scf.condition(%m) %w : i32
    } do {
    ^bb0(%v: i32):
      %4 = scf.if %m -> (i32) {
        scf.yield %v : i32
      } else {
        %5 = tt.call @declared(%v) : (i32) -> i32
        scf.yield %5 : i32
      }
      scf.yield %4 : i32
    }
    llvm.intr.assume %m : i1
    cf.cond_br %2#1, ^bb1, ^bb2(%3 : i32)
  ^bb1:
    cf.br ^bb2(%2#0 : i32)
  ^bb2(%r: i32):
    tt.return %r, %m : i32, i1
  }
}
