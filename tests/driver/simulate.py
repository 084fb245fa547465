"""The process that runs the launches which shim.c describes, on the device memory that it shares.

Each request is a line of JSON. Each answer is the length of what the kernel printed, as an int64,
and that text. The length is -1 after an error, which also goes to the file XE_DRIVER_FAILURES.
"""

import functools
import json
import math
import mmap
import os
import queue
import signal
import struct
import sys
import threading
import traceback

import numpy as np
from xdsl_xpu.simulator import Buffer, Kernel

ARENA_DESCRIPTOR = 3
kernel_in = functools.lru_cache(maxsize=64)(Kernel)


def run(launch, arena):
    offset, size = launch["binary"]
    binary = arena[offset : offset + size].tobytes()
    execution = kernel_in(binary, os.environ["XE_DRIVER_TARGET"], launch["kernel"]).run(
        tuple(launch["groups"]),
        math.prod(launch["group_size"]),
        [bytes.fromhex(argument) for argument in launch["arguments"]],
        [Buffer(address, arena[at : at + size]) for address, at, size in launch["allocations"]],
    )
    return execution.printed.encode()


def main():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    arena = np.frombuffer(mmap.mmap(ARENA_DESCRIPTOR, 0), np.uint8)
    requests = queue.SimpleQueue()

    def listen():
        for line in sys.stdin:
            requests.put(line)
        os._exit(0)  # the launching process is gone, and its kernel may never end

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            printed = run(json.loads(requests.get()), arena)
            answer = struct.pack("q", len(printed)) + printed
        except Exception:
            with open(os.environ["XE_DRIVER_FAILURES"], "a") as failures:
                traceback.print_exc(file=failures)
            answer = struct.pack("q", -1)
        sys.stdout.buffer.write(answer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
