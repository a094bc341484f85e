"""`feedfwd lesson`: one small experiment, explained and drawn."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from feedfwd.cli._outputs import check_output
from feedfwd.cli._reading import say

_FORMATS = (".png", ".svg", ".pdf")


def lesson(
    name: Literal["mlp", "perceptron", "xor", "kan", "rbf"],
    /,
    *,
    seed: int = 0,
    hidden: int | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
) -> None:
    """Run a small experiment that shows how one of the networks behaves, and draw it.

    Parameters
    ----------
    name
        The lesson.
    seed
        Draws the data and the initial weights.
    hidden
        The number of hidden units. By default 64 for mlp, 0 for perceptron, 2 for xor, 5 for kan
        and 20 for rbf.
    output
        The picture to write: .png, .svg or .pdf. By default lesson-NAME.png.
    """
    output = output or Path(f"lesson-{name}.png")
    if output.suffix.lower() not in _FORMATS:
        raise ValueError(f"the output must end in one of {', '.join(_FORMATS)}, got {output}")
    check_output(output, [])

    from feedfwd import lessons
    from feedfwd.storage.atomic import replacing

    found = getattr(lessons, name)(seed=seed, **({} if hidden is None else {"hidden": hidden}))
    sys.stdout.write(f"{found}\n\n")
    with replacing(output) as temporary:
        found.figure().savefig(temporary, format=output.suffix[1:].lower())
    say(f"Wrote {output}", sys.stdout)
