"""The scores that are shown to people."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import r2_score, root_mean_squared_error

from feedfwd.tables.targets import as_targets


def scores(model: Any, X: Any, y: Any, sample_weight: Any = None) -> dict[str, float]:
    """Accuracy, or each target's RMSE and R2, of any fitted scikit-learn estimator."""
    targets, _ = as_targets(y)
    predicted = np.reshape(model.predict(X), targets.shape)
    if is_classifier(model):
        hits = (predicted == targets.to_numpy())[:, 0]
        return {"accuracy": float(np.average(hits, weights=sample_weight))}
    metrics = {"RMSE": root_mean_squared_error, "R2": r2_score}
    return {
        f"{name} {label}" if targets.shape[1] > 1 else label: float(
            metric(truth, column, sample_weight=sample_weight)
        )
        for (name, truth), column in zip(targets.items(), predicted.T, strict=True)
        for label, metric in metrics.items()
    }
