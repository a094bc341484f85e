"""Which rows can be learned from, and whether their targets are classes or numbers."""

import sys
from typing import TYPE_CHECKING, Literal

from feedfwd.cli._reading import counted, say

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

Task = Literal["classification", "regression"]


class TargetTally:
    """Goes through the pieces of a table, whose last row may still change the task.

    Args:
        weight: The column of weights, if any.
        task: What the targets hold, or None for a guess.
    """

    def __init__(self, targets: list[str], weight: str | None, task: Task | None) -> None:
        self._targets, self._weight, self._task = targets, weight, task
        self.n_usable = self._n_unlabelled = self._n_weightless = 0
        self._distinct: pd.DataFrame | None = None
        self._are_whole_labels = False

    def usable(self, piece: "pd.DataFrame") -> "np.ndarray":
        """Count in these rows, and say which have a target and a weight above zero."""
        import pandas as pd

        from feedfwd.tables import cells
        from feedfwd.tables.targets import MAX_CLASSES

        usable = piece[self._targets].notna().all(axis=1).to_numpy(copy=True)
        self._n_unlabelled += len(piece) - int(usable.sum())
        if self._weight is not None:
            weights = cells.numbers(given := piece[self._weight][usable])
            cells.refuse(given, ~(weights >= 0), "a weight of zero or more in every row")
            self._n_weightless += int((weights == 0).sum())
            usable[usable] = weights > 0
        self.n_usable += int(usable.sum())

        targets = piece[self._targets][usable]
        for name in self._targets if self._task == "regression" else ():
            cells.numbers(targets[name])  # names the first cell that is not one
        if len(targets) and (self._distinct is None or len(self._distinct) <= MAX_CLASSES):
            distinct = pd.concat([self._distinct, targets.drop_duplicates()]).drop_duplicates()
            self._distinct = distinct[: MAX_CLASSES + 1]
        return usable

    def report_left_out(self) -> None:
        if not self.n_usable + self._n_weightless:
            raise ValueError(f"no row has a value for {' and '.join(map(repr, self._targets))}")
        if not self.n_usable:
            raise ValueError(f"column {self._weight!r} must hold a weight above zero")
        reasons = {"without a target": self._n_unlabelled, "of weight zero": self._n_weightless}
        for reason, count in reasons.items():
            if count:
                say(f"  left out {counted(count, 'row')} {reason}", sys.stdout)

    def announce_task(self) -> bool:
        """Say what will be learned, and return whether it is classes."""
        from feedfwd.tables.targets import check_several_classes, distinct_labels, holds_classes

        distinct, task = self._distinct, self._task
        assert distinct is not None
        classifies = task == "classification" if task else holds_classes(distinct, self.n_usable)
        line = f"Task: {'classification' if classifies else 'regression'} of "
        line += ", ".join(self._targets)
        if len(self._targets) == 1:
            (name,), kind = self._targets, distinct.dtypes.iloc[0].kind
            if classifies:
                check_several_classes(name, distinct_labels(distinct[name]))
                line += f", {len(distinct):,} classes"
                self._are_whole_labels = kind == "f" and bool((distinct[name] % 1 == 0).all())
            if task is None and kind in "iuf":
                other = "regression" if classifies else "classification"
                line += f" (override with --task {other})"
        say(line, sys.stdout)
        return classifies

    def y(self, part: "pd.DataFrame") -> "pd.Series | pd.DataFrame":
        y = part[self._targets] if self._targets[1:] else part[self._targets[0]]
        return y.astype("int64") if self._are_whole_labels else y  # gaps had made 1 into 1.0

    def weights(self, part: "pd.DataFrame") -> "pd.Series | None":
        import pandas as pd

        from feedfwd.tables import cells

        if self._weight is None:
            return None
        return pd.Series(cells.numbers(part[self._weight]), part.index, name=self._weight)
