"""A matmul split along K over several ranks, each on its own device.

torchrun --standalone --nproc-per-node 2 examples/tensor_parallel.py
"""

import numpy as np
import torch
import torch.distributed as dist
import xdsl_xpu
from matmul import matmul


def main():
    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    random = np.random.default_rng(0)  # the same matrices on every rank
    a = random.standard_normal((128, 256)).astype(np.float16)
    b = random.standard_normal((256, 192)).astype(np.float16)

    # With GPUs, the default device is the one that LOCAL_RANK names. All ranks share one cache.
    mine = np.array_split(np.arange(a.shape[1]), ranks)[rank]
    c = torch.from_numpy(matmul(np.ascontiguousarray(a[:, mine]), b[mine]))
    dist.all_reduce(c)

    np.testing.assert_allclose(c, a.astype(np.float64) @ b.astype(np.float64), rtol=1e-4, atol=1e-4)
    print(f"rank {rank} of {ranks} on {xdsl_xpu.get_device()}: the sum matches NumPy\n", end="")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
