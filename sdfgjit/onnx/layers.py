"""Finding the layers that a graph repeats with other weights. They run as a loop, whose body is compiled once."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sdfgjit.onnx.reading import Graph, Step

# Steps in a layer. Below, the copy that a loop makes of each layer's result would not be negligible.
_SHORTEST_LAYER = 4
_LONGEST_LAYER = 1024
# Steps that a loop must spare the compiler.
_LEAST_SAVING = 12
# Ways of cutting one run of repeating steps into layers that are tried.
_MOST_CUTS = 64


class Layers(NamedTuple):
    """Consecutive layers that differ only in their weights, described by the tensors of the first."""

    start: int
    steps: Sequence[Step]
    trips: int
    # For each weight that differs, those of all the layers.
    weights: dict[str, tuple[str, ...]]
    # For each tensor that a layer takes from the one before: its own for the next, and that of the last layer.
    carried: dict[str, tuple[str, str]]

    @property
    def stop(self) -> int:
        return self.start + self.trips * len(self.steps)


def repeated_layers(graph: Graph) -> list[Layers]:
    """The runs of equal layers that do not overlap, in the graph's order. Those that save most are preferred."""
    numbers: dict[Hashable, int] = {}
    kinds = np.array([numbers.setdefault(_kind(step, graph), len(numbers)) for step in graph.steps])
    last_uses = {name: k for k, step in enumerate(graph.steps) for name in step.inputs}
    last_uses |= dict.fromkeys(graph.outputs, len(graph.steps))
    found: list[Layers] = []
    for start, stop, period in sorted(_runs(kinds), key=lambda run: run[0] + run[2] - run[1]):
        if all(each.stop <= start or stop <= each.start for each in found):
            firsts = range(start, start + min(period + 1, _MOST_CUTS))
            if cuts := [cut for first in firsts if (cut := _cut(graph, first, stop, period, last_uses))]:
                # Where a model's layers really meet, the least passes between them.
                found.append(min(cuts, key=lambda cut: (len(cut.carried), -cut.trips)))
    return sorted(found, key=lambda each: each.start)


def _kind(step: Step, graph: Graph) -> Hashable:
    """What a step has in common with its twin in another layer: the node, the shapes of weights, and constants."""
    listed = [k for k, port in enumerate(getattr(step.node, "input_ports", ())) if port.listed_as]
    operands: list[Hashable] = []
    for position, name in enumerate(step.inputs):
        if (value := graph.constants.get(name)) is None:
            operands.append(bool(name))
        else:
            is_weight = value.dtype.kind == "f" and value.ndim > 0 and position not in listed
            operands.append((value.dtype, value.shape, is_weight or value.tobytes()))
    return repr(step.node), *operands, tuple(map(bool, step.outputs))


def _runs(kinds: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """The start, the stop and the period of each longest stretch in which the kinds repeat."""
    for period in range(_SHORTEST_LAYER, min(len(kinds) // 2, _LONGEST_LAYER) + 1):
        edges = np.flatnonzero(np.diff(kinds[period:] == kinds[:-period], prepend=False, append=False))
        starts, stops = edges[::2], edges[1::2]
        for k in np.flatnonzero(stops - starts >= max(period, _LEAST_SAVING)):
            yield int(starts[k]), int(stops[k]) + period, period


def _cut(graph: Graph, start: int, stop: int, period: int, last_uses: dict[str, int]) -> Layers | None:
    """As many layers as fit between two steps, or None unless they are wired alike and hand on only to the next."""
    trips = (stop - start) // period
    if (trips - 1) * period < _LEAST_SAVING:
        return None
    layers = [graph.steps[start + k * period : start + (k + 1) * period] for k in range(trips)]
    twins = list(zip(*layers, strict=True))
    # Each tensor that the first layer makes, with its twins in all layers.
    made = {names[0]: names for steps in twins for names in zip(*(x.outputs for x in steps), strict=True) if names[0]}
    found, inner = Layers(start, layers[0], trips, {}, {}), {name for names in made.values() for name in names}
    # The same for each tensor that it reads. One name must have one meaning throughout the loop's body.
    meanings = dict(made)
    for names in (names for steps in twins for names in zip(*(x.inputs for x in steps), strict=True)):
        first, second = names[:2]
        if meanings.setdefault(first, names) != names:
            return None
        if first in made or (len(set(names)) == 1 and first not in inner):
            continue
        if all(name in graph.constants for name in names):
            if not all(_are_equal(*(graph.constants[name] for name in pair)) for pair in pairwise(names)):
                found.weights[first] = names
        elif second in made and made[second][:-1] == names[1:] and first not in graph.constants:
            found.carried[first] = second, made[second][-1]
        else:
            return None
    results = {last for _, last in found.carried.values()}
    if any(last_uses.get(name, -1) >= found.stop for name in inner - results):
        return None
    # Steps without matrices are better fused with each other.
    return found if found.carried and any(graph.constants[name].ndim > 1 for name in found.weights) else None


def _are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two constants of one kind have the same bits. Matrices are not worth comparing."""
    return (first.ndim < 2 or first.dtype.kind != "f") and first.tobytes() == second.tobytes()
