"""Run by `xe.py` in the environment of Intel's Triton release: `xe_peer.py FOLDER NAME ...`."""

import json
import os
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

FOLDER = Path(sys.argv[1])
os.environ |= {"TRITON_DISABLE_LINE_INFO": "1", "TRITON_CACHE_DIR": str(FOLDER / "peer-cache")}

import triton  # noqa: E402
from triton.backends import backends  # noqa: E402
from triton.backends.compiler import GPUTarget  # noqa: E402

# The kernels import us by name. Here that name is the peer.
sys.modules |= {"xdsl_xpu": triton, "xdsl_xpu.language": triton.language}

from plain_kernels import XE, Build  # noqa: E402
from xe_kernels import VARIANTS  # noqa: E402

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


def compile_theirs(build: Build) -> Any:
    options = {"num_warps": build.num_warps, "num_stages": build.num_stages}
    return triton.compile(build.source(), target=GPUTarget("xpu", DEVICE, 32), options=options)


def main() -> None:
    compile_theirs(replace(XE["add"], constants={"B": 128}))  # pays for the start-up
    seconds = {}
    for name in sys.argv[2:]:
        start = time.process_time()
        kernel = compile_theirs((XE | VARIANTS)[name])
        seconds[name] = time.process_time() - start
        (FOLDER / f"{name}.spv").write_bytes(kernel.kernel)
    (FOLDER / "seconds.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    main()
