"""What the examples share: their options, their table of results and their picture."""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, GREY = COLORS = "#2f6fde", "#e8702a", "#189e73", "#6b7280"


def options(description, arguments, *, data=False, **defaults):
    """Parse `arguments`. Each default makes a flag of its type; a list gives a flag's choices."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    if data:
        parser.add_argument("--data", type=Path, required=True, help="folder of the data sets")
    parser.add_argument("--picture", type=Path, help="an image file to draw the result in")
    for name, default in {"seed": 0, **defaults}.items():
        choices = default if isinstance(default, list) else None
        value = choices[0] if choices else default
        parser.add_argument(
            f"--{name}", type=type(value), default=value, choices=choices, help=f"default: {value}"
        )
    return parser.parse_args(arguments)


def panels(*titles):
    """A row of titled axes in one figure."""
    figure = Figure((max(3.4 * len(titles), 4.8), 3.1), layout="constrained")
    axes = figure.subplots(1, len(titles), squeeze=False)[0]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title, loc="left", size=10, weight="bold")
        ax.set_prop_cycle(color=COLORS)
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=8)
    return axes


def finish(args, results, draw):
    """Print and return `results`, a dict of rows. `draw()` gives an axis of the picture."""
    table = pd.DataFrame.from_dict(results, orient="index")
    print(table.to_string(float_format="{:.4g}".format, na_rep=""))
    if args.picture:
        draw().figure.savefig(args.picture, dpi=90)
    return table
