"""What the families that learn from a table in parts share."""

import hashlib
import os
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from feedfwd.estimators import _options as options
from feedfwd.estimators._sample import Sample
from feedfwd.estimators.base import Estimator
from feedfwd.solvers import Callback, Monitor
from feedfwd.solvers.replicas import Replicas
from feedfwd.storage.checkpoint import Checkpoint, Saver
from feedfwd.tables.frames import is_plain_number
from feedfwd.tables.parts import mapped

CheckpointLike = Checkpoint | str | os.PathLike[str] | None


def as_samples(parts: Sequence[tuple[Any, ...]]) -> Sequence[Sample]:
    if not isinstance(parts, Sequence):
        raise TypeError(f"parts must be a sequence that can be read again, got {type(parts)}")
    if not parts:
        raise ValueError("parts must hold at least one pair (X, y), got none")
    samples = mapped(lambda part: Sample.of(*part), parts)
    return list(samples) if len(parts) == 1 else samples


def long_fit_monitor(
    model: Estimator,
    samples: Sequence[Sample],
    callback: Callback | None,
    checkpoint: CheckpointLike,
    process_group: Any = None,
) -> Monitor:
    """Start the clock of a fit that may resume, or be shared by several workers."""
    replicas = Replicas(process_group)
    if (checkpoint is not None or replicas.size > 1) and not isinstance(
        model.random_state, Integral
    ):
        raise ValueError(
            "random_state must be a whole number for a fit that resumes or has several workers, "
            f"got {model.random_state!r}"
        )
    options.check_positive("time_limit", model.time_limit)
    fingerprint = cache(lambda: _fingerprint(model, samples))
    if replicas.size > 1 and any(
        replicas.highest(fingerprint() != replicas.from_leader(fingerprint()))
    ):
        raise ValueError("every worker must have the same table, options and release of feedfwd")
    if checkpoint is not None and not isinstance(checkpoint, Checkpoint):
        checkpoint = Checkpoint(checkpoint)
    saver = None if checkpoint is None else Saver(checkpoint, fingerprint)
    return Monitor(time_limit=model.time_limit, callback=callback, saver=saver, replicas=replicas)


def _fingerprint(model: Estimator, samples: Sequence[Sample]) -> str:
    """A digest of all that decides the fit. The device does not, nor the file's name or age."""
    parameters = {**model.get_params(), "device": None}
    digest = hashlib.sha256(repr((version("feedfwd"), type(model).__name__, parameters)).encode())
    for sample in samples:
        for frame in pd.DataFrame(sample.table), sample.targets, pd.DataFrame(sample.weights):
            digest.update(repr((frame.shape, list(frame.columns))).encode())
            for _, cells in frame.items():
                is_plain = is_plain_number(cells.dtype)
                plain = cells if is_plain else pd.util.hash_pandas_object(cells, index=False)
                digest.update(np.ascontiguousarray(plain).data)
    return digest.hexdigest()
