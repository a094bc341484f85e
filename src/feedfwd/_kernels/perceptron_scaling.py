"""Running centres and scales for the perceptron rule, the same for dense and CSR rows.

A column without zeros is standardised. A column of mostly zeros is not centred, so that it stays
sparse, and is divided by the size of its other values: standardising would blow rare words up.

`moments` has a row for each scaled column: its value in the first row ever seen, and then, over
its non-zero values, their count and the sums of their distances from that origin and of the
squares. The origin keeps the variance of a column of timestamps from cancelling out.
"""

import numpy as np

from feedfwd._kernels.jit import REORDER, kernel, split_over_threads
from feedfwd._kernels.perceptron_ranges import VALUES_PER_THREAD

Array = np.ndarray

ORIGIN, COUNT, SUM, SQUARES = range(4)


def tally_dense(values: Array, moments: Array) -> None:
    if values.size < 2 * VALUES_PER_THREAD:
        _tally(values, moments)
        return

    def tally(start: int, stop: int) -> Array:
        part = moments.copy()
        part[:, COUNT:] = 0
        _tally(values[start:stop], part)
        return part[:, COUNT:]

    min_rows = VALUES_PER_THREAD // values.shape[1]
    moments[:, COUNT:] += sum(split_over_threads(tally, len(values), min_share=min_rows))


@kernel(fastmath=REORDER)
def _tally(values: Array, moments: Array) -> None:
    width = len(moments)
    origin, count = np.empty(width), np.zeros(width)
    total, squares = np.zeros(width), np.zeros(width)
    for j in range(width):
        origin[j] = moments[j, ORIGIN]
    for row in range(len(values)):
        for j in range(width):
            present = 1.0 if values[row, j] != 0 else 0.0
            distance = (values[row, j] - origin[j]) * present
            count[j] += present
            total[j] += distance
            squares[j] += distance * distance
    for j in range(width):
        moments[j, COUNT] += count[j]
        moments[j, SUM] += total[j]
        moments[j, SQUARES] += squares[j]


@kernel(_nrt=False)
def tally_sparse(values: Array, indices: Array, moments: Array) -> None:
    for p in range(len(values)):
        j = indices[p]
        if j < len(moments) and values[p] != 0:
            distance = values[p] - moments[j, ORIGIN]
            moments[j, COUNT] += 1
            moments[j, SUM] += distance
            moments[j, SQUARES] += distance * distance


@kernel(_nrt=False)
def rescale(
    columns: Array,
    moments: Array,
    n_rows: int,
    center: Array,
    gain: Array,
    w: Array,
    lags: Array,
    average: bool,
) -> bool:
    """Bring the scaling of `columns` up to date. Returns whether the centred ones changed.

    Weights keep their size in scaled units, so the wild scales of a stream's first rows leave no
    trace, and the score at the centre stays as it was.
    """
    regrouped = False
    for column in columns:
        j = np.uint64(column)
        if j >= len(moments) or moments[j, COUNT] == 0:
            continue
        count = moments[j, COUNT]
        shift, density = moments[j, SUM] / count, min(count / n_rows, 1.0)
        mean = moments[j, ORIGIN] + shift
        # From the variance with no zeros, smoothly to the mean square with half or more.
        spread = moments[j, SQUARES] / count - shift**2 + min(2 - 2 * density, 1.0) * mean**2
        new_gain = 1 / spread if spread > 1e-300 else 0.0
        new_center = mean * density if density > 0.5 else 0.0
        if gain[j] > 0 and new_gain != gain[j]:
            growth = np.sqrt(new_gain / gain[j]) - 1
            for lagging in range(1 + average):
                table = lags if lagging else w
                for out in range(len(table)):
                    change = table[out, j] * growth
                    table[out, j] += change
                    table[out, -1] -= change * new_center
        regrouped |= (new_center == 0) != (center[j] == 0)
        center[j], gain[j] = new_center, new_gain
    return regrouped
