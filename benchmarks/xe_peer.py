"""Run by `xe.py` with Intel's Triton release: compiles the launch on each line of its input."""

import importlib
import json
import os
import sys
import tempfile
import time
from types import SimpleNamespace

CACHE = tempfile.TemporaryDirectory()
os.environ |= {"TRITON_DISABLE_LINE_INFO": "1", "TRITON_CACHE_DIR": CACHE.name}
os.environ["TRITON_ALWAYS_COMPILE"] = "1"

import triton  # noqa: E402
from triton.backends import backends  # noqa: E402
from triton.backends.compiler import GPUTarget  # noqa: E402

# The kernels import us by name. Here that name is the peer.
sys.modules |= {"xdsl_xpu": triton, "xdsl_xpu.language": triton.language}

# The release builds a C helper against SYCL's headers only to name the local GPU.
_GLOBALS = backends["intel"].compiler.__init__.__globals__
_GLOBALS["compile_module_from_src"] = lambda *_: SimpleNamespace(parse_device_arch=lambda _: "")

_FEATURES = [
    "fp64",
    "subgroup_matrix_multiply_accumulate",
    "subgroup_2d_block_io",
    "bfloat16_conversions",
]
DEVICE = {"sub_group_sizes": [16, 32], "max_num_sub_groups": 64} | {
    f"has_{n}": True for n in _FEATURES
}


def compile_request(module, name, types, aligned, constants, options):
    kernel = getattr(importlib.import_module(module), name)
    signature = dict(zip(kernel.arg_names, types, strict=False))
    signature |= dict.fromkeys(constants, "constexpr")
    hints = {(i,): [["tt.divisibility", 16]] for i in aligned}
    options = {"num_warps": 4, "num_stages": 2} | options
    options.pop("grf_mode", None)  # a flag of the build, which is not made here
    start = time.perf_counter()
    source = triton.compiler.ASTSource(kernel, signature, constants, hints)
    compiled = triton.compile(source, target=GPUTarget("xpu", DEVICE, 32), options=options)
    return {
        "seconds": time.perf_counter() - start,
        "spirv": compiled.kernel.hex(),
        "work_group": compiled.metadata.num_warps * compiled.metadata.threads_per_warp,
        "local_bytes": compiled.metadata.shared,
    }


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(compile_request(**json.loads(line))), flush=True)
