"""Checks of the options and arguments that estimators share."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch

RandomState = int | np.random.RandomState | np.random.Generator | None
ClassWeight = dict[Any, float] | str | None


def check_count(name: str, value: Any, *, least: int = 1, required: bool = False) -> None:
    """Refuse anything but a whole number from `least` up, or None unless one is `required`."""
    if (required or value is not None) and not (
        isinstance(value, Integral) and int(value) >= least
    ):
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}")


def check_positive(name: str, value: Any, *, required: bool = False) -> None:
    """Refuse anything but a finite number above zero, or None unless one is `required`."""
    is_positive = isinstance(value, Real) and 0 < float(value) < math.inf
    if (required or value is not None) and not is_positive:
        raise ValueError(f"{name} must be a positive number, got {value!r}")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}")


def generator_from(random_state: RandomState) -> torch.Generator:
    """A generator of our own. None gives a fresh seed, and leaves the global generators alone."""
    if isinstance(random_state, Real | str):
        check_count("random_state", random_state, least=0)
    return torch.Generator().manual_seed(int(np.random.default_rng(random_state).integers(2**63)))


def device_from(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(name)
        torch.empty(1, device=device)
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise ValueError(f"device must be one that torch can use here, got {name!r}") from error
    return device


def sample_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """One finite, non-negative float64 for each row, or None."""
    if sample_weight is None:
        return None
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), got {weights.shape}")
    faulty = ~np.isfinite(weights) | (weights < 0)
    if faulty.any():
        row = faulty.argmax()
        raise ValueError(f"weights must be finite and not negative; row {row} has {weights[row]}")
    return weights


def class_weights(
    class_weight: ClassWeight, classes: np.ndarray, indices: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """One weight for each class, for rows with these class `indices` and sample `weights`."""
    if class_weight == "balanced":
        totals = np.bincount(indices, weights, minlength=len(classes))
        return np.divide(totals.mean(), totals, out=np.ones(len(classes)), where=totals > 0)
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {class_weight!r}")
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight must name classes among {labels}, got {unknown[0]!r}")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class weights must be finite and not negative, got {class_weight}")
    return factors
