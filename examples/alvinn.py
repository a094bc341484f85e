"""ALVINN: five hidden units steer a car from 30 x 32 pictures of a simulated road.

The network copies a driver who knows where the road is. Then it drives on new roads itself, so
that each of its errors changes what it sees next. A good driver never shows how to recover, and
so, as Pomerleau did, one network also trains on views from shifted and turned positions.
"""

import numpy as np
from _shared import finish, options, panels

import feedfwd as ff

HALF_WIDTH, STEP, LOOK_AHEAD = 2.0, 1.0, 8.0  # metres
AHEAD = 1 / np.linspace(1 / 25, 1 / 3, 30)[:, None]  # the distance that each row of pixels shows
ACROSS = AHEAD * np.linspace(-0.9, 0.9, 32)


def road_center(offset, heading, bend, distance):
    """How far to the right of the car's axis the middle of the road lies, `distance` ahead."""
    return bend * distance**2 / 2 - offset - heading * distance


def camera(state, rng):
    """A row of pixels for each car: a dark road on lighter ground, in changing light and noise."""
    gap = np.abs(ACROSS - road_center(*state[:, :, None, None], AHEAD)) - HALF_WIDTH
    ground = 0.5 + 0.25 * np.tanh(gap / (0.05 * AHEAD))
    light = rng.uniform(0.6, 1.2, (len(ground), 1, 1))
    return (light * ground + rng.normal(0, 0.1, ground.shape)).reshape(len(ground), -1)


def driver(state):
    """The curvature of the arc to the middle of the road ahead."""
    return 2 * road_center(*state, LOOK_AHEAD) / LOOK_AHEAD**2


def drive(steer, seed, roads, metres):
    """Every car's offset, heading and bend of road at each step: (steps, 3, roads)."""
    rng = np.random.default_rng(seed)
    rates, phases = rng.uniform(0.01, 0.06, (2, roads)), rng.uniform(0, 2 * np.pi, (2, roads))
    offset, heading, states = np.zeros(roads), np.zeros(roads), []
    for distance in np.arange(0, metres, STEP):
        bend = 0.02 * np.sin(rates * distance + phases).sum(0)
        states.append(np.stack([offset, heading, bend]))
        heading = heading + STEP * (steer(states[-1]) - bend)
        offset = offset + STEP * heading
    return np.stack(states)


def main(arguments=None):
    args = options(__doc__, arguments, pictures=3000, steps=800, roads=20, metres=500)
    rng = np.random.default_rng(args.seed)
    seen = np.hstack(drive(driver, args.seed, 10, args.pictures // 10))
    shifted = seen + rng.normal(0, [[0.8], [0.12], [0]], seen.shape)

    def imitator(states):
        model = ff.ShallowRegressor(
            5, solver="backprop", n_init=1, max_iter=args.steps, random_state=args.seed
        ).fit(camera(states, rng), driver(states))
        return lambda state: model.predict(camera(state, rng))

    steerers = {
        "with shifted views": imitator(shifted),
        "driver's views only": imitator(seen),
        "the driver": driver,
        "straight ahead": lambda state: 0.0,
    }
    offsets, results = {}, {}
    for name, steer in steerers.items():
        offsets[name] = drive(steer, args.seed + 1, args.roads, args.metres)[:, 0]
        on_road = np.logical_and.accumulate(np.abs(offsets[name]) < HALF_WIDTH)
        results[name] = {
            "roads finished": on_road[-1].mean(),
            "metres driven": STEP * on_road.sum(0).mean(),
            "metres off centre": np.abs(offsets[name][on_road]).mean(),
        }

    def draw():
        view, track = panels("What the network sees", "One new road")
        view.imshow(camera(np.array([[0.5], [0.0], [0.03]]), rng).reshape(30, 32), cmap="gray")
        view.set_axis_off()
        for name, offset in offsets.items():
            track.plot(offset[:, 0], label=name, linewidth=1)
        track.set(ylim=(-HALF_WIDTH, HALF_WIDTH), xlabel="Metres", ylabel="Metres off centre")
        track.legend(fontsize=8, frameon=False)
        return track

    return finish(args, results, draw)


if __name__ == "__main__":
    main()
