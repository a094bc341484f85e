"""A perceptron predicts a processor's branches, beside gshare in the same 4 KB.

The data is branch/{int_1,fp_1,mm_2}.txt.bz2: traces from UCSD's course CSE 240A, with an address
and an outcome on each line. This is a hashed perceptron (Tarjan and Skadron, 2005): the address
and the latest outcomes of all branches, at several lengths, each pick one weight. The sign of the
weights' sum is the prediction, and a miss moves each by one. So does a narrow win, by Jimenez and
Lin's threshold. A sum of zero counts as a miss.
"""

import numpy as np
import pandas as pd
from _shared import BLUE, ORANGE, finish, options, panels
from scipy.sparse import csr_array

import feedfwd as ff

TRACES = "int_1", "fp_1", "mm_2"
BYTES, WEIGHT_BITS = 4096, 9
LENGTHS = 0, 2, 4, 8, 12, 18, 28, 44
TABLE = (8 * BYTES // WEIGHT_BITS - 1) // len(LENGTHS)  # one weight is the bias
THRESHOLD = int(1.93 * len(LENGTHS) + 14)
MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, for multiplicative hashing


def read_trace(path):
    lines = pd.read_csv(path, sep=" ", header=None, dtype={0: "category", 1: "int8"})
    addresses = np.array([int(text, 16) for text in lines[0].cat.categories], np.uint64)
    return addresses[lines[0].cat.codes], lines[1].to_numpy()


def picked_weights(addresses, taken):
    """For each branch, a row with a one at the weight that it picks in each table."""
    history, columns = np.zeros_like(addresses), []
    for age in range(max(LENGTHS) + 1):
        if age:
            history[age:] |= taken[:-age].astype(np.uint64) << (age - 1)
        if age in LENGTHS:
            mixed = (addresses * MIXER ^ history) * MIXER >> 32
            columns.append((len(columns) * TABLE + (mixed * TABLE >> 32)).astype(np.int32))
    picks = np.column_stack(columns).ravel()
    starts = np.arange(0, len(picks) + 1, len(LENGTHS), dtype=np.int32)
    shape = len(taken), len(LENGTHS) * TABLE
    return csr_array((np.ones(len(picks), np.float32), picks, starts), shape)


def perceptron_misses(addresses, taken):
    """`partial_fit` predicts each row before it learns from it, and counts the mistakes."""
    model = ff.PerceptronClassifier(threshold=THRESHOLD, average=False, shuffle=False, scale=False)
    model.partial_fit(picked_weights(addresses, taken), taken, classes=[0, 1])
    largest = np.abs(np.append(model.coef_, model.intercept_)).max()
    print(f"The largest weight ends at {largest:.0f}, of the {2 ** (WEIGHT_BITS - 1) - 1} that fit")
    return model.n_mistakes_


def gshare_misses(addresses, taken):
    """Two-bit counters, picked by the address xor the latest outcomes."""
    counters, history, misses = [1] * (4 * BYTES), 0, 0
    mask = len(counters) - 1
    for address, outcome in zip(addresses.tolist(), taken.tolist(), strict=True):
        slot = (address ^ history) & mask
        misses += (counters[slot] > 1) != outcome
        counters[slot] = min(counters[slot] + 1, 3) if outcome else max(counters[slot] - 1, 0)
        history = (history << 1 | outcome) & mask
    return misses


def main(arguments=None):
    args = options(__doc__, arguments, data=True)
    counts = pd.DataFrame(index=["perceptron", "gshare", "branches"])
    for name in TRACES:
        trace = read_trace(args.data / "branch" / f"{name}.txt.bz2")
        counts[name] = perceptron_misses(*trace), gshare_misses(*trace), len(trace[0])
    counts["all"] = counts.sum(axis=1)
    rates = 100 * counts[:2] / counts.loc["branches"]

    def draw():
        (ax,) = panels("Branches missed, %")
        return rates.T.plot.bar(ax=ax, rot=0, color=[BLUE, ORANGE])

    print("Branches missed, %:")
    return finish(args, rates.to_dict("index"), draw)


if __name__ == "__main__":
    main()
