"""Cloning demonstrations that have two peaks: a regressor averages them, and hits the wall.

Drivers head for a wall and swerve just in time, half of them to the left and half to the right.
Squared error is least at the mean of those two actions, which is straight on. A classifier over
the same actions, rounded, keeps both peaks and picks one.
"""

import numpy as np
from _shared import BLUE, GREY, finish, options, panels

import feedfwd as ff

STEPS, SWERVE, WALL, HALF_WIDTH = 10, 3, 6, 0.6
LANE, FASTEST = 0.75, 0.25


def drive(steer, cars, rng):
    """States (step, sideways position) and sideways moves, each with a row for each step."""
    sideways, states, moves = rng.normal(0, 0.02, cars), [], []
    for step in range(STEPS):
        states.append(np.column_stack([np.full(cars, step), sideways]))
        moves.append(steer(states[-1]))
        sideways = sideways + moves[-1] + rng.normal(0, 0.01, cars)
    return np.stack(states), np.stack(moves)


def main(arguments=None):
    args = options(__doc__, arguments, cars=200, steps=300)
    rng = np.random.default_rng(args.seed)
    lanes = LANE * rng.choice([-1, 1], args.cars)

    def driver(state):
        step, sideways = state.T
        return np.clip(lanes * (step >= SWERVE) - sideways, -FASTEST, FASTEST)

    states, moves = drive(driver, args.cars, rng)
    X, y = states.reshape(-1, 2), moves.ravel()
    small = {"hidden": [64, 64], "members": 1, "max_iter": args.steps, "random_state": args.seed}
    regressor = ff.MLPRegressor(**small).fit(X, y)
    classifier = ff.MLPClassifier(**small).fit(X, (20 * y).round().astype(int))

    steerers = {
        "Demonstrations": driver,
        "Regressor": regressor.predict,
        "Classifier": lambda state: classifier.predict(state) / 20,
    }
    paths = {name: drive(steer, args.cars, rng)[0][..., 1] for name, steer in steerers.items()}

    def draw():
        for ax, path in zip(panels(*paths), paths.values(), strict=True):
            ax.plot(path[:, :60], color=BLUE, linewidth=0.6, alpha=0.5)
            ax.vlines(WALL, -HALF_WIDTH, HALF_WIDTH, color=GREY, linewidth=6)
            ax.set(xlabel="Step", ylim=(-1, 1))
        return ax

    results = {
        name: {
            "size of the first swerve": np.abs(path[SWERVE + 1] - path[SWERVE]).mean(),
            "hit the wall": np.mean(np.abs(path[WALL]) < HALF_WIDTH),
        }
        for name, path in paths.items()
    }
    return finish(args, results, draw)


if __name__ == "__main__":
    main()
