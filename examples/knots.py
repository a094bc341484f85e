"""Which invariants of a knot determine the size of its signature? A pruned KAN picks a few.

The data is knots/knotinfo_signature.csv.gz: hyperbolic knots of up to 12 crossings from KnotInfo,
by Livingston and Moore. The table loses the signature's sign, so the target is its size, an even
number. Davies and others (2021) tied the signature to the slope of the cusp, which is made of the
longitudinal translation and the two parts of the meridional one.
"""

import pandas as pd
import torch
from _shared import finish, options, panels
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split

import feedfwd as ff


def main(arguments=None):
    args = options(__doc__, arguments, data=True, sparsity=0.01, threshold=0.05, steps=600)
    table = ff.read_table(args.data / "knots" / "knotinfo_signature.csv.gz")
    X = table.drop(columns="target").select_dtypes("number")
    X, X_test, y, y_test = train_test_split(X, table["target"].abs(), random_state=args.seed)
    x, x_test = (torch.tensor(((t - X.mean()) / X.std()).fillna(0).to_numpy()) for t in (X, X_test))
    train = ff.solvers.Rows(x, torch.tensor(((y - y.mean()) / y.std()).to_numpy())[:, None])
    generator = torch.Generator().manual_seed(args.seed)

    def fit(kan, penalty=None):
        kan.fit_grid(x)
        settings = {"steps": args.steps, "batch_size": 128, "learning_rate": 0.03}
        ff.solvers.gradient_descent(kan, train, penalty=penalty, generator=generator, **settings)
        return kan(x_test).detach().numpy()[:, 0] * y.std() + y.mean()

    full = ff.nn.KAN([x.shape[1], 3, 1], generator=generator).double()
    predicted = {"KAN": fit(full)}
    before = full.importance(x).inputs.numpy()
    fit(full, penalty=lambda: args.sparsity * full.sparsity(x[:128]))
    pruned = full.prune(x, args.threshold)
    predicted["pruned KAN"] = fit(pruned)
    predicted["linear regression"] = LinearRegression().fit(x.numpy(), y).predict(x_test.numpy())
    kept = X.columns[pruned.columns or slice(None)]
    print(f"Pruning keeps {', '.join(kept)}")

    def draw():
        bars, graph = panels("How far each moves the output", "The pruned KAN")
        bars.barh(X.columns, before, -0.4, align="edge", label="before pruning")
        bars.barh(X.columns, pruned.importance(x).inputs.numpy(), 0.4, align="edge", label="after")
        bars.legend(fontsize=8, frameon=False)
        bars.figure.set_figwidth(10)
        return ff.report.plot_kan(pruned, pd.DataFrame(x.numpy(), columns=X.columns), ax=graph)

    results = {
        name: {
            "invariants": len(kept) if name == "pruned KAN" else X.shape[1],
            "R^2": r2_score(y_test, sizes),
            "exactly right": (2 * (sizes / 2).round() == y_test).mean(),
        }
        for name, sizes in predicted.items()
    }
    return finish(args, results, draw)


if __name__ == "__main__":
    main()
