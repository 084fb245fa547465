"""Runs the CPU's benchmarks, shows what they print, and draws the plot of docs/cpu.md."""

import re
import subprocess
import sys
from pathlib import Path

from matplotlib.figure import Figure

HERE = Path(__file__).parent
PANELS = {
    "ops.py": "Operators, over eager PyTorch",
    "cpu.py": "Kernels, over the fastest rival",
    "compiled.py": "torch.compile, over Inductor's C++",
}


def ratios_of(script):
    printed = subprocess.check_output([sys.executable, HERE / script, "--rounds=11"], text=True)
    print(printed, flush=True)
    return {name: float(x) for name, x in re.findall(r"^(\w+) +([\d.]+)x ", printed, re.MULTILINE)}


def main():
    figure = Figure(figsize=(10, 8), layout="constrained")
    panels = figure.subplot_mosaic([["ops.py", "cpu.py"], ["ops.py", "compiled.py"]])
    for script, title in PANELS.items():
        names, ratios = zip(*sorted(ratios_of(script).items(), key=lambda x: x[1]), strict=True)
        axes = panels[script]
        axes.barh(names, [ratio - 1 for ratio in ratios], left=1)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=title, xscale="log", xlabel="our speed", ymargin=0.01)
        axes.set_xticks([0.5, 1, 2, 4, 8], ["0.5x", "1x", "2x", "4x", "8x"])
        axes.minorticks_off()
        axes.tick_params(labelsize=8)
    figure.savefig(HERE.parent / "docs" / "cpu.png", dpi=90)


if __name__ == "__main__":
    main()
