import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from feedfwd.nn import Perceptron
from feedfwd.solvers import Rows, StopReason, perceptron_rule
from feedfwd.solvers.perceptron_examples import Examples
from feedfwd.solvers.perceptron_state import PerceptronState

GATE_INPUTS = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]], dtype=torch.float64)


def by_the_book(X, labels, n_classes, row_weights):
    """The last weights, their average and the mistakes, in plain Python on rows as given."""
    rows = np.column_stack([X, np.ones(len(X))])
    w = np.zeros((n_classes if n_classes > 2 else 1, rows.shape[1]))
    seen, moves, mistakes = [], [], 0
    for x, label, step in zip(rows, labels, row_weights, strict=True):
        if n_classes == 2:
            lead = (2 * label - 1) * (w[0] @ x)
            w = w + (lead <= 1e-9) * step * (2 * label - 1) * x
        else:
            others = np.where(np.arange(n_classes) == label, -np.inf, w @ x)
            rival = (others >= others.max() - 1e-9).argmax()
            lead = w[label] @ x - others[rival]
            if lead <= (np.mean(moves) if moves else 0) + 1e-9:
                w = w + step * np.outer(np.eye(n_classes)[label] - np.eye(n_classes)[rival], x)
                moves.append(step * x @ x)
        mistakes += lead <= 1e-9
        seen.append(w)
    return w, np.mean(seen, axis=0), mistakes


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    shape=st.tuples(st.integers(2, 60), st.integers(1, 19)),
    n_classes=st.sampled_from([2, 3, 9]),
    scaled_share=st.sampled_from([0, 0.5, 1]),
    layout=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_the_kernel_is_the_plain_rule_on_scaled_rows(seed, shape, n_classes, scaled_share, layout):
    rng = np.random.default_rng(seed)
    X = rng.normal(3, 2, shape) * (rng.random(shape) < rng.uniform(0, 1.3, shape[1]))
    labels, row_weights = rng.integers(n_classes, size=len(X)), rng.uniform(0.5, 2, len(X))
    order, n_scaled = rng.permutation(len(X)), int(scaled_share * shape[1])
    state = PerceptronState.zeros(shape[1], n_classes, average=True, n_scaled=n_scaled)
    examples = Examples(layout(X), labels, row_weights)
    state.observe(examples)
    sweep = state.learn(examples, order)

    Z = X.copy()
    Z[:, :n_scaled] = (X[:, :n_scaled] - state.scale.center) * np.sqrt(state.scale.gain)
    last, average, mistakes = by_the_book(Z[order], labels[order], n_classes, row_weights[order])
    assert sweep.mistakes == mistakes
    for ours, expected in ((state.weights, last), (state.result(), average)):
        np.testing.assert_allclose(
            X @ ours[:, :-1].T + ours[:, -1], Z @ expected[:, :-1].T + expected[:, -1], atol=1e-7
        )
    assert state.scale.norm(state.weights) == pytest.approx(np.linalg.norm(last))


def test_full_columns_are_standardised_and_rare_ones_keep_their_zeros():
    rng = np.random.default_rng(0)
    X = np.column_stack([1.7e9 + rng.normal(size=300_000), 5.0 * (rng.random(300_000) < 0.01)])
    state = PerceptronState.zeros(2, 2, average=False, n_scaled=2)
    state.observe(Examples(X, np.zeros(len(X), dtype=np.int64), None))
    np.testing.assert_allclose(state.scale.center, [X[:, 0].mean(), 0], rtol=1e-13)
    np.testing.assert_allclose(state.scale.gain**-0.5, [X[:, 0].std(), 5], rtol=1e-9)


def test_the_rule_goes_on_from_the_modules_weights():
    rows = Rows(GATE_INPUTS, torch.tensor([0, 1, 1, 1]))
    gate = Perceptron(2)
    assert perceptron_rule(gate, rows, epochs=2, average=False).stop_reason == StopReason.MAX_STEPS
    assert perceptron_rule(gate, rows, average=False).steps == 4
    assert (gate.weight.tolist(), gate.bias.tolist()) == ([[2, 2]], [-1])
    assert gate.classify(GATE_INPUTS.float().expand(3, 4, 2)).tolist() == [[0, 1, 1, 1]] * 3


@pytest.mark.parametrize(
    ("inputs", "targets", "message"),
    [
        (GATE_INPUTS[:, :1], [0, 0, 0, 1], "inputs must have shape"),
        (GATE_INPUTS, [-1, -1, -1, 1], "class indices from 0 to 1"),
        (GATE_INPUTS / 0, [0, 0, 0, 1], "must be finite"),
    ],
)
def test_rows_that_the_kernel_cannot_read_are_refused(inputs, targets, message):
    with pytest.raises(ValueError, match=message):
        perceptron_rule(Perceptron(2), Rows(inputs, torch.tensor(targets)))
