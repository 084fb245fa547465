"""One GPU for each target, and how long its instructions take.

Sizes, clocks and bandwidths are those of Intel's product pages and oneAPI GPU Optimization Guide.
The rate of `dpas` is the published peak, divided by the engines and the clock. Latencies are those
by which Intel's compiler schedules (IGC's visa/LocalScheduler/LatencyTable). The rest is marked.
"""

from typing import NamedTuple

LINE_BYTES = 64

# Latencies, in cycles.
ARITHMETIC, ACCUMULATOR, FLAG, MATH, BRANCH, BARRIER = 11, 7, 16, 21, 23, 30
SEND_SOURCES, FENCE, LOCAL_MEMORY, L1_HIT, L2_HIT = 8, 35, 28, 45, 200
L2_MISS = 600  # assumed

# Cycles for which a pipe is held.
MATH_PASS = 4  # as IGC has it, against 1 for other arithmetic
L2_LINE = 1  # assumed: a core gets a line in each cycle


class Machine(NamedTuple):
    name: str
    cores: int
    gigahertz: float
    gigabytes_per_second: float
    cache_bytes: int  # a core's L1, which includes its local memory
    dpas_cycles: int = 16  # between two of 8 rows
    dpas_latency: int = 33
    engines: int = 8  # of a core
    lanes: int = 16  # that a pipe takes in a cycle
    local_bytes: int = 128 << 10
    long_integers: bool = False  # whether they share the pipe of f64


MACHINES = {
    "dg2": Machine("Arc A770", 32, 2.1, 560, 192 << 10, dpas_latency=32, engines=16, lanes=8),
    "pvc": Machine("Data Center GPU Max 1100", 56, 1.55, 1228.8, 512 << 10, 8, 29)._replace(
        long_integers=True
    ),
    "bmg": Machine("Arc B580", 20, 2.85, 456, 256 << 10),
    "lnl": Machine("Arc 140V", 8, 2.05, 136.5, 192 << 10),
    "ptl": Machine("Arc B390", 12, 2.5, 153.6, 256 << 10),
    # All assumed, since Intel has published none of them.
    "cri": Machine("Crescent Island of an assumed size", 32, 2.5, 684, 512 << 10, 8),
}
