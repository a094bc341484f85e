"""A KAN solves a Poisson or a Helmholtz equation, given only the equation and its boundary.

Both are u_xx + u_yy + k^2 u = f on [-1, 1]^2, with u = 0 on the boundary.

poisson     k = 0 and f = sin(pi x) (2 pi cos(pi y^2) - pi^2 (1 + 4 y^2) sin(pi y^2)).
            The solution is sin(pi x) sin(pi y^2).
helmholtz   k = 1 and f = (1 - 17 pi^2) sin(pi x) sin(4 pi y).
            The solution is sin(pi x) sin(4 pi y).

Poisson's network has six hidden sums. Helmholtz's has one multiplication node, which suits a
solution that separates. The baseline is five-point finite differences on an even grid with as
many points.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from _shared import finish, options, panels
from scipy import sparse
from scipy.sparse.linalg import spsolve
from torch import cos, pi, sin

import feedfwd as ff


class Problem(NamedTuple):
    k: float
    source: Callable
    solution: Callable
    widths: list
    grid: list
    side: int
    boundary_weight: float  # enough that the equation's larger terms do not drown the boundary


PROBLEMS = {
    "poisson": Problem(
        0,
        lambda x, y: sin(pi * x) * pi * (2 * cos(pi * y**2) - pi * (1 + 4 * y**2) * sin(pi * y**2)),
        lambda x, y: sin(pi * x) * sin(pi * y**2),
        widths=[2, 6, 1],
        grid=[14, 4],
        side=34,
        boundary_weight=10,
    ),
    "helmholtz": Problem(
        1,
        lambda x, y: (1 - 17 * pi**2) * sin(pi * x) * sin(4 * pi * y),
        lambda x, y: sin(pi * x) * sin(4 * pi * y),
        widths=[2, (0, 1)],
        grid=[30],
        side=56,
        boundary_weight=300,
    ),
}
SOLVED = 1e-5


def square(side):
    line = torch.linspace(-1, 1, side, dtype=torch.float64)
    return torch.cartesian_prod(line, line)


def finite_differences(problem, side):
    """The solution at the inner points of `square(side)`, and the truth there."""
    inner = square(side)[square(side).abs().amax(1) < 1].T
    second = sparse.diags([1.0, -2, 1], [-1, 0, 1], (side - 2, side - 2)) * ((side - 1) / 2) ** 2
    operator = sparse.kronsum(second, second) + problem.k**2 * sparse.eye((side - 2) ** 2)
    found = spsolve(operator.tocsc(), problem.source(*inner).numpy())
    return torch.from_numpy(found), problem.solution(*inner)


def errors(found, truth):
    return {
        "MSE": float((found - truth).square().mean()),
        "relative L2 error": float((found - truth).norm() / truth.norm()),
    }


def main(arguments=None):
    args = options(__doc__, arguments, problem=list(PROBLEMS), side=0, steps=40, starts=10)
    problem = PROBLEMS[args.problem]
    side = args.side or problem.side

    def equation(u, point):
        found = ff.solvers.derivatives(u, point)
        return found.laplacian + problem.k**2 * found.value - problem.source(*point)

    def boundary(u, point):
        return problem.boundary_weight * u(point)

    # Denser towards the boundary, where a spline is held from one side only.
    points = sin(1.2 * square(side))
    points /= points.max()
    terms = [(equation, points), (boundary, points[square(side).abs().amax(1) == 1])]
    generator, start = torch.Generator().manual_seed(args.seed), time.perf_counter()
    for _ in range(args.starts):  # a start may stall, which its residual shows
        # Second derivatives need smooth splines, and hidden values that stay on their grids.
        settings = {"order": 7, "grid_range": (-3, 3), "generator": generator}
        kan = ff.nn.KAN(problem.widths, problem.grid, **settings).double()
        kan.layers[0].fit_grid(points)
        residual = ff.solvers.minimize_residuals(kan, terms, steps=args.steps).loss
        print(f"Mean squared residual {residual:.1e} after {time.perf_counter() - start:.1f} s")
        if residual < SOLVED:
            break

    test = square(128)
    found, truth = kan(test).detach()[:, 0], problem.solution(*test.T)

    def draw():
        axes = panels("The KAN's solution", "Its error")
        for ax, values in zip(axes, (found.numpy(), (found - truth).numpy()), strict=True):
            most = np.abs(values).max()
            look = {"extent": (-1, 1, -1, 1), "cmap": "RdBu_r", "vmin": -most, "vmax": most}
            ax.figure.colorbar(
                ax.imshow(values.reshape(128, 128).T, origin="lower", aspect="auto", **look)
            )
            ax.set(xlabel="x", ylabel="y")
        return ax

    results = {
        "KAN": errors(found, truth),
        "finite differences": errors(*finite_differences(problem, side)),
    }
    return finish(args, results, draw)


if __name__ == "__main__":
    main()
