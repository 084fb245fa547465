"""A reduction that no single atomic can do: each column's maximum, and the row that holds it."""

import numpy as np
import xdsl_xpu as triton
import xdsl_xpu.language as tl


@triton.jit
def column_peaks(x, peaks, peak_rows, lock, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    first, columns = tl.program_id(0) * ROWS, tl.arange(0, COLUMNS)
    tile = tl.load(x + (first + tl.arange(0, ROWS))[:, None] * COLUMNS + columns)
    peak, row = tl.max(tile, 0, return_indices=True)

    # Whoever holds the lock is already running, so this wait ends.
    while tl.atomic_cas(lock, 0, 1, sem="acquire") != 0:
        pass
    higher = peak > tl.load(peaks + columns)
    tl.store(peaks + columns, peak, higher)
    tl.store(peak_rows + columns, first + row, higher)
    # A release follows the stores of every warp of the program.
    tl.atomic_xchg(lock, 0, sem="release")


def main():
    PROGRAMS, ROWS, COLUMNS = 256, 8, 128
    x = np.random.default_rng(0).normal(size=(PROGRAMS * ROWS, COLUMNS)).astype(np.float32)
    peaks, peak_rows = np.full(COLUMNS, -np.inf, np.float32), np.zeros(COLUMNS, np.int32)
    column_peaks[(PROGRAMS,)](x, peaks, peak_rows, np.zeros(1, np.int32), ROWS, COLUMNS)
    np.testing.assert_array_equal(peaks, x.max(0))
    np.testing.assert_array_equal(peak_rows, x.argmax(0))
    print(f"{PROGRAMS} programs took turns, and found every column's maximum.")


if __name__ == "__main__":
    main()
