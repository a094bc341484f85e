"""The Kolmogorov-Arnold route: each edge of a KAN is matched to `a * f(b * u + c) + d`."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from feedfwd.nn import KAN
from feedfwd.solvers import Monitor
from feedfwd.symbolic.algebra import simplify
from feedfwd.symbolic.curves import CURVES
from feedfwd.symbolic.expression import Group, Term, call, replace, total
from feedfwd.symbolic.fitting import Candidate, Sample, fit_all
from feedfwd.symbolic.growth import SCEPTICAL_ROWS, snap_all
from feedfwd.symbolic.moves import release
from feedfwd.symbolic.network import Network
from feedfwd.symbolic.shapes import match_curve

Edge = tuple[int, int, int]
"""A layer, one of its inputs and one of its outputs."""

_ROWS = 200
# Edges that carry less than these shares of the output's spread are held at their mean, in turn.
_THRESHOLDS = (0.001, 0.03, 0.15)
# A KAN with more edges than this gives a formula of pages, so its weakest go whatever they carry.
_MAX_EDGES = 24


def checked_edges(
    edges: Mapping[tuple[int, int | str, int], str], kan: KAN, names: Sequence[str]
) -> dict[Edge, str]:
    """A user's choice of functions, with the first layer's sources as numbers."""
    sources = names if kan.columns is None else [names[position] for position in kan.columns]
    sizes = [(layer.in_features, layer.out_features) for layer in kan.layers]
    checked = {}
    for edge, function in edges.items():
        if function not in CURVES:
            raise ValueError(f"an edge's function must be one of {list(CURVES)}, got {function!r}")
        match edge:
            case (0, str(name), target) if name in sources:
                edge = 0, sources.index(name), target
        match edge:
            case (int(depth), int(source), int(target)) if depth in range(len(sizes)) and (
                source in range(sizes[depth][0]) and target in range(sizes[depth][1])
            ):
                checked[depth, source, target] = function
            case _:
                raise ValueError(
                    f"an edge must be (layer, source, target), where the layers have {sizes} "
                    f"sources and targets and the first reads {list(sources)}; got {edge!r}"
                )
    return checked


@torch.no_grad()
def read_kan(
    network: Network, sample: Sample, fixed: Mapping[Edge, str], monitor: Monitor
) -> list[Candidate]:
    """Formulas for `sample` from the network's edges, at several degrees of pruning.

    `fixed` holds the edges whose function is given, by its name in `CURVES`.
    """
    kan, inputs = network.kan, network.inputs(sample[:_ROWS])
    shares = kan.importance(inputs).edges
    ranked = torch.cat([share.flatten() for share in shares]).sort(descending=True).values
    floor = float(ranked[_MAX_EDGES]) if len(ranked) > _MAX_EDGES else 0.0
    read = kan.columns or list(range(kan.in_features))

    matches: dict[Edge, list[Candidate]] = {}
    means = []
    for depth, (layer, values) in enumerate(zip(kan.layers, kan.layer_inputs(inputs), strict=True)):
        curves = layer.edge_values(values).numpy()
        arguments = values.numpy().T if depth else sample.columns[read, : len(inputs)]
        means.append(curves.mean(axis=0))
        for source, target in np.ndindex(means[-1].shape):
            edge = depth, source, target
            if edge in fixed or shares[depth][source, target] > max(floor, _THRESHOLDS[0]):
                names = [fixed[edge]] if edge in fixed else list(CURVES)
                curve = Sample.of(arguments[source, None], curves[:, source, target])
                matches[edge] = match_curve(curve, names)
                if not matches[edge]:
                    raise ValueError(f"edge {edge} must have a fit by {names}, but none is finite")

    def compose(threshold: float, rows: float) -> Group:
        nodes: list[Group | int] = list(read)
        for depth, layer in enumerate(kan.layers):
            sums = [[Term(bias)] for bias in layer.bias.tolist()]
            for source, target in np.ndindex(means[depth].shape):
                edge = depth, source, target
                if edge in fixed or (edge in matches and shares[depth][source, target] > threshold):
                    match = min(matches[edge], key=lambda m: m.description_length(rows))
                    sums[target] += replace(match.formula, 0, nodes[source]).terms
                else:
                    sums[target].append(Term(float(means[depth][source, target])))
            plain = kan.nodes[depth].sums
            pairs = zip(sums[plain::2], sums[plain + 1 :: 2], strict=True)
            nodes = [total(*terms) for terms in sums[:plain]]
            nodes += [total(call("sum", *a).times(call("sum", *b))) for a, b in pairs]
        whole = total(Term(network.scale, ((nodes[0], 1),)), Term(network.offset))
        return release(simplify(whole, sample.unsigned))

    found: list[Candidate] = []
    settings = itertools.product(reversed(_THRESHOLDS), (4, SCEPTICAL_ROWS))
    for formula in dict.fromkeys(itertools.starmap(compose, settings)):
        few = sample[: 3 * _ROWS]
        for snapped in snap_all([fit.formula for fit in fit_all([formula], few, 60)], few):
            found += fit_all([snapped.formula], sample, 10)
        if monitor.stop_reason or any(candidate.is_exact for candidate in found):
            break
    return found
