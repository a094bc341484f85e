"""What a formula's errors look like: how their size varies, and whether they hold a pattern."""

import math

import numpy as np

from feedfwd._kernels.expressions import Floats
from feedfwd.symbolic.expression import Group
from feedfwd.symbolic.fitting import Program, Sample, evaluate, refit, rms
from feedfwd.symbolic.library import Library
from feedfwd.symbolic.matrices import orthonormal
from feedfwd.symbolic.moves import loosen, release
from feedfwd.symbolic.sites import find_sites, screen


def reweighted(sample: Sample, formula: Group) -> Sample:
    """`sample` under the likeliest model of the formula's errors, from constant to relative."""

    def cost(factors: Floats, predicted: Floats) -> float:
        errors = (sample.target - predicted) * sample.weights * factors
        return np.log(rms(errors)) - np.log(factors).mean()

    def refitted_cost(factors: Floats) -> float:
        weighted = sample.weighted(sample.weights * factors)
        fitted = refit(loosen(formula, sample, ()), weighted, 8).formula
        return np.fmin(cost(factors, evaluate(fitted, sample)), cost(factors, predicted))

    predicted, ones = evaluate(formula, sample), np.ones(len(sample))
    floors = np.quantile(np.abs(predicted), [0.02, 0.2, 0.5, 0.8, 0.95])
    costs = [cost(1 / np.hypot(predicted, floor), predicted) for floor in floors]
    relative = 1 / np.hypot(predicted, floors[np.nan_to_num(costs, nan=np.inf).argmin()])
    # Constant errors are what users expect, and give the least RMSE, so others must win clearly.
    margin = 0.25 + 3 / len(sample)
    is_relative = cost(relative, predicted) + margin < cost(ones, predicted)
    # A fit for relative errors neglects the largest values, and so seems to bear them out.
    is_relative = is_relative and refitted_cost(relative) + margin < refitted_cost(ones)
    return sample.weighted(sample.weights * relative if is_relative else sample.weights)


def leaves_noise(
    formula: Group, sample: Sample, library: Library, rng: np.random.Generator
) -> bool:
    """Whether no library term explains much more of the errors than with their signs shuffled."""
    program = Program(release(formula), sample)
    if not math.isfinite(program.fit(5)):
        return False
    trace = program.trace()
    if not np.isfinite(trace.jacobian).all():
        return False
    basis, rows = orthonormal(trace.jacobian), len(sample)
    levers = [site.slope * site.values for site in find_sites(program, trace)[-3:]]

    def evidence(residual: Floats) -> float:
        left = min(screen(library, lever, basis, residual)[0].min() for lever in levers)
        return -rows * math.log(left)

    shuffled = evidence(trace.residual * rng.choice([-1, 1], rows))
    return evidence(trace.residual) < max(shuffled, 2 * math.log(len(library.terms))) + 10
