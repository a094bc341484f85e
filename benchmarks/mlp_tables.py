"""The default MLP on real tables: error beside CatBoost's, and fit time beside RealMLP's.

Peers named in --run are fitted here; otherwise their figures come from tabular/peers.csv.
"""

import resource

import numpy as np
from _common import arguments, geometric_mean, recorded, tables, timed
from _other_tables import HELD_OUT, other_tables
from _table_peers import CatBoost, RealMLP

import feedfwd as ff


def main():
    parser = arguments(__doc__)
    parser.add_argument("--tables", nargs="*", help="only these")
    parser.add_argument("--other", action="store_true", help="the tables held out of all tuning")
    parser.add_argument("--seed", type=int, default=0, help="of the split")
    parser.add_argument("--run", nargs="*", choices=["catboost", "realmlp"], default=[])
    options = parser.parse_args()
    is_recorded = options.seed == 0 and not options.other
    splits = tables(options.data, options.tables, options.seed)
    if options.other:
        splits = other_tables(HELD_OUT, options.seed)

    X = np.random.default_rng(0).normal(size=(100, 3))
    print(f"first fit, on 100 rows: {timed(ff.MLPRegressor().fit, X, X[:, 0])[1]:.2f} s")
    print(f"{'table':20}{'error':>10}{'/CatBoost':>11}{'seconds':>9}{'/RealMLP':>10}")
    errors, times = [], []
    for split in splits:
        rows = split.X_train, split.y_train
        kind = ff.MLPClassifier if split.classifies else ff.MLPRegressor
        model, seconds = timed(kind(random_state=0).fit, *rows)
        if "catboost" in options.run or not is_recorded:
            peer_error = split.error(CatBoost(split.classifies).fit(*rows))
        else:
            peer_error = recorded(options.data, "catboost").error[split.name]
        if "realmlp" in options.run:
            peer_seconds = timed(RealMLP(split.classifies).fit, *rows)[1]
        else:
            peer_seconds = recorded(options.data, "realmlp").seconds.get(split.name, np.nan)
        error = split.error(model)
        errors.append(error / peer_error)
        times.append(seconds / peer_seconds)
        print(f"{split.name:20}{error:10.4g}{errors[-1]:11.3f}{seconds:9.2f}{times[-1]:10.3f}")
    print(f"{'geometric mean':30}{geometric_mean(errors):11.3f}{geometric_mean(times):19.3f}")
    print(f"{'worst':30}{max(errors):11.3f}{max(times):19.3f}")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    main()
