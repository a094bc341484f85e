"""A whole fitted model as one graph, from a numeric row to the user's units."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from feedfwd.estimators.base import Estimator, Probabilities
from feedfwd.exporters.graph import Value, apply, concatenate, dense, rows
from feedfwd.exporters.networks import array, forward
from feedfwd.nn import Perceptron
from feedfwd.tables.encoding import Encoding
from feedfwd.tables.features import Encoder
from feedfwd.tables.targets import TargetEncoding, Unscale

Precision = Literal["float32", "float64"]

# The C holds a row on its stack, and its header lists every column.
MAX_COLUMNS = 2**16


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """What both formats write.

    Attributes:
        output: The graph's last value, a vector of float64.
        precision: That of the network. Columns and targets are always scaled in float64.
        classes: A classifier's labels, or None.
        fills_gaps: Whether every gap is filled. A formula lets some through as NaN.
    """

    estimator: str
    encoding: Encoding
    targets: TargetEncoding
    classes: np.ndarray | None
    output: Value
    output_kind: Literal["prediction", "probabilities", "scores"]
    precision: Precision
    fills_gaps: bool

    @classmethod
    def of(cls, model: Any, precision: Precision | None) -> Self:
        _check_exportable(model)
        encoder, module, decoder = model.as_module()
        fitted: Any = str(encoder.dtype).removeprefix("torch.")
        precision = precision or fitted
        inputs = _encode(encoder, rows(model.n_features_in_)).cast(fitted)
        if isinstance(module, Perceptron) and precision != fitted:
            outputs = _centred_scores(module, inputs, model.encoding_)
        else:
            outputs = forward(module, inputs.cast(precision))
        kind: Any = "scores"
        if isinstance(decoder, Unscale):
            kind, outputs = "prediction", outputs.cast(np.float64)
            outputs = outputs * array(decoder.scale) + array(decoder.center)
        elif isinstance(decoder, Probabilities):
            kind, outputs = "probabilities", _probabilities(outputs, decoder.n_classes)
        return cls(
            estimator=type(model).__name__,
            encoding=model.encoding_,
            targets=model.target_encoding_,
            classes=getattr(model, "classes_", None),
            output=outputs.cast(np.float64),
            output_kind=kind,
            precision=precision,
            fills_gaps=not encoder.fill.isnan().any(),
        )

    @property
    def is_lead(self) -> bool:
        """Whether the one output is the last class's lead over the first."""
        return self.output_kind == "scores" and self.output.size == 1


def _check_exportable(model: Any) -> None:
    if not isinstance(model, Estimator):
        raise TypeError(
            f"export takes one of feedfwd's estimators, got {type(model).__name__}; "
            "for a bare torch module, use torch.onnx.export"
        )
    check_is_fitted(model)
    if hashed := getattr(model, "hashed_columns_", None):
        raise ValueError(
            f"cannot export a model that hashes free text, as this one does in {hashed}: "
            "neither ONNX nor the C splits and hashes words. Fit it without those columns"
        )
    if model.n_features_in_ > MAX_COLUMNS:
        raise ValueError(
            f"an exported model reads dense rows of at most {MAX_COLUMNS:,} columns, "
            f"got {model.n_features_in_:,}"
        )


def _encode(encoder: Encoder, row: Value) -> Value:
    """`encoder(row)`, in float64."""
    parts = []
    if len(encoder.source):
        values, fill, period = row.take(encoder.source), array(encoder.fill), array(encoder.period)
        if not np.isnan(fill).all():
            values = apply("where", apply("isnan", values), fill, values)
        if (cyclic := period > 0).any():
            phases = apply("fmod", values.take(cyclic.nonzero()[0]), period[cyclic])
            phases = apply("where", phases < 0, phases + period[cyclic], phases)  # before 1970
            places = np.where(cyclic, values.size + cyclic.cumsum() - 1, np.arange(values.size))
            values = concatenate([values, phases]).take(places)
        parts.append((values - array(encoder.center)) * array(encoder.gain))
    if len(encoder.indicated):
        values, codes = row.take(encoder.indicated), array(encoder.code)
        marks_gap = np.isinf(codes)
        matches = apply("equal", values, np.where(marks_gap, 0, codes))
        present = apply("where", matches, ~marks_gap, 0)
        parts.append(apply("where", apply("isnan", values), marks_gap, present))
    return concatenate(parts)


def _centred_scores(module: Perceptron, inputs: Value, encoding: Encoding) -> Value:
    """Scores in float32. The weights are in the columns' own units, where a date would be erased.

    Only columns far from zero are moved, so that whole weights on whole inputs still tie exactly.
    """
    centers = np.zeros(inputs.size)
    for position, feature in enumerate(encoding.continuous):
        column: Any = encoding.columns[feature.source]
        if not feature.period and abs(column.fill) > column.high - column.low:
            centers[position] = column.low
    weights = array(module.weight).T
    bias = array(module.bias) + centers @ weights
    return dense((inputs - centers).cast(np.float32), weights, bias)


def _probabilities(logits: Value, n_classes: int) -> Value:
    if logits.size < n_classes:  # one logit is the second class's, against zero
        logits = logits * np.array([0.0, 1.0])
    shares = apply("exp", logits - logits.max(0))
    return shares / shares.sum(0)
