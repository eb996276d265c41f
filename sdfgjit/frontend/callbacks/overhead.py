"""Estimates whether a loop loses more by its callbacks than it gains by being compiled. Times are in microseconds."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import perfect_nest, walk
from sdfgjit.ir.expr import Operation
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.runtime_calls import RuntimeCall

# What a callback costs beyond the work that it does.
QUICK, CHECKED, ARBITRARY = 0.3, 1.5, 4.0
# The name of a callback that stands for a run of calls lists them all.
NAME_SEPARATOR = "; "
# What Python takes for a step that is compiled.
_ARITHMETIC, _ELEMENT, _ARRAY_OPERATION = 0.03, 0.1, 1.0
_INNER_TRIPS = 4
# A lone callback is usually real work, which outweighs all of this.
_LEAST_CALLBACKS = 2
_LEAST_OVERHEAD = 1.0
_LEAST_STATEMENTS = 3


class Cost(NamedTuple):
    """What is known of a callback's cost."""

    overhead: float
    # For a whole statement that gives arrays: the operations that are written in it.
    operations: int = 0


def costly_callbacks(loop: nodes.Body, costs: Mapping[Callable[..., Any], Cost]) -> list[str]:
    """The names of the callbacks outside its branches, if the loop is better left to Python."""
    found = [(name, costs[node.function], times) for node, times in _unconditional(loop, 1) for name in _names(node)]
    names = [name for name, _, _ in found if name]
    if len(names) < _LEAST_CALLBACKS or all(cost.overhead == QUICK for _, cost, _ in found):
        return []
    overhead = sum(cost.overhead * times for _, cost, times in found)
    is_costly = overhead > _INNER_TRIPS * _LEAST_OVERHEAD + _saving(loop)
    statements = [cost.operations for _, cost, _ in found if cost.operations]
    return list(dict.fromkeys(names)) if is_costly or _is_mostly_python(loop, statements) else []


def _is_mostly_python(loop: nodes.Body, statements: list[int]) -> bool:
    """Whether statements that run in Python, with these counts of operations, do most of the loop's array work.

    Compiling the rest could gain little even on large arrays, and every array that crosses has to be watched.
    """
    inside = list(walk(loop))
    if len(statements) < _LEAST_STATEMENTS or any(isinstance(node, nodes.NestedSDFG) for node in inside):
        return False
    if sum(isinstance(node, (nodes.Loop, nodes.While)) for node in inside) > 1:
        return False
    in_maps = {id(part): part for node in inside if isinstance(node, nodes.Map) for part in walk(node.body)}
    values = (node.value for node in in_maps.values() if isinstance(node, nodes.Tasklet))
    compiled = sum(isinstance(part, Operation) for value in values for part in value.walk())
    return sum(statements) > compiled + sum(isinstance(node, LibraryCall) for node in inside)


def _names(callback: nodes.Callback) -> list[str]:
    """The calls that a callback stands for. Each counts in full, so that `explain`, which has no runs, agrees."""
    return callback.name.split(NAME_SEPARATOR)


def _unconditional(body: nodes.Body, times: float) -> Iterator[tuple[nodes.Callback, float]]:
    """The callbacks outside the body's branches, each with how often it is likely to run."""
    for node in body:
        if isinstance(node, nodes.Callback) and not isinstance(node, RuntimeCall):
            yield node, times
        elif isinstance(node, (nodes.Loop, nodes.While, nodes.Block)):
            yield from _unconditional(node.body, times * (1 if isinstance(node, nodes.Block) else _INNER_TRIPS))
        if any(label.startswith("trip") for label in node.open_labels):  # A `continue` may skip the rest.
            times /= _INNER_TRIPS


def _saving(body: nodes.Body) -> float:
    """The time that one run of the body saves by being compiled; infinite if it has real work."""
    total = 0.0
    for node in body:
        match node:
            case nodes.Map() if all(n.extent.is_constant for n in walk([node]) if isinstance(n, nodes.Counted)):
                total += _ARRAY_OPERATION * max(1, math.prod(n.extent.offset for n in perfect_nest(node)[0]) / 1000)
            case nodes.Loop() | nodes.While() if any(_unconditional(node.body, 1)):
                total += _INNER_TRIPS * _saving(node.body)
            case nodes.Counted() | nodes.While() | nodes.NestedSDFG() | LibraryCall():
                return math.inf
            case nodes.Tasklet():
                total += _ELEMENT * sum(bool(memlet.subset) for memlet in node.inputs + node.outputs)
                total += _ARITHMETIC * sum(isinstance(part, Operation) for part in node.value.walk())
            case _:
                total += sum(map(_saving, node.bodies))
    return total
