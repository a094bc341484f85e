"""The range and the sum of each column of a dense array, in one pass."""

import numpy as np

from feedfwd._kernels.jit import kernel, split_over_threads

VALUES_PER_THREAD = 2**18
"""Below this many values, handing part of a pass to another thread costs more than it saves."""


def column_ranges(values: np.ndarray) -> np.ndarray:
    """Three rows: lows, highs and sums. A NaN or an infinity shows in its column's sum."""
    if values.size < 2 * VALUES_PER_THREAD:
        return _ranges(values)
    first, *others = split_over_threads(
        lambda start, stop: _ranges(values[start:stop]),
        len(values),
        min_share=VALUES_PER_THREAD // values.shape[1],
    )
    for other in others:
        merge_ranges(first, other)
    return first


@kernel(_nrt=False)
def merge_ranges(ranges: np.ndarray, more: np.ndarray) -> None:
    for j in range(ranges.shape[1]):
        ranges[0, j] = min(ranges[0, j], more[0, j])
        ranges[1, j] = max(ranges[1, j], more[1, j])
        ranges[2, j] += more[2, j]


@kernel(_nrt=False)
def within(ranges: np.ndarray, limit: float) -> bool:
    """Whether every value was a number between `-limit` and `limit`."""
    for j in range(ranges.shape[1]):
        if not (ranges[0, j] > -limit and ranges[1, j] < limit and ranges[2, j] == ranges[2, j]):
            return False
    return True


def _ranges(values: np.ndarray) -> np.ndarray:
    ranges = np.empty((3, values.shape[1]))  # allocating in a kernel is slow to compile
    _fill_ranges(values, ranges[0], ranges[1], ranges[2])
    return ranges


@kernel(_nrt=False)
def _fill_ranges(values: np.ndarray, lows: np.ndarray, highs: np.ndarray, sums: np.ndarray) -> None:
    size, width = values.shape
    odd = size % 4
    for j in range(width):
        lows[j], highs[j], sums[j] = values[0, j], values[0, j], 0.0
    for row in range(odd):
        for j in range(width):
            x = np.float64(values[row, j])
            lows[j], highs[j], sums[j] = min(lows[j], x), max(highs[j], x), sums[j] + x
    for row in range(odd, size, 4):  # four at a time keeps up with memory; one does not
        for j in range(width):
            a, b, c, d = values[row, j], values[row + 1, j], values[row + 2, j], values[row + 3, j]
            lows[j] = min(lows[j], min(min(a, b), min(c, d)))
            highs[j] = max(highs[j], max(max(a, b), max(c, d)))
            sums[j] += (a + b) + (c + d)
