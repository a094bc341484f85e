"""From encoded rows to a front of finished formulas, one of them chosen."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from feedfwd.recipes.problem import Problem
from feedfwd.solvers import Monitor, Solution, StopReason
from feedfwd.symbolic.edges import Edge, read_kan
from feedfwd.symbolic.fitting import DEAD_END, Candidate, constant, evaluate, fit_all, refit
from feedfwd.symbolic.growth import abridge
from feedfwd.symbolic.module import Expression
from feedfwd.symbolic.network import Network, fit_network
from feedfwd.symbolic.noise import reweighted
from feedfwd.symbolic.polish import polish
from feedfwd.symbolic.pool import SHORT_BITS, Pool
from feedfwd.symbolic.relay import Relay
from feedfwd.symbolic.rows import Split
from feedfwd.symbolic.search import Search
from feedfwd.symbolic.tree import Tree, size
from feedfwd.workers.dispatch import Workers

Entry = tuple[Tree, float]

_FRONT_SIZE = 12
# Steps for the network. With fewer, it would be no yardstick.
_FEWEST_STEPS, _MOST_STEPS = 30, 400
# Finishing takes up to a quarter of a second. The share allows for a proposer that ends late.
_RESERVE_SECONDS, _RESERVE_SHARE = 0.25, 0.01
# A formula fits if its error is at most this multiple of a network's, and of a constant's.
_NETWORK_MARGIN, _CONSTANT_MARGIN = 1.15, 0.95


class Discovery(NamedTuple):
    """What was found. Errors are root mean squares on the validation rows.

    Attributes:
        front: From the shortest to the most accurate, each formula with its error.
        chosen: The position in `front` of the shortest description of the rows.
        verdict: Of that formula: "exact", "fits", "unchecked", "long" or "inaccurate".
        network_error: NaN if no network was needed, or there was no time for one.
    """

    front: list[Entry]
    chosen: int
    verdict: str
    network_error: float
    constant_error: float


@np.errstate(all="ignore")
def discover(problem: Problem, workers: Workers, *, rounds: int) -> tuple[Discovery, Solution]:
    """Search for at most so many rounds. `problem` has float64 rows in the user's units."""
    clock = problem.monitor
    seconds = max(
        clock.seconds_left * (1 - _RESERVE_SHARE) - _RESERVE_SECONDS, clock.seconds_left / 2
    )
    monitor = Monitor(
        time_limit=seconds, callback=lambda step: clock.report(step) is StopReason.INTERRUPTED
    )
    split = Split(problem)
    relay = Relay(split.train, workers, monitor)
    search = Search(split.train, rounds, split.rng, relay, monitor)
    steps = min(4 * rounds, _MOST_STEPS)
    network, is_waiting, was_hurried = None, steps >= _FEWEST_STEPS, False
    for epoch, is_last in enumerate(search.epochs()):
        # Most laws are found before a network could be trained, so it waits its turn.
        is_due, is_late = is_last or epoch >= 4, monitor.seconds_left < 0.6 * seconds
        if is_waiting and (is_due or is_late) and not (search.is_settled or monitor.stop_reason):
            relay.drain()
            budget = Monitor(time_limit=monitor.seconds_left / 2, callback=lambda _: relay.report())
            network = fit_network(split, steps=steps, generator=problem.generator, monitor=budget)
            if monitor.stop_reason:  # hardly trained, it is no yardstick
                network = None
            if network is not None and not budget.stop_reason:
                with contextlib.suppress(*DEAD_END):
                    search.found.add(read_kan(network, search.data, {}, budget))
            is_waiting, was_hurried = False, not is_due or budget.stop_reason is not None

    found, solution = search.found.leaders(len(search.data), 3), search.solution
    if not monitor.stop_reason:  # a search that ends early has met few shorter formulas
        shorter = abridge(search.best.formula, search.data[:200])
        found += fit_all((candidate.formula for candidate in shorter), search.data, 3)
    if was_hurried and not search.best.is_exact:  # a seed may not repeat
        solution = replace(solution, stop_reason=monitor.stop_reason or StopReason.TIME_LIMIT)
    return _finish(found, problem, split, network, is_settled=search.is_settled), solution


@np.errstate(all="ignore")
def distil(problem: Problem, network: Network, fixed: Mapping[Edge, str]) -> Discovery:
    """The formulas in a fitted KAN alone, with its `fixed` edges read as the named functions."""
    split, monitor = Split(problem, keeps_columns=True), problem.monitor
    found = read_kan(network, split.train, fixed, monitor)
    if not (fixed or monitor.stop_reason or any(candidate.is_exact for candidate in found)):
        # A network with nodes to spare spreads one function over them, in curves with no name.
        sparse = fit_network(split, steps=_MOST_STEPS, generator=problem.generator, monitor=monitor)
        found += (
            read_kan(sparse, split.train, {}, monitor) if sparse and not monitor.stop_reason else []
        )
    return _finish(found, problem, split, network)


def _finish(
    found: list[Candidate],
    problem: Problem,
    split: Split,
    network: Network | None,
    *,
    is_settled: bool = False,
) -> Discovery:
    """Rank the formulas with the validation rows added, and polish the front."""
    found = [c for c in found if np.isfinite(evaluate(c.formula, split.held)).all()]
    flat = constant(split.train)
    leader = min(found or [flat], key=lambda c: c.description_length(len(split.train))).formula
    both = reweighted(split.both, leader)
    train, final = both[: len(split.train)], both[: len(split.final)]
    pool = Pool(max_bits=math.inf)
    pool.add(refit(refit(c.formula, train, 2).formula, both, 0) for c in [flat, *found])

    def finished(candidate: Candidate) -> Entry | None:
        tree = polish(candidate.formula, final, split.positions)
        # Rows that no sample held must lie in the domain too.
        module, chunks = Expression(tree, problem.n_inputs), problem.train.inputs.split(2**16)
        if not all(torch.isfinite(module(chunk)).all() for chunk in chunks):
            return None
        return tree, split.error(evaluate(candidate.formula, split.held))

    ranked = sorted(pool.front(), key=lambda c: c.description_length(len(both)))
    best, entry = next((c, entry) for c in ranked if (entry := finished(c)))
    front = [entry]
    for candidate in _alternatives(pool.front(), best):
        if problem.monitor.seconds_left > 0 and (other := finished(candidate)):
            front.append(other)
    front = _undominated(front, entry)

    constant_error = split.error(evaluate(flat.formula, split.held))
    network_error = math.nan if network is None else split.error(network.predict(split.held))
    if best.is_exact:
        verdict = "exact"
    elif entry[1] > _CONSTANT_MARGIN * constant_error or entry[1] > _NETWORK_MARGIN * network_error:
        verdict = "inaccurate"
    elif best.bits > SHORT_BITS:
        verdict = "long"
    else:
        verdict = "fits" if network is not None or is_settled else "unchecked"
    return Discovery(front, front.index(entry), verdict, network_error, constant_error)


def _undominated(front: list[Entry], chosen: Entry) -> list[Entry]:
    """By size, the chosen formula and those more accurate than all smaller ones."""
    kept: list[Entry] = []
    for entry in sorted(front, key=lambda entry: (size(entry[0]), entry[1])):
        if entry is chosen or all(entry[1] < 0.995 * error for _, error in kept):
            kept.append(entry)
    return kept


def _alternatives(front: list[Candidate], best: Candidate) -> list[Candidate]:
    """The others, by how far each cuts the error of the one before; those that hardly do go."""
    before = [math.inf, *(candidate.loss for candidate in front)]
    gains = [(loss / c.loss, c) for loss, c in zip(before, front, strict=False) if c is not best]
    gains.sort(key=lambda pair: -pair[0])
    return [candidate for gain, candidate in gains[: _FRONT_SIZE - 1] if gain > 1.02]
