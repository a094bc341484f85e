"""The formulas found so far, and which of them to work on next."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from feedfwd.symbolic.expression import Group, outline
from feedfwd.symbolic.fitting import Candidate

# About ten terms. A longer formula is no easier to read than a network.
MAX_BITS = 320
# About what fits on one line: five terms, or a dozen columns and functions.
SHORT_BITS = 170


class Pool:
    """The best fit of each distinct formula, all on the same rows.

    Args:
        visits: How often each outline has been a parent. Pools of later epochs share it.
        max_bits: Longer formulas are turned away.
    """

    def __init__(self, *, visits: Counter[str] | None = None, max_bits: float = MAX_BITS) -> None:
        self._max_bits = max_bits
        self._members: dict[str, Candidate] = {}
        self._visits = Counter[str]() if visits is None else visits

    def add(self, candidates: Iterable[Candidate]) -> None:
        for candidate in candidates:
            if (
                candidate.formula.terms
                and candidate.bits <= self._max_bits
                and math.isfinite(candidate.loss)
            ):
                key = outline(candidate.formula)
                if key not in self._members or candidate.loss < self._members[key].loss:
                    self._members[key] = candidate

    def best(self, rows: float) -> Candidate:
        return min(self._members.values(), key=lambda member: member.description_length(rows))

    def front(self) -> list[Candidate]:
        """From the shortest, each formula that is more accurate than all shorter ones."""
        front: list[Candidate] = []
        for member in sorted(self._members.values(), key=lambda m: (m.bits, m.loss)):
            if not front or member.loss < 0.999 * front[-1].loss:
                front.append(member)
        return front

    def leaders(self, rows: int, count: int) -> list[Candidate]:
        """The front, and the `count` best at each of several prices of length."""
        leaders = {id(member): member for member in self.front()}
        for price in (6, 16, 48, rows):
            ranked = sorted(self._members.values(), key=lambda m: m.description_length(price))
            leaders |= {id(member): member for member in ranked[:count]}
        return list(leaders.values())

    def parents(
        self, count: int, max_bits: float, max_rows: float, rng: np.random.Generator
    ) -> list[Group]:
        """Formulas on or just behind the front. A visit makes one and its near twins dearer."""
        keys = [key for key, m in self._members.items() if m.bits <= max_bits]
        lengths = np.array([self._members[key].bits for key in keys])
        errors = np.log2([self._members[key].loss for key in keys])
        visits = np.array([self._visits[key] for key in keys], dtype=np.float64)
        seen = visits.nonzero()[0]
        distances = np.abs(errors[:, None] - errors[seen]) / 0.02
        distances += np.abs(lengths[:, None] - lengths[seen]) / 30
        visits += 0.5 * np.exp(-distances) @ visits[seen]
        chosen = []
        for _ in range(count):
            rows = 3 * (max_rows / 3) ** rng.random()
            i = int((lengths + rows / 2 * errors + (4 + min(rows / 8, 8)) * visits**0.8).argmin())
            visits[i] += 1
            self._visits[keys[i]] += 1
            chosen.append(self._members[keys[i]].formula)
        return chosen
