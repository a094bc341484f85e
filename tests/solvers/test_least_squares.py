import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from feedfwd.nn import RBF
from feedfwd.solvers import Rows, _least_squares, least_squares
from feedfwd.solvers.kernel_system import KernelSystem, pivoted_cholesky
from feedfwd.solvers.lbfgs import lbfgs
from feedfwd.solvers.ridge import NestedRidge

quick = settings(max_examples=15, derandomize=True, deadline=None)


def normal(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [torch.from_numpy(rng.normal(size=shape)) for shape in shapes]


@pytest.mark.parametrize("ridge", [0.0, 0.3])
def test_least_squares_in_chunks_is_weighted_ridge_regression(ridge, monkeypatch):
    monkeypatch.setattr(_least_squares, "CHUNK_ENTRIES", 100)
    x, y, weights = normal(0, (61, 3), (61, 2), 61)
    rbf = RBF(3, 7, 2, generator=torch.Generator().manual_seed(0)).double()
    solution = least_squares(rbf, Rows(x, y, weights.exp()), ridge=ridge)
    with torch.no_grad():
        features, outputs = rbf.features(x).numpy(), rbf(x).numpy()
    oracle = Ridge(ridge, solver="svd").fit(features, y.numpy(), weights.exp().numpy())
    np.testing.assert_allclose(outputs, oracle.predict(features), atol=1e-9)
    squares = np.square(outputs - y.numpy()).mean(1)
    assert solution.loss == pytest.approx(np.average(squares, weights=weights.exp().numpy()))


def test_least_squares_refuses_bad_arguments():
    rbf, x = RBF(1, 2, 1, generator=torch.Generator()), torch.zeros(4, 1)
    with pytest.raises(ValueError, match="targets must be floats of shape"):
        least_squares(rbf, Rows(x, torch.zeros(4)))
    with pytest.raises(ValueError, match="ridge must be"):
        least_squares(rbf, Rows(x, x), ridge=-1)


@quick
@given(st.integers(0, 99), st.floats(0.01, 10))
def test_nested_costs_are_each_prefixs_marginal_likelihood(seed, ridge):
    features, y = normal(seed, (20, 5), (20, 1))
    chunks = torch.cat([features, y], 1).T.split(7, 1)
    costs = NestedRidge(chunks, n_features=5, n_free=0, pooled=False).costs(ridge)
    for count, cost in enumerate(costs, 1):
        covariance = torch.eye(20) + features[:, :count] @ features[:, :count].T / ridge
        squares = y.T @ torch.linalg.solve(covariance, y)
        assert cost == pytest.approx(float(10 * squares.log() + covariance.logdet() / 2))


@quick
@given(st.integers(0, 99), st.integers(4, 12), st.booleans())
def test_kernel_system_solves_the_bordered_equations(seed, size, repeats_a_term):
    root, tail, y, shares = normal(seed, (size, size), (size, 2), (size, 3), (size, 3))
    tail = torch.cat([tail, tail[:, :1]], 1) if repeats_a_term else tail
    matrix = root @ root.T + torch.eye(size) - 50 * tail @ tail.T  # indefinite along the tail
    system = KernelSystem(matrix.clone(), tail)
    w, t = system.solve(y, tail.T @ shares)
    torch.testing.assert_close(matrix @ w + tail @ t, y)
    torch.testing.assert_close(tail.T @ w, tail.T @ shares)
    torch.testing.assert_close(system.precision() @ y, system.solve(y)[0])
    assert system.degrees == size - 2


@pytest.mark.parametrize("rank", [5, 290])
def test_pivoted_cholesky_finds_the_rank_and_leaves_its_input(rank):
    (root,) = normal(0, (330, rank))
    matrix = root @ root.T
    rows, factor = pivoted_cholesky(matrix, tolerance=1e-8)
    assert len(rows) == rank
    assert torch.equal(matrix, root @ root.T)
    torch.testing.assert_close(factor @ factor.T, matrix[rows][:, rows])


def test_orthogonal_least_squares_picks_the_features_that_matter():
    (features,) = normal(0, (100, 20))
    y = 3 * features[:, [7]] - features[:, [12]]
    rows, _ = pivoted_cholesky(features.T @ features, tolerance=0, rank=2, moments=features.T @ y)
    assert rows.tolist() == [7, 12]


def test_lbfgs_descends_a_curved_valley_around_forbidden_points():
    def rosenbrock(point):
        point = point.detach().requires_grad_()
        cost = (1 - point[0]) ** 2 + 100 * (point[1] - point[0] ** 2) ** 2
        return torch.inf if point[1] > 1.3 else cost.item(), torch.autograd.grad(cost, point)[0]

    points, costs = zip(
        *lbfgs(rosenbrock, torch.tensor([0.0, 1.0]).double(), max_move=1), strict=True
    )
    assert list(costs) == sorted(costs, reverse=True)
    torch.testing.assert_close(points[-1], torch.ones(2).double())
