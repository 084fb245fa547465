"""The frame: one launch's block of memory, which the host fills and a CPU kernel's threads share.

A kernel for the CPU has a second entry point. At the address that it is given, it stores two i64:
the address of a plain function that takes a frame, and the bytes of stack that a program needs.
"""

ENTRY_SUFFIX = ".address"  # after the kernel's name

# Offsets in bytes. The host sets the grid, the team and the arguments, and zeroes the rest.
STATUS = 0  # the four i32 of a status buffer
GRID = 16  # x, y and z, as i64
#: The addresses of `omp_get_thread_num` and `omp_get_num_threads`, or zeros if they are unknown.
TEAM = 40
ARRIVALS = 64  # without those, counts the threads that have begun
#: The grid is cut into at most so many shares. Each has a counter on a cache line of its own.
SHARES, COUNTER_BYTES = 8, 64
COUNTERS = 128
#: Each takes a slot, and lies at its start.
ARGUMENTS, SLOT_BYTES = COUNTERS + SHARES * COUNTER_BYTES, 8
