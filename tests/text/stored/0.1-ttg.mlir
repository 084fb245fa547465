#blocked = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
#linear = #ttg.linear<{register = [[0, 1], [0, 2], [16, 0], [0, 16]], lane = [[0, 4], [0, 8], [1, 0], [2, 0]], warp = [[4, 0], [8, 0]], block = []}>
#mma = #ttig.dpas<{repeatCount = 8, systolicDepth = 8, executionSize = 16, opsPerChan = 2, threadsPerWarp = 16, warpsPerCTA = [2, 2], repCluster = [2, 1], A = [16, 16], B = [16, 16], C = [16, 16]}>
#shared = #ttg.swizzled_shared<{vec = 2, perPhase = 1, maxPhase = 4, order = [1, 0]}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "xpu", "ttg.threads-per-warp" = 16 : i32, ttig.min_sg_size = 16 : i32, ttig.support_2d_block_io} {
  tt.func public @layouts(%x: tensor<32x32xf16, #blocked>, %q: tensor<32x16xi8, #blocked>, %s: tensor<32x1xi8, #blocked>, %c: tensor<32x32xf32, #mma>) {
    %0 = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32, #ttg.slice<{dim = 0, parent = #blocked}>>
    %1 = ttg.convert_layout %x : tensor<32x32xf16, #blocked> -> tensor<32x32xf16, #linear>
    %2 = ttg.convert_layout %x : tensor<32x32xf16, #blocked> -> tensor<32x32xf16, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>>
    %3 = ttg.fp4_to_fp %q {axis = 1 : i32} : tensor<32x16xi8, #blocked> -> tensor<32x32xf16, #linear>
    %4 = ttig.upcast_mxfp %q, %s fp_type = e2m1 {fastMath = false} : tensor<32x16xi8, #blocked>, tensor<32x1xi8, #blocked> -> tensor<32x32xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
    %5 = tt.dot %4, %2, %c : tensor<32x32xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>> * tensor<32x32xf16, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>> -> tensor<32x32xf32, #mma>
    tt.return
  }
  tt.func public @local(%x: tensor<32x32xf16, #blocked>, %i: tensor<32x32xi32, #blocked>, %n: i32) {
    %0 = ttg.local_alloc %x : (tensor<32x32xf16, #blocked>) -> !ttg.memdesc<32x32xf16, #shared, #smem>
    %1 = ttg.local_alloc {alignment = 64 : i32} : () -> !ttg.memdesc<2x32x32xf16, #shared, #smem, mutable>
    %2 = ttg.memdesc_index %1[%n] : !ttg.memdesc<2x32x32xf16, #shared, #smem, mutable> -> !ttg.memdesc<32x32xf16, #shared, #smem, mutable>
    %3 = ttg.memdesc_subview %1[%n, %n, %n] : !ttg.memdesc<2x32x32xf16, #shared, #smem, mutable> -> !ttg.memdesc<32x32xf16, #shared, #smem, mutable, 2x32x32>
    %4 = ttg.memdesc_subslice %0[16, 0] : !ttg.memdesc<32x32xf16, #shared, #smem> -> !ttg.memdesc<16x32xf16, #shared, #smem, 32x32>
    %5 = ttg.memdesc_trans %0 {order = array<i32: 1, 0>} : !ttg.memdesc<32x32xf16, #shared, #smem> -> !ttg.memdesc<32x32xf16, #shared, #smem>
    %6 = ttg.memdesc_reshape %0 : !ttg.memdesc<32x32xf16, #shared, #smem> -> !ttg.memdesc<64x16xf16, #shared, #smem>
    ttg.local_store %x, %2 : tensor<32x32xf16, #blocked> -> !ttg.memdesc<32x32xf16, #shared, #smem, mutable>
    %7 = ttg.local_load %2 : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> tensor<32x32xf16, #mma>
    %8 = ttg.local_gather %0[%i] {axis = 0 : i32} : !ttg.memdesc<32x32xf16, #shared, #smem>, tensor<32x32xi32, #blocked> -> tensor<32x32xf16, #blocked>
    ttg.local_scatter %2[%i], %x {axis = 1 : i32} : !ttg.memdesc<32x32xf16, #shared, #smem, mutable>, tensor<32x32xi32, #blocked>, tensor<32x32xf16, #blocked>
    ttg.local_dealloc %1 : !ttg.memdesc<2x32x32xf16, #shared, #smem, mutable>
    tt.return
  }
  tt.func public @blocks(%p: !tt.ptr<f16>, %n: i32, %w: i64, %d: !tt.tensordesc<32x32xf16>, %all: tensor<32x32x!tt.ptr<f16>, #mma>) {
    %0 = tt.make_tensor_ptr %p, [%w, %w], [%w, %w], [%n, %n] {order = array<i32: 1, 0>} : <tensor<32x32xf16, #mma>>
    %1 = tt.advance %0, [%n, %n] : <tensor<32x32xf16, #mma>>
    %2 = tt.load %1 {boundaryCheck = array<i32: 0, 1>, padding = 2 : i32, ttig.block_io = "row_major"} : !tt.ptr<tensor<32x32xf16, #mma>>
    tt.store %1, %2 {boundaryCheck = array<i32: 1>} : !tt.ptr<tensor<32x32xf16, #mma>>
    ttig.prefetch %1 {cache = 1 : i32, evict = 1 : i32, isVolatile = false} : !tt.ptr<tensor<32x32xf16, #mma>>
    ttig.descriptor_prefetch %d[%n, %n] cacheModifier = ca : !tt.tensordesc<32x32xf16>
    %3 = ttig.extract_desc %d[4] : <32x32xf16> -> !tt.ptr<f16>
    %4 = ttig.2d_block_load %3, %n, %n, %n[%n, %n] {column_major, pad_nan} : !tt.ptr<f16> -> tensor<32x32xf16, #mma>
    %5 = ttig.2d_block_load_from_ptr %all, %n {row_major} {base_height = 8 : i32, base_width = 64 : i32} : (tensor<32x32x!tt.ptr<f16>, #mma>, i32) -> tensor<32x32xf16, #mma>
    tt.return
  }
}
