"""Each row's loss, and how sure one can be of their mean."""

import math
from typing import Any, NamedTuple

import numpy as np


class Estimate(NamedTuple):
    mean: float
    standard_error: float


def brier_losses(labels: Any, probabilities: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each row's squared errors of probability, summed over the classes: from 0 to 2.

    Examples:
        >>> brier_losses(["a", "b", "c"], np.array([[1.0, 0.0]] * 3), np.array(["a", "b"]))
        array([0., 2., 2.])
    """
    truth = np.asarray(labels, dtype=object)[:, None] == classes.astype(object)
    return ((probabilities - truth) ** 2).sum(1) + ~truth.any(1)


def estimate(values: np.ndarray, weights: np.ndarray, clusters: np.ndarray) -> Estimate:
    """A weighted mean, with a standard error that takes only the clusters to be independent.

    Examples:
        >>> estimate(np.array([1.0, 1.0, 3.0, 3.0]), np.ones(4), np.array([0, 0, 1, 1]))
        Estimate(mean=2.0, standard_error=1.0)
    """
    shares = weights / weights.sum()
    mean = float(shares @ values)
    sums = np.bincount(np.unique(clusters, return_inverse=True)[1], shares * (values - mean))
    if len(sums) < 2:
        return Estimate(mean, math.nan)
    return Estimate(mean, math.sqrt(sums @ sums * len(sums) / (len(sums) - 1)))
