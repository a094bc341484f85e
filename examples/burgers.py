"""A KAN solves Burgers' equation, whose smooth start steepens into a shock.

u_t + u u_x = (0.01 / pi) u_xx for x in [-1, 1] and t in [0, 1], with u(x, 0) = -sin(pi x) and
u(-1, t) = u(1, t) = 0. The exact solution, by the Cole-Hopf transform, is used only to score.

The fit starts at ten times the viscosity, where the shock is gentle, and lowers it in stages.
Points are denser near x = 0, where the start's symmetry says that the shock must form. The
baseline is central differences on as many even steps of x as the KAN has parameters.
"""

import time

import numpy as np
import torch
from _shared import BLUE, ORANGE, finish, options, panels
from scipy.integrate import solve_ivp

import feedfwd as ff

VISCOSITY = 0.01 / np.pi
# Each stage's multiple of the viscosity, and its share of the steps.
STAGES = {10: 0.1, 3: 0.15, 1.7: 0.15, 1.25: 0.15, 1: 0.45}


def exact(x, t):
    nodes, weights = np.polynomial.hermite.hermgauss(100)
    sources = x[..., None] - np.sqrt(4 * VISCOSITY * t[..., None]) * nodes
    weights = weights * np.exp(-np.cos(np.pi * sources) / (2 * np.pi * VISCOSITY))
    return -(np.sin(np.pi * sources) * weights).sum(-1) / weights.sum(-1)


def finite_differences(size, places, times):
    x, step = np.linspace(-1, 1, size, retstep=True)

    def change(_, u):
        flux = (u[2:] ** 2 - u[:-2] ** 2) / (4 * step)
        return np.pad(VISCOSITY * np.diff(u, 2) / step**2 - flux, 1)

    solved = solve_ivp(change, (0, 1), -np.sin(np.pi * x), t_eval=times, rtol=1e-6)
    return np.column_stack([np.interp(places, x, u) for u in solved.y.T])


def start_and_ends(u, point):
    return 10 * (u(point) + (torch.pi * point[0]).sin())


def main(arguments=None):
    args = options(__doc__, arguments, points=2500, steps=200)
    even, t = torch.quasirandom.SobolEngine(2).draw(args.points, dtype=torch.float64).T
    x = 2 * even - 1
    inside = torch.column_stack([0.85 * (5 * x).sinh() / np.sinh(5) + 0.15 * x, t])
    frame = torch.cartesian_prod(torch.linspace(-1, 1, 101), torch.linspace(0, 1, 51))
    edge = frame[(frame[:, 0].abs() == 1) | (frame[:, 1] == 0)]

    generator = torch.Generator().manual_seed(args.seed)
    kan = ff.nn.KAN([2, 5, 5, 1], 8, basis="gaussian", grid_range=(-1.5, 1.5), generator=generator)
    start, damping = time.perf_counter(), 1e-2
    for multiple, share in STAGES.items():

        def equation(u, point, viscosity=multiple * VISCOSITY):
            value, (u_x, u_t), hessian = ff.solvers.derivatives(u, point)
            return u_t + value * u_x - viscosity * hessian[0, 0]

        terms, steps = [(equation, inside), (start_and_ends, edge)], round(share * args.steps)
        solution = ff.solvers.minimize_residuals(kan.double(), terms, steps=steps, damping=damping)
        seconds, damping = time.perf_counter() - start, 1e-5  # later stages start near a solution
        print(f"{multiple} times the viscosity: residual {solution.loss:.1e} after {seconds:.0f} s")

    places, times = np.linspace(-1, 1, 256), np.linspace(0, 1, 101)
    grid = np.meshgrid(places, times, indexing="ij")
    truth, size = exact(*grid), sum(parameter.numel() for parameter in kan.parameters())
    found = {
        "KAN": kan(torch.tensor(np.stack(grid, -1))).detach().numpy()[..., 0],
        "finite differences": finite_differences(size, places, times),
    }

    def draw():
        field, slices = panels("The KAN's solution", "At t = 0, 0.3 and 1")
        look = {"extent": (0, 1, -1, 1), "aspect": "auto", "cmap": "RdBu_r", "origin": "lower"}
        field.figure.colorbar(field.imshow(found["KAN"], **look))
        field.set(xlabel="t", ylabel="x")
        below = slices.plot(places, truth[:, [0, 30, 100]], color=BLUE, linewidth=3, alpha=0.4)
        above = slices.plot(places, found["KAN"][:, [0, 30, 100]], color=ORANGE, linewidth=1)
        slices.legend([below[0], above[0]], ["exact", "KAN"], fontsize=8, frameon=False)
        slices.set(xlabel="x")
        return slices

    errors = {name: np.linalg.norm(u - truth) / np.linalg.norm(truth) for name, u in found.items()}
    return finish(args, {name: {"relative L2 error": e} for name, e in errors.items()}, draw)


if __name__ == "__main__":
    main()
