"""The RBF recipe: widths by likelihood, then centres, then one least-squares solve."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Literal, NamedTuple

import torch

from feedfwd import solvers
from feedfwd.functional.losses import mean_loss
from feedfwd.functional.radial import KERNELS, KernelName
from feedfwd.nn import RBF
from feedfwd.recipes.problem import Fitted, Problem
from feedfwd.recipes.rbf_centers import Placement, place_centers
from feedfwd.recipes.rbf_confidence import ErrorBars, reach, to_logits
from feedfwd.recipes.rbf_rows import Points, Shape
from feedfwd.recipes.rbf_weights import SparseFit, solve_on_every_row
from feedfwd.recipes.rbf_widths import ShapeSearch, spread
from feedfwd.solvers import Monitor, Progress, Rows, Solution, StopReason

# With a centre on every row the matrix takes 8 * rows**2 bytes: 3.2 GB here.
MAX_ALL_CENTERS = 20_000
# With fewer centres than rows, a fit holds about six matrices of 8 * centres**2 bytes.
MAX_CENTERS = 8_000
# The most centres tried by default. Time grows with the square; 10,000 rows then take 2 to 3 s.
_AUTO_CENTERS = 1_500
# Rows that are enough to find the shape, to place centres, and to compare networks.
_SEARCH_ROWS, _PLACING_ROWS, _COMPARING_ROWS = 2_048, 16_000, 16_000
# The same to calibrate error bars, to calibrate probabilities, and to report a loss.
_ERROR_ROWS, _LOGIT_ROWS, _JUDGED_ROWS = 1_000, 5_000, 500
# Up to this many centres, comparing widths on the network itself takes little time.
_FEW_CENTERS = 400
# Beyond this many parameters a Levenberg-Marquardt step costs more than it gains over Adam.
_SECOND_ORDER_PARAMETERS = 1_500


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `RBFRegressor`, with None for whatever the fit is to choose."""

    kernel: KernelName | None = None
    centers: int | Literal["all"] | None = None
    placement: Placement = "kmeans"
    width: float | None = None
    ridge: float | None = None
    per_column: bool = True
    steps: int = 0
    learning_rate: float = 1e-3
    max_parameters: int | None = None


class FittedRBF(NamedTuple):
    """A fit, with its ridge, its unit of distance and a regressor's error bars."""

    fitted: Fitted
    ridge: float
    reach: float
    error_bars: ErrorBars | None


@torch.no_grad()
def fit_rbf(problem: Problem, settings: Settings) -> FittedRBF:
    """Fit an RBF network to a float64 `problem`."""
    points = Points.of(problem.train, problem.n_outputs)
    settings = _in_natural_units(settings, points)
    search = ShapeSearch(
        width=settings.width,
        # With few centres a small ridge does not interpolate, so it says nothing of the noise.
        ridge=settings.ridge if settings.centers == "all" else None,
        per_column=settings.per_column,
        generator=problem.generator,
        monitor=problem.monitor,
    )
    fit = _fit_every_row if settings.centers == "all" else _fit_sparse
    rbf, ridge, error_bars = fit(problem, points, settings, search)

    judged = problem.validation or problem.train[:: math.ceil(len(points) / _JUDGED_ROWS)]
    loss, steps = _loss(rbf, judged), len(search.history) + 1
    reason = problem.monitor.stop_reason or StopReason.CONVERGED
    history = (*search.history, Progress(steps, steps, loss))
    problem.monitor.report(history[-1])
    solution = Solution(reason, steps, loss, history)

    if settings.steps and problem.monitor.stop_reason is None:
        train, held_out = problem.hold_out()
        loss = _loss(rbf, held_out)
        solution = _train_end_to_end(rbf, train, held_out, problem, settings)
        if error_bars is not None and solution.loss < 0.99 * loss:
            rows = Points.of(held_out, problem.n_outputs).sample(_ERROR_ROWS, problem.generator)
            errors = rows.targets - rbf(rows.inputs)
            sample = points.sample(_PLACING_ROWS, problem.generator)
            error_bars = ErrorBars.calibrated(rbf, ridge, sample, len(points), rows, errors)
    unit = reach(rbf, points, problem.generator)
    return FittedRBF(Fitted(rbf, solution), ridge, unit, error_bars)


def _loss(rbf: RBF, rows: Rows) -> float:
    return float(mean_loss(rbf(rows.inputs), rows.targets, rows.weights))


def _in_natural_units(settings: Settings, points: Points) -> Settings:
    """For a kernel to which one width is as good as another, use the inputs' own spread.

    The ridge changes to match, so the function is the same and the matrix is well scaled.
    """
    power = settings.kernel and KERNELS[settings.kernel].power
    if not power or (settings.per_column and settings.width is None):
        return settings
    width = spread(points.inputs)
    ridge = settings.ridge and settings.ridge * ((settings.width or 1) / width) ** power
    return replace(settings, width=width, ridge=ridge)


def _kernels(settings: Settings) -> list[KernelName]:
    return [settings.kernel] if settings.kernel else ["matern", "gaussian"]


def _affordable(most: int, least: int, problem: Problem, settings: Settings) -> int:
    """The most centres, within these bounds, that `max_parameters` allows."""
    if settings.max_parameters is None:
        return most
    n_inputs, n_outputs = problem.n_inputs, problem.n_outputs
    degree = KERNELS[_kernels(settings)[0]].degree
    fixed, each = n_inputs + n_outputs * (1 + degree * n_inputs), n_inputs + 1 + n_outputs
    if settings.max_parameters < fixed + each * least:
        raise ValueError(
            f"max_parameters must be at least {fixed + each * least} here, "
            f"got {settings.max_parameters}"
        )
    return min(most, (settings.max_parameters - fixed) // each)


def _fit_every_row(
    problem: Problem, points: Points, settings: Settings, search: ShapeSearch
) -> tuple[RBF, float, ErrorBars | None]:
    distinct = points.merged()
    if len(distinct) > MAX_ALL_CENTERS:
        raise ValueError(
            f"centers='all' takes at most {MAX_ALL_CENTERS:,} distinct rows, got "
            f"{len(distinct):,}; the default, centers='auto', has no limit"
        )
    _affordable(len(distinct), len(distinct), problem, settings)
    # Rows that disagree at one point show how much noise there is, unless that is already given.
    shape = search.run(points if settings.ridge is None else distinct, _kernels(settings))[0]
    rbf, ridge, system = solve_on_every_row(distinct, shape)
    weights = rbf.linear.weight[:, : rbf.n_centers].T
    if points.pooled:
        errors = weights / system.precision().diagonal()[:, None].clamp(min=1e-12)
        to_logits(rbf, distinct, distinct.targets - errors)
        return rbf, ridge, None
    variances = (weights * distinct.targets).sum(0).clamp(min=0) / max(system.degrees, 1)
    return rbf, ridge, ErrorBars(distinct.weights, variances.sqrt(), variances.new_tensor(math.inf))


def _fit_sparse(
    problem: Problem, points: Points, settings: Settings, search: ShapeSearch
) -> tuple[RBF, float, ErrorBars | None]:
    generator, monitor = problem.generator, problem.monitor
    asked = int(settings.centers or 1)
    count = _affordable(int(settings.centers or _AUTO_CENTERS), asked, problem, settings)
    shapes = search.run(points.sample(_SEARCH_ROWS, generator), _kernels(settings))
    if settings.centers is None and monitor.stop_reason is not None:
        count = min(count, _FEW_CENTERS)  # the solve cannot be cut short, so make it a quick one
    sample = points.sample(max(_PLACING_ROWS, 4 * count), generator)
    distinct = sample.merged()
    centers = place_centers(distinct, count, settings.placement, shapes[0], generator)
    is_complete = len(centers) == len(distinct)

    def fit(shape: Shape, rows: Points) -> SparseFit:
        # Copies of a row pass for proof of no noise where each has a centre, so there the ridge
        # stays near that of the search, which left them out.
        ridges = (shape.ridge / (30 if is_complete else 1e4), shape.ridge * 100)
        if settings.ridge is not None:
            ridges = (settings.ridge, settings.ridge)
        elif points.pooled:  # the likelihood alone misjudges labels
            ridges = (shape.ridge, shape.ridge)
        return SparseFit(rows, centers, shape, ridges=ridges, generator=generator, monitor=monitor)

    shape = shapes[0]
    is_cheap = count <= _FEW_CENTERS or len(points) >= 12 * _COMPARING_ROWS
    if is_cheap and not is_complete:
        rows = points.sample(_COMPARING_ROWS, generator)
        shape = _compare(shapes, lambda shape: fit(shape, rows), settings, monitor)
    best = fit(shape, points)
    rbf, ridge, left_out = best.solve(prune=settings.centers is None)

    rows = sample.sample(_LOGIT_ROWS if points.pooled else _ERROR_ROWS, generator)
    outputs = left_out(rows)
    if points.pooled:
        to_logits(rbf, rows, outputs)
        return rbf, ridge, None
    errors = rows.targets - outputs
    return rbf, ridge, ErrorBars.calibrated(rbf, ridge, sample, len(points), rows, errors)


def _compare(
    shapes: list[Shape], fit: Callable[[Shape], SparseFit], settings: Settings, monitor: Monitor
) -> Shape:
    """The best of `shapes` for the network itself, then widened or narrowed while that pays.

    The search assumes a centre on each of a few thousand rows. Far fewer centres want wider
    units, and far more rows can show detail that noise hid from it.
    """
    if monitor.stop_reason is not None:
        return shapes[0]
    cost, best = min(((each.cost, each.shape) for each in map(fit, shapes)), key=itemgetter(0))
    for factor in (1.5, 1 / 1.5) if settings.width is None else ():
        start = best
        for _ in range(4):
            if monitor.stop_reason is not None:
                return best
            trial = fit(best._replace(widths=best.widths * factor))
            if trial.cost > cost - 1e-3:
                break
            cost, best = trial.cost, trial.shape
        if best is not start:
            break
    return best


@torch.enable_grad()
def _train_end_to_end(
    rbf: RBF, train: Rows, validation: Rows, problem: Problem, settings: Settings
) -> Solution:
    """Train centres, widths and weights together. The best weights are kept, the first included."""
    monitor = problem.monitor
    if sum(parameter.numel() for parameter in rbf.parameters()) <= _SECOND_ORDER_PARAMETERS:
        return solvers.levenberg_marquardt(
            rbf, train, validation=validation, steps=settings.steps, monitor=monitor
        )
    return solvers.gradient_descent(
        rbf,
        train,
        validation=validation,
        steps=settings.steps,
        batch_size=256,
        learning_rate=settings.learning_rate,
        generator=problem.generator,
        monitor=monitor,
        capture=True,
    )
