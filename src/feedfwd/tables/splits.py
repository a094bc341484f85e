"""Splits of a table whose held-out rows give an honest score."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold


def splits(
    rows: pd.DataFrame,
    count: int,
    *,
    labels: pd.Series | None = None,
    groups: pd.Series | None = None,
    times: pd.Series | None = None,
    seed: int | None = 0,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Up to `count` pairs of positions: rows to train on, and about 1 / `count` to score.

    No scored row repeats a training row. By default the split is random, with each class of
    `labels` spread evenly. With `groups`, each group stays on one side. With `times`, the
    scored rows come after all training rows, and the latest are scored first.

    Args:
        rows: The inputs and the targets, by which repeated rows are told.
    """
    if groups is not None and times is not None:
        raise ValueError("a split goes by group or by time, not by both")
    identities = pd.factorize(_hashes(rows))[0]
    if times is not None:
        folds = _folds_by_time(times, count)
    elif groups is not None:
        folds = _folds_by_group(groups, count, seed)
    else:
        folds = _random_folds(identities, labels, count, seed)
    for fold in range(count):
        train = folds != fold if times is None else folds > fold
        test = (folds == fold) & ~np.isin(identities, identities[train])
        if train.any() and test.any():
            yield np.flatnonzero(train), np.flatnonzero(test)


def kept_apart(
    rows: pd.DataFrame,
    held: pd.DataFrame,
    *,
    groups: pd.Series | None,
    held_groups: pd.Series | None,
    times: pd.Series | None,
    held_times: pd.Series | None,
) -> np.ndarray:
    """The positions of further `rows` that may be learned from, if `held` are to be scored."""
    apart = ~_hashes(rows).isin(_hashes(held))
    if groups is not None and held_groups is not None:
        apart &= ~groups.isin(held_groups.unique())
    if times is not None and held_times is not None:
        apart &= times < held_times.min()
    return np.flatnonzero(apart)


def _hashes(rows: pd.DataFrame) -> pd.Series:
    return pd.util.hash_pandas_object(rows, index=False)


def _random_folds(
    identities: np.ndarray, labels: pd.Series | None, count: int, seed: int | None
) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(identities.max() + 1)
    if labels is not None:
        classes = np.empty_like(order)
        classes[identities] = pd.factorize(labels)[0]
        order = order[classes[order].argsort(kind="stable")]
    return (order.argsort() % count)[identities]


def _folds_by_group(groups: pd.Series, count: int, seed: int | None) -> np.ndarray:
    codes, distinct = pd.factorize(groups, use_na_sentinel=False)
    if len(distinct) < 2:
        raise ValueError(f"column {groups.name!r} must hold at least two groups, got one")
    folds = np.empty(len(groups), dtype=int)
    splitter = GroupKFold(min(count, len(distinct)), shuffle=True, random_state=seed or 0)
    for fold, (_, test) in enumerate(splitter.split(codes, groups=codes)):
        folds[test] = fold
    return folds


def _folds_by_time(times: pd.Series, count: int) -> np.ndarray:
    """Fold 0 is the latest. Rows with one time share a fold."""
    if times.dtype.kind not in "iufMm":
        raise ValueError(f"column {times.name!r} must hold dates or numbers to split by, got text")
    if times.isna().any():
        row = times.index[times.isna()][0]
        raise ValueError(
            f"column {times.name!r} must hold a time in every row, but row {row} has none"
        )
    later = times.rank(method="min", ascending=False).to_numpy(int) - 1
    return later * count // len(times)
