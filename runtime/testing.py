"""Triton's tools for timing and comparing."""

import csv
import html
import itertools
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import as_numpy
from .devices.registry import synchronize

_SUMMARIES: dict[str, Any] = {"min": np.min, "max": np.max, "mean": np.mean, "median": np.median}


def _wait() -> None:
    synchronize()
    torch = sys.modules.get("torch")
    if torch and torch.xpu.is_initialized():
        torch.xpu.synchronize()


class Event:
    """A moment at which all earlier launches had ended. It is used as `torch.xpu.Event` is."""

    def __init__(self, enable_timing: bool = False) -> None:
        self._seconds: float | None = None

    def record(self, stream: Any = None) -> None:
        _wait()
        self._seconds = time.perf_counter()

    def synchronize(self) -> None:
        """`record` has waited."""

    def elapsed_time(self, end_event: "Event") -> float:
        """In milliseconds."""
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("both events must be recorded before elapsed_time")
        return (end_event._seconds - self._seconds) * 1e3


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The milliseconds from calling `fn` until the device is idle again.

    It is called for `warmup` milliseconds, and then timed for `rep`, and at least once each.
    """
    if return_mode != "all" and return_mode not in _SUMMARIES:
        raise ValueError(f"return_mode is {return_mode!r}: use {', '.join(_SUMMARIES)} or all")
    leaves = list(grad_to_none or ())

    def repeat(budget: float) -> list[float]:
        times: list[float] = []
        end = time.perf_counter() + budget / 1e3
        while not times or time.perf_counter() < end:
            for leaf in leaves:
                leaf.grad = None
            start = time.perf_counter()
            fn()
            _wait()
            times.append((time.perf_counter() - start) * 1e3)
        return times

    repeat(0)  # compiles
    repeat(warmup)
    return summarize(repeat(rep), quantiles, return_mode)


def summarize(times: Any, quantiles: Sequence[float] | None, return_mode: str) -> Any:
    if quantiles is not None:
        found = np.quantile(times, quantiles).tolist()
        return found[0] if len(found) == 1 else found
    return times if return_mode == "all" else float(_SUMMARIES[return_mode](times))


def do_bench_cudagraph(fn: Callable[[], object], rep: float = 20, *args: Any, **kwargs: Any) -> Any:
    """As `do_bench`: there are no graphs here."""
    return do_bench(fn, 0, rep, *args, **kwargs)


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    """Compares any two arrays. A tolerance may be a function of the dtype."""
    dtype = getattr(x, "dtype", None)
    absolute: Any = 1e-2 if atol is None else atol(dtype) if callable(atol) else atol
    relative: Any = 0.0 if rtol is None else rtol(dtype) if callable(rtol) else rtol
    found, expected = (as_numpy(array).astype(np.float64) for array in (x, y))
    np.testing.assert_allclose(found, expected, relative, absolute, err_msg=err_msg)


@dataclass
class Benchmark:
    """One plot: a line for each value of `line_arg`, over the values of `x_names`."""

    x_names: Sequence[str]
    x_vals: Sequence[Any]
    line_arg: str
    line_vals: Sequence[Any]
    line_names: Sequence[str]
    plot_name: str
    args: dict[str, Any] = field(default_factory=dict[str, Any])
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: Sequence[tuple[str, str]] | None = None


class Mark:
    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn, self.benchmarks = fn, benchmarks

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str = "",
        return_df: bool = False,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        """Under `save_path`, leaves a table and a picture of each, and `results.html`."""
        pandas = import_module("pandas") if return_df else None
        benches = [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks
        frames: list[Any] = []
        pictures: list[str] = []
        if save_path:
            Path(save_path).mkdir(parents=True, exist_ok=True)
        for bench in benches:
            points, results = self._measure(bench, kwargs)
            header = [*bench.x_names, *bench.line_names]
            rows = [[*x, *ys] for x, ys in zip(points, results[..., 0].tolist(), strict=True)]
            if diff_col and len(bench.line_names) == 2:
                header, rows = [*header, "Diff"], [[*row, row[-1] - row[-2]] for row in rows]
            shown = [[_cell(value, save_precision) for value in row] for row in [header, *rows]]
            if print_data:
                widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
                lines = ("  ".join(map(str.rjust, row, widths)) for row in shown)
                print(f"{bench.plot_name}:", *lines, sep="\n")
            if save_path:
                with Path(save_path, f"{bench.plot_name}.csv").open("w", newline="") as file:
                    csv.writer(file).writerows(shown)
            if (show_plots or save_path) and _plot(bench, points, results, save_path, show_plots):
                pictures.append(f'<img src="{html.escape(bench.plot_name)}.png">\n')
            frames += [pandas.DataFrame(rows, columns=header)] if pandas else []
        if save_path:
            page = "<!doctype html>\n<meta charset=utf-8>\n" + "".join(pictures)
            Path(save_path, "results.html").write_text(page, "utf-8")
        if return_df:
            return frames[0] if isinstance(self.benchmarks, Benchmark) else frames

    def _measure(self, bench: Benchmark, extra: dict[str, Any]) -> tuple[list[Any], Any]:
        """The points, and for each point and line the value with its lower and upper bound."""
        points: list[Any] = [
            x if isinstance(x, list | tuple) else [x] * len(bench.x_names) for x in bench.x_vals
        ]
        results = np.full((len(points), len(bench.line_vals), 3), np.nan)
        for (i, x), (j, line) in itertools.product(enumerate(points), enumerate(bench.line_vals)):
            at = dict(zip(bench.x_names, x, strict=True))
            value = self.fn(**at, **{bench.line_arg: line}, **bench.args, **extra)
            results[i, j] = np.asarray(value, float)
        return points, results


def _cell(value: Any, precision: int) -> str:
    return f"{value:.{precision}f}" if isinstance(value, float) else str(value)


def _plot(bench: Benchmark, points: list[Any], results: Any, folder: str, show: bool) -> bool:
    try:
        pyplot = import_module("matplotlib.pyplot")
    except ImportError:
        warnings.warn("plots need matplotlib: pip install matplotlib", stacklevel=3)
        return False
    figure, axes = pyplot.subplots()
    xs = [point[0] for point in points]
    for line, name in enumerate(bench.line_names):
        color, dashes = bench.styles[line] if bench.styles else (None, None)
        middle, low, high = results[:, line].T
        (drawn,) = axes.plot(xs, middle, label=name, color=color, linestyle=dashes)
        axes.fill_between(xs, low, high, alpha=0.15, color=drawn.get_color())
    axes.set(title=bench.plot_name, xlabel=bench.xlabel or bench.x_names[0], ylabel=bench.ylabel)
    axes.set(**{f"{a}scale": "log" for a, log in (("x", bench.x_log), ("y", bench.y_log)) if log})
    axes.legend()
    if folder:
        figure.savefig(Path(folder, f"{bench.plot_name}.png"))
    if show:
        pyplot.show()
    pyplot.close(figure)
    return True


def perf_report(
    benchmarks: Benchmark | Sequence[Benchmark],
) -> Callable[[Callable[..., Any]], Mark]:
    """Marks a function that gives a figure, or one with its bounds, for a benchmark's arguments."""
    return lambda fn: Mark(fn, benchmarks)
