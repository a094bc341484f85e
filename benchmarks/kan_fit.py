"""How exactly and how quickly a KAN is fitted. `--help` lists the parts."""

import contextlib
import io
import tempfile
import warnings

import numpy as np
import torch
from _common import arguments, geometric_mean, recorded, tables, timed
from scipy import special

import feedfwd as ff
from feedfwd.solvers import derivatives


def toy(x, y):
    return np.exp(np.sin(np.pi * x) + y**2)


def four_variables(a, b, c, d):
    return np.exp((np.sin(np.pi * (a**2 + b**2)) + np.sin(np.pi * (c**2 + d**2))) / 2)


ELLIPTIC, BESSEL = [(0, 1.5), (0, 0.9)], [(0, 2), (1, 4)]
# Each with its ranges, and its error in Liu et al. 2024, "KAN: Kolmogorov-Arnold Networks".
SPECIAL = {
    "ellipj": (lambda u, m: special.ellipj(u, m)[0], ELLIPTIC, 1.3e-4),
    "ellipkinc": (special.ellipkinc, ELLIPTIC, 1.2e-4),
    "ellipeinc": (special.ellipeinc, ELLIPTIC, 8.3e-5),
    "jv": (special.jv, BESSEL, 1.6e-3),
    "yv": (special.yv, BESSEL, 1.5e-5),
    "kv": (special.kv, BESSEL, 2.5e-5),
    "iv": (special.iv, BESSEL, 9.3e-3),
}


def sample(function, ranges, rows, seed):
    """Training inputs and targets, then as many for testing."""
    X = np.random.default_rng(seed).uniform(*np.transpose(ranges), (2 * rows, len(ranges)))
    y = function(*X.T)
    return X[:rows], y[:rows], X[rows:], y[rows:]


def rmse(predicted, truth):
    return float(np.sqrt(np.mean((predicted - truth) ** 2)))


def fit(name, function, ranges, rows, seed, *, noise=0.0, **options):
    X, y, X_test, y_test = sample(function, ranges, rows, seed)
    spread = noise * y.std()
    y = y + np.random.default_rng(seed + 1000).normal(0, spread, rows)
    model, seconds = timed(ff.KANRegressor(random_state=seed, **options).fit, X, y)
    error = rmse(model.predict(X_test), y_test)
    share = f" = {error / spread:.2f} of the noise" if noise else ""
    print(
        f"{name}, seed {seed}: RMSE {error:.1e}{share} in {seconds:.2f} s; "
        f"{model.n_iter_} steps, {model.summary()}"
    )


def narrow(args):
    for seed in range(args.first_seed, args.first_seed + args.seeds):
        fit("exp(sin(pi x) + y^2), hidden=(1,)", toy, [(-1, 1)] * 2, 1000, seed, hidden=(1,))


def default(args):
    for seed in range(args.first_seed, args.first_seed + args.seeds):
        fit("exp(sin(pi x) + y^2)", toy, [(-1, 1)] * 2, 1000, seed)


def deep(args):
    for seed in range(args.first_seed, args.first_seed + args.seeds):
        fit("four variables", four_variables, [(-1, 1)] * 4, 3000, seed, hidden=(2, 1))


def noisy(args):
    for seed in range(args.first_seed, args.first_seed + args.seeds):
        fit("exp(sin(pi x) + y^2), 5% noise", toy, [(-1, 1)] * 2, 1000, seed, noise=0.05)


def functions(args):
    for name, (function, ranges, published) in SPECIAL.items():
        if not args.only or name in args.only:
            fit(f"{name} (paper {published:.1e})", function, ranges, 3000, args.first_seed)


def pykan(args):
    """pykan's own schedule: 50 L-BFGS steps on each of five grids."""
    from kan import KAN

    X, y, X_test, y_test = map(torch.from_numpy, sample(toy, [(-1, 1)] * 2, 1000, 0))
    data = {"train_input": X, "train_label": y[:, None]}
    data |= {"test_input": X_test, "test_label": y_test[:, None]}

    def run():
        model = KAN(width=[2, 1, 1], grid=3, k=3, seed=0)
        for grid in (3, 5, 10, 20, 50):
            model = model if grid == 3 else model.refine(grid)
            model.fit(data, opt="LBFGS", steps=50)
        return model

    torch.set_default_dtype(torch.float64)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),  # pykan writes checkpoints where it runs
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        model, seconds = timed(run)
    error = rmse(model(X_test).detach().numpy()[:, 0], y_test.numpy())
    torch.set_default_dtype(torch.float32)
    print(f"pykan [2, 1, 1]: RMSE {error:.1e} in {seconds:.1f} s")


def poisson(args):
    """u = sin(pi x) sin(pi y^2) on [-1, 1]^2, from its Laplacian and its zero boundary."""

    def equation(u, point):
        x, y = torch.pi * point
        square = y**2 / torch.pi
        source = 2 * torch.pi * square.cos() - (torch.pi**2 + 4 * y**2) * square.sin()
        return derivatives(u, point).laplacian - x.sin() * source

    # Denser towards the boundary, where a spline of high degree is held from one side only.
    line = torch.linspace(-1.2, 1.2, 34, dtype=torch.float64).sin()
    line = line / line[-1]
    points = torch.cartesian_prod(line, line)
    terms = [(equation, points), (lambda u, x: 10 * u(x), points[points.abs().amax(1) > 0.999])]
    for seed in range(args.first_seed, args.first_seed + args.seeds):
        generator = torch.Generator().manual_seed(seed)
        kan = ff.nn.KAN([2, 6, 1], [14, 4], order=7, grid_range=(-3, 3), generator=generator)
        kan.double().layers[0].fit_grid(points)
        solution, seconds = timed(ff.solvers.minimize_residuals, kan, terms, steps=40)
        x = torch.rand(10_000, 2, generator=generator, dtype=torch.float64) * 2 - 1
        truth = (torch.pi * x[:, 0]).sin() * (torch.pi * x[:, 1] ** 2).sin()
        with torch.no_grad():
            error = (kan(x)[:, 0] - truth).square().mean()
        print(f"Poisson, seed {seed}: MSE {error:.1e} in {seconds:.1f} s, {solution.steps} steps")


def real_tables(args):
    peer, ratios = recorded(args.data, "sklearn_mlp"), []
    warnings.simplefilter("ignore", ff.ExtrapolationWarning)
    for split in tables(args.data, args.only):
        model = (ff.KANClassifier if split.classifies else ff.KANRegressor)(random_state=0)
        _, seconds = timed(model.fit, split.X_train, split.y_train)
        error = split.error(model)
        ratios.append(error / peer.error[split.name])
        print(
            f"{split.name}: {error:.4g}, ratio {ratios[-1]:.3f}, {seconds:.1f} s; {model.summary()}"
        )
    print(f"error / scikit-learn's MLP, geometric mean: {geometric_mean(ratios):.3f}")


PARTS = {part.__name__: part for part in (narrow, pykan, default, deep, noisy, functions, poisson)}
PARTS |= {"tables": real_tables}

if __name__ == "__main__":
    parser = arguments(__doc__, needs_data=False)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", help="names of tables or special functions")
    args = parser.parse_args()
    if "tables" in args.parts and args.data is None:
        parser.error("the tables need --data")
    fit("warm-up", toy, [(-1, 1)] * 2, 1000, 0, hidden=(1,))
    for part in args.parts:
        PARTS[part](args)
