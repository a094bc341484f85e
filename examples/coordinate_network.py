"""An MLP from a pixel's position to its colour, as in NeRF, with and without Fourier features.

An MLP learns slow changes first and fine ones hardly at all. Sines and cosines of the position, at
random frequencies, put the fine ones within reach (Tancik and others, 2020). The picture is
generated; the networks train on half of its pixels and are scored on the rest.
"""

import torch
from _shared import finish, options, panels

import feedfwd as ff

FREQUENCIES = 64


def scene(x, y):
    """The colours of a striped sun and rippled water, for positions from -1 to 1."""

    def mix(first, second, share):
        return torch.as_tensor(first).lerp(torch.as_tensor(second), share[:, None])

    sky = mix([0.15, 0.2, 0.55], [1.0, 0.6, 0.35], (y + 1) / 1.3)
    sun = mix([1.0, 0.9, 0.3], [0.9, 0.3, 0.2], (6 * (45 * y).sin()).sigmoid())
    ripples = (50 * torch.hypot(x / 2, 1.5 * (y - 0.65))).sin()
    water = mix([0.05, 0.15, 0.4], [0.4, 0.75, 0.9], (ripples + 1) / 2)
    above = mix(sky, sun, (80 * (0.45 - torch.hypot(x - 0.2, y + 0.3))).sigmoid())
    return mix(above, water, (80 * (y - 0.25 - 0.04 * (9 * x).sin())).sigmoid()).clamp(0, 1)


def main(arguments=None):
    args = options(__doc__, arguments, side=96, steps=1500, frequency=15.0)
    generator = torch.Generator().manual_seed(args.seed)
    line = torch.linspace(-1, 1, args.side)
    positions = torch.cartesian_prod(line, line).flip(1)
    colors = scene(*positions.T)
    train, test = torch.randperm(len(colors), generator=generator).chunk(2)

    angles = positions @ (args.frequency * torch.randn(2, FREQUENCIES, generator=generator))
    inputs = {
        "positions": positions,
        "Fourier features": torch.hstack([angles.sin(), angles.cos()]),
    }
    pictures, results = {"The picture": colors}, {}
    for name, x in inputs.items():
        network = ff.nn.MLP(x.shape[1], [64] * 3, 3, norm=None, dropout=0, generator=generator)
        ff.solvers.gradient_descent(
            network,
            ff.solvers.Rows(x, colors)[train],
            steps=args.steps,
            batch_size=256,
            learning_rate=0.02,
            generator=generator,
        )
        pictures[f"From {name}"] = found = network(x).detach().clamp(0, 1)
        error = (found - colors)[test].square().mean()
        results[name] = {"PSNR in dB": float(-10 * error.log10())}

    def draw():
        for ax, picture in zip(panels(*pictures), pictures.values(), strict=True):
            ax.imshow(picture.view(args.side, args.side, 3).numpy())
            ax.set_axis_off()
        return ax

    return finish(args, results, draw)


if __name__ == "__main__":
    main()
