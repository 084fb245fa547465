"""Sizes beyond which input is refused."""

MAX_TILE_ELEMENTS = 1 << 20
MAX_LANE_ELEMENTS = 2048  # of one tile in one lane of a GPU, whose registers hold 256 words
MAX_CALL_DEPTH = 64  # in a kernel or a file of IR; all calls are inlined
MAX_RECURSIVE_CALLS = 1 << 11  # that one kernel inlines, of functions within themselves
MAX_UNROLLED_ITERATIONS = 1 << 14  # of a static loop, times those of the static loops around it
MAX_RANDOM_ROUNDS = 256  # of Philox, where 10 is usual
MAX_KERNEL_STATEMENTS = 1 << 17  # after unrolling and inlining
MAX_IR_BYTES = 64 << 20  # of one file of IR
MAX_IR_NESTING = 100  # of regions, types, attributes and locations within each other
MAX_ALIAS_CHARACTERS = 1 << 20  # that one alias brings in through other aliases
MAX_IR_TENSOR_ELEMENTS = 1 << 31  # of a type that is read; compiling allows MAX_TILE_ELEMENTS
MAX_INLINED_OPS = 200_000  # that the calls in a file of IR bring into one kernel
MAX_HEAD_DEPTH = 512  # of ops.attention, which keeps whole heads in a tile
MAX_EXPERTS = 1 << 14  # of ops.topk_router, which keeps a token's scores in a tile

#: What allocations are aligned to. A kernel's quickest path may need it.
ALIGNMENT = 64
