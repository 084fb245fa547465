"""Checks, tests and times the compiler on a GPU, and writes what it found as Markdown."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import xdsl_xpu
from plain_kernels import XE
from xdsl_xpu.runtime.arguments.elements import numpy_dtype

ROOT = Path(__file__).parents[1]
RUNS = 10


def problems(n):
    """For each kernel: its grid, its arrays' shapes, its scalars, and its operations if a dot's."""
    square, rows, heads = (n, n), n * n // 1024, max(n // 128, 1)
    gemm = (n // 256, n // 256), [square] * 3, [n] * 3, 2 * n**3
    mx_shapes = [(n, n // 2), square, (n, n // 32), square]
    return dict.fromkeys(["gemm_f16", "gemm_bf16_bt", "gemm_i8", "gemm_pointers"], gemm) | {
        "gemm_mxfp4": ((n // 128, n // 128), mx_shapes, [n] * 3, 2 * n**3),
        "attention": ((n // 128, heads), [(heads, n, 64)] * 4, [n, 0.125], 4 * heads * n * n * 64),
        "add": ((rows,), [square] * 3, [n * n], 0),
        "softmax": ((rows,), [square] * 2, [1024], 0),
        "rms_norm": ((rows // 4,), [square, (4096,), square], [4096, 1e-6], 0),
        "cumsum": ((rows,), [square] * 2, [], 0),
        "transpose": ((n // 64, n // 64), [square] * 2, [n, n], 0),
        "quantize_fp8": ((rows,), [square, square, (rows,)], [], 0),
    }


def time_kernel(build, grid, shapes, scalars, operations):
    random = np.random.default_rng(0)
    arrays = [
        xdsl_xpu.to_device(
            (random.uniform(-2, 2, shape) + 125 * (kind == "*u8")).astype(numpy_dtype(kind[1:]))
        )
        for kind, shape in zip(build.types.split(), shapes, strict=False)
    ]
    options = {"num_warps": build.num_warps, "num_stages": build.num_stages}
    options["grf_mode"] = "256" if build.large_grf else "default"
    with xdsl_xpu.profile() as recorded:
        for _ in range(1 + RUNS):
            build.kernel[grid](*arrays, *scalars, **build.constants, **options)
    seconds = np.median([launch.seconds for launch in recorded.launches[1:]])
    moved = sum(array.nbytes for array in arrays)
    rate = (
        f"{operations / seconds / 1e12:.3g} TOP/s"
        if operations
        else f"{moved / seconds / 1e9:.3g} GB/s"
    )
    return f"{seconds * 1e3:.3f} | {rate}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--size", type=int, default=4096, help="of the matrices: a multiple of 256")
    parser.add_argument("-k", default="", help="run only the tests that match")
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-report.md"))
    given = parser.parse_args()
    if given.size < 256 or given.size % 256:
        parser.error("--size must be a multiple of 256")
    try:
        xdsl_xpu.set_device(given.device)
    except xdsl_xpu.DeviceError as error:
        sys.exit(f"error: {error}")
    device, failed = xdsl_xpu.get_device(), False
    info = "import sys; from xdsl_xpu.tools.info import main; sys.exit(main())"
    commands = {
        "Installation": ["-c", info, "--check"],
        "Numeric tests": ["-m", "pytest", "-q", "--tb=short", "-k", given.k, str(ROOT / "tests")],
    }
    with given.output.open("w", buffering=1) as report:  # what was written survives a crash
        print(f"# xdsl-xpu on {device}: {device.description}", file=report)
        if "XE_DRIVER_SIMULATOR" in os.environ:
            print("\nThe simulator stood in for the GPU, so the times mean nothing.", file=report)
        for title, command in commands.items():
            print(f"{title}...", flush=True)
            print(f"\n## {title}\n\n```text", file=report)
            command = [sys.executable, *command, f"--device={given.device}"]
            failed |= bool(
                subprocess.run(command, cwd=ROOT, stdout=report, stderr=report).returncode
            )
            print("```", file=report)
        print(f"\n## Device time at size {given.size}, median of {RUNS}\n", file=report)
        print("| Kernel | ms | Rate |\n|---|---|---|", file=report)
        for name, problem in problems(given.size).items():
            try:
                row = time_kernel(XE[name], *problem)
            except xdsl_xpu.TritonError as error:
                row, failed = f"| {' '.join(error.message.split())}", True
            print(f"| {name} | {row} |", file=report)
    print(f"{'something failed' if failed else 'all passed'}: see {given.output}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
