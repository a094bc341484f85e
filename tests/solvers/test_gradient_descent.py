import pytest
import torch

import feedfwd as ff
from feedfwd.solvers import Monitor, Rows, gradient_descent
from feedfwd.solvers.descent import shuffled_batches
from feedfwd.solvers.optimizer import Optimizer, even_out_


def seeded():
    return torch.Generator().manual_seed(0)


def fit(train, **options):
    mlp = ff.nn.MLP(4, [32], 1, norm=None, dropout=0, generator=seeded())
    options = {"steps": 300, "batch_size": 32, "learning_rate": 0.03, **options}
    return mlp, gradient_descent(mlp, train, generator=seeded(), **options)


X = torch.randn(120, 4, generator=seeded())


def test_steps_equal_those_of_torchs_adamw():
    ours, theirs = (torch.nn.Parameter(X.clone()) for _ in range(2))
    optimizer = Optimizer({ours: 0.1}, weight_decay=0.2)
    reference = torch.optim.AdamW([theirs], 0.1, (0.9, 0.95), weight_decay=0.2)
    for _ in range(5):
        optimizer.step(ours.cos().sum())
        reference.zero_grad()
        theirs.cos().sum().backward()
        reference.step()
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


@pytest.mark.parametrize("shape", [(3, 20, 7), (3, 7, 20)])
def test_evening_out_brings_singular_values_closer(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=seeded()), full_matrices=False)
    matrices = left * torch.logspace(0, -1, 7) @ right
    even_out_(matrices)
    values = torch.linalg.svdvals(matrices)
    assert (values[:, 0] < 5 * values[:, -1]).all()


def test_batches_cover_every_row_equally():
    batches = shuffled_batches(10, 4, seeded(), torch.device("cpu"))
    assert torch.cat([next(batches) for _ in range(5)]).bincount().tolist() == [2] * 10


def test_overfitting_ends_the_run_with_the_best_weights():
    rows = Rows(X, X[:, :1] + torch.randn(120, 1, generator=torch.Generator().manual_seed(1)))
    mlp, solution = fit(rows[:40], validation=rows[40:], steps=2000)
    assert solution.stop_reason == "no_improvement"
    assert solution.loss == min(point.validation_loss for point in solution.history)
    assert (mlp(X[40:]) - rows.targets[40:]).square().mean().item() == pytest.approx(solution.loss)


def test_divergence_is_reported_and_undone():
    mlp, solution = fit(Rows(X, X[:, :1]), learning_rate=1e12)
    assert solution.stop_reason == "diverged"
    assert mlp(X).abs().max() < 10


def test_the_callback_can_end_the_run():
    _, solution = fit(Rows(X, X[:, :1]), monitor=Monitor(callback=lambda state: state.step > 50))
    assert solution.stop_reason == "interrupted"
    assert 50 < solution.steps <= 100


@pytest.mark.parametrize(("seconds_later", "reason"), [(9, "max_steps"), (1, "time_limit")])
def test_a_schedule_that_the_clock_hurried_says_so(seconds_later, reason):
    readings = iter([10])

    class StoppedClock(Monitor):
        seconds_left = property(lambda _: next(readings, seconds_later))

    _, solution = fit(Rows(X, X[:, :1]), steps=40, monitor=StoppedClock())
    assert (solution.steps, solution.stop_reason) == (40, reason)


def test_the_history_holds_the_mean_loss_of_the_batches_since_the_last_report():
    line = torch.nn.Linear(1, 1)
    torch.nn.init.zeros_(line.bias)
    rows = Rows(torch.zeros(4, 1), torch.tensor([[0.0], [0], [0], [4]]))
    options = {"steps": 400, "batch_size": 1, "learning_rate": 0.0, "generator": seeded()}
    losses = [point.loss for point in gradient_descent(line, rows, **options).history]
    assert losses[-5:] == pytest.approx([4] * 5, abs=1)  # one batch alone gives 0 or 16
