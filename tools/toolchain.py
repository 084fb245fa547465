"""xpu-toolchain: gets Intel's offline compiler and disassembler."""

import argparse
import subprocess
import sys
from pathlib import Path

from ..core.toolchain import toolchain_folder
from .command import UsageError, command


@command
def main(arguments: list[str]) -> int:
    description = (
        f"Unpacks ocloc, iga64 and SPIRV-Tools from Debian testing into {toolchain_folder()}, "
        "where xdsl-xpu finds them, and prints the folder of the commands."
    )
    argparse.ArgumentParser(prog="xpu-toolchain", description=description).parse_args(arguments)
    if sys.platform != "linux":
        raise UsageError("the packages are for x86-64 Linux: put ocloc and iga64 on PATH yourself")
    return subprocess.call(["bash", Path(__file__).with_suffix(".sh"), toolchain_folder()])


if __name__ == "__main__":
    sys.exit(main())
